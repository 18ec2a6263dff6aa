"""The suite's draws, marks and choice of settings, on a generated graph."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.suite import contenders
from benchmarks.suite.graphs import Graph
from benchmarks.suite.plain import METHODS
from benchmarks.suite.results import choose_on_other_families, read_scores, report, score_cells
from pgcl_dist import generate_graph


@pytest.fixture(scope="module")
def graph(private_folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    generate_graph(folder / "graphs/wiki", 300, 1500, 16, 3)
    return Graph("wiki", folder / "no tables", folder)


def test_a_draw_has_its_budget_and_is_left_out_of_the_mark(graph):
    assert np.bincount(graph.y[graph.draw("5", 0)]).tolist() == [5, 5, 5]
    assert len(graph.draw("10%", 0)) == pytest.approx(30, abs=1)
    given = graph.draw("5", 1)
    assert given.tolist() == graph.draw("5", 1).tolist() != graph.draw("5", 0).tolist()
    answers = np.eye(3)[graph.y[graph.scored]]
    answers[given] *= -1
    assert graph.mark(given, answers) == 100


def test_every_method_learns_and_a_cell_is_scored_once(graph):
    small = ["pretrain.steps=2", "model.hidden_channels=16"]
    for contender in (contenders.ours("ours", small), *contenders.plain_methods(METHODS)):
        score_cells(contender, graph, ["10%"], 1)
        assert read_scores(graph.folder, contender.name).item() > 40
    cell = graph.folder / "results/ours/wiki-10%.json"
    first = json.loads(cell.read_text())
    score_cells(contenders.ours("ours", small), graph, ["10%"], 1)
    assert json.loads(cell.read_text()) == first
    score_cells(contenders.ours("ours", [*small, "prompt.refinement=0"]), graph, ["10%"], 1)
    assert json.loads(cell.read_text())["key"] != first["key"]
    assert len(list(graph.folder.glob("encoders/wiki/*"))) == 1
    assert "over sgc" in report(graph.folder, "ours", "sgc", ["wiki"], ["10%"])


def test_a_family_has_no_say_in_its_own_setting():
    scores = {("Cora", "a"): 99, ("Cora", "b"): 0, ("Texas", "a"): 40, ("Texas", "b"): 50}
    rows = [("1", graph, 0, setting, score) for (graph, setting), score in scores.items()]
    table = pd.DataFrame(rows, columns=["budget", "graph", "draw", "setting", "score"])
    chosen = choose_on_other_families(table)
    assert dict(zip(chosen["graph"], chosen["setting"], strict=True)) == {"Cora": "b", "Texas": "a"}
