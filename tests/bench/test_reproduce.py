import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.bench.baselines import scoring
from pgcl_dist.bench.page import render_page
from pgcl_dist.bench.results import Results
from pgcl_dist.cli import main
from pgcl_dist.config import TrackingConfig
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.tracking.store import client
from tests.graphs import community_graph

QUICK = {"task.num_tasks": 4, "pretrain.steps": 2, "prompt.epochs": 3, "tracking.enabled": False}
ONLY = ["pgcl", "ablation", "largest", "raw"]
SEARCHED = {"sweep": {"labels_read": 36, "num_samples": 7}}


def write(path, store, **sections):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"data": {"name": str(store.path)}, **sections}))
    return path


def figure(result, dataset, task, method, part="pgcl"):
    place = {"dataset": dataset, "task": task, "method": method, "part": part}
    (row,) = (row for row in result.to_dict()["rows"] if place.items() <= row.items())
    return row["metrics"]


@pytest.fixture(scope="module")
def configs(tmp_path_factory, dense_store, set_store):
    folder = tmp_path_factory.mktemp("reproduce") / "configs"
    write(
        folder / "node/dense.yaml", dense_store, prompt={"views": ["semantic"], "refinement": 0}, **SEARCHED
    )
    write(folder / "paper/dense.yaml", dense_store, prompt={"kind": "linear"})
    write(folder / "graph/set.yaml", set_store, task={"shots": 3, "val_shots": 2})
    write(folder / "link/dense.yaml", dense_store, task={"kind": "link"})
    write(folder / "sweep/node.yaml", dense_store, sweep={"num_samples": 3})
    return folder


def reproduce(*sources, out, only=ONLY, **settings):
    return pgcl_dist.reproduce(*sources, QUICK, settings, out=str(out), only=only, seeds=2, splits=2)


@pytest.fixture(scope="module")
def first(configs):
    return reproduce(configs, out=configs.parent / "out")


@pytest.fixture
def out(first, tmp_path):
    """A copy of the first run's folder."""
    return shutil.copytree(first.page.parent, tmp_path / "out")


def test_a_figure_is_the_mean_of_what_run_reports_for_each_seed(first, configs, tmp_path):
    recipe = configs / "node/dense.yaml"
    protocol = QUICK | {"task.val_shots": 1}
    runs = [pgcl_dist.run(recipe, protocol, seed=seed, out=str(tmp_path / str(seed))) for seed in range(2)]
    expected = np.mean([run.metrics["accuracy"] for run in runs])
    assert figure(first, "dense", "node", "recipe")["accuracy"] == pytest.approx(expected, abs=1e-3)
    largest = figure(first, "dense", "node", "largest", "baselines")["accuracy"]
    assert largest == pytest.approx(runs[0].metrics["largest_class_accuracy"], abs=1e-3)


def test_each_link_split_has_its_own_encoder(first, configs, tmp_path):
    runs = [
        pgcl_dist.run(
            configs / "link/dense.yaml", QUICK, f"task.split_seed={split}", out=str(tmp_path / str(split))
        )
        for split in range(2)
    ]
    (column,) = (group.columns[0] for group in first.results.groups if group.kind == "link")
    found = first.results.scores(column, "default", "auc")[0]
    assert found == pytest.approx([run.metrics["auc"] for run in runs], abs=1e-3)


def test_the_page_shows_what_was_measured_and_no_more(first):
    page = first.page.read_text()
    default = figure(first, "dense", "node", "default")
    assert f"{default['accuracy']:.1f} ± {default['accuracy_standard_error']:.1f}†" in page
    assert figure(first, "dense", "node", "gcn", "baselines") is None
    assert re.search("^Not run: .*GCN;", page, re.MULTILINE)
    assert "| dense, node | 6 | 78 | 36 | 36 | 7 |" in page
    assert "*PGCL (quoted)*" not in page
    assert "| refinement (`prompt.refinement=0`) | " in page
    assert first.page.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_a_loss_is_named_with_its_gap(first):
    column = first.results.groups[0].columns[0]
    cells = dict(first.results.cells)
    for method, score in (
        ("default", 50.0),
        ("untrained", 40.0),
        ("paper", 40.0),
        ("largest", 40.0),
        ("raw", 53.0),
    ):
        for job in first.results.entry(column, method).jobs:
            cells[job.key] = replace(cells[job.key], scores=dict.fromkeys(cells[job.key].scores, [score] * 4))
    assert "| Accuracy | Raw features | -3.0 ± 0.0 |" in render_page(
        Results(first.results.entries, cells), "chart.png", "pgcl"
    )


def test_an_interrupted_run_writes_its_page_and_resumes(first, configs, out, monkeypatch):
    for path in (out / "cells").iterdir():
        if json.loads(path.read_text())["name"].endswith((": raw", "graph, 3-shot: paper")):
            path.unlink()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scoring, "score_classification", interrupt)
        patch.setattr(scoring, "score_links", interrupt)
        reproduce(configs, out=out)
    assert "Not run: Raw features;" in (out / "results.md").read_text()
    resumed = reproduce(configs, out=out)
    assert resumed.measured == 3
    assert resumed.to_dict()["rows"] == first.to_dict()["rows"]


def test_our_settings_leave_the_baselines_cached_and_other_tasks_do_not(configs, out):
    changed = reproduce(configs / "graph", out=out, only=["none"], **{"pretrain.temperature": 0.123})
    assert figure(changed, "set", "graph", "default") is None
    assert figure(changed, "set", "graph", "raw", "baselines") is not None
    changed = reproduce(configs / "graph", out=out, only=["none"], **{"task.seed": 1})
    assert figure(changed, "set", "graph", "raw", "baselines") is None


def test_mlflow_gets_each_figure_once_under_one_parent(first, configs, out):
    runs = [
        reproduce(configs / "link", out=out, only=["none"], **{"tracking.enabled": True}) for _ in range(2)
    ]
    assert runs[0].run_id == runs[1].run_id
    mlflow = client(TrackingConfig())
    parent = mlflow.get_run(runs[0].run_id).info
    children = mlflow.search_runs([parent.experiment_id], f"tags.mlflow.parentRunId = '{parent.run_id}'")
    measured = [row["method"] for row in runs[0].to_dict()["rows"] if row["metrics"]]
    assert sorted(child.data.tags["reproduce.method"] for child in children) == sorted(measured)
    (raw,) = (child for child in children if child.data.tags["reproduce.method"] == "raw")
    assert raw.data.metrics["auc"] == pytest.approx(figure(first, "dense", "link", "raw", "baselines")["auc"])
    assert {file.path for file in mlflow.list_artifacts(parent.run_id)} == {"results.md", "results.png"}


def test_the_command_draws_the_curve_and_keeps_a_users_name_as_text(tmp_path, capsys):
    store = store_from_pyg(community_graph(num_nodes=45), "a|<b>$_^$")
    settings = [f"{key}={value}" for key, value in QUICK.items()]
    words = [f"data.name={store.path}", f"out={tmp_path}", "--only", "shots", "--seeds", "1", "--json"]
    with pytest.raises(SystemExit) as exit:
        main(["reproduce", *settings, *words])
    assert exit.value.code == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert {row["shots"] for row in rows if row["metrics"]} == {3, 5}
    page = (tmp_path / "results.md").read_text()
    assert r"a\|\<b\>\$\_^\$ has too few labels for 10-shot tasks." in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"only": ["gnc"]}, "Unknown part or row 'gnc'"),
        ({"seeds": 0}, "at least 1"),
        ({"workers": 2}, "workers=1"),
        ({"page": "results.txt"}, "ends in .md"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(arguments, message, configs, tmp_path):
    with pytest.raises(PGCLError, match=message):
        pgcl_dist.reproduce(configs, out=str(tmp_path / "out"), **arguments)
    assert not (tmp_path / "out").exists()


def test_bad_configs_are_named(dense_store, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(PGCLError, match="holds no YAML config"):
        reproduce(tmp_path, out=out)
    with pytest.raises(PGCLError, match="no config file"):
        reproduce(tmp_path / "absent.yaml", out=out)
    one, two = (write(tmp_path / name, dense_store) for name in ("one.yaml", "two.yaml"))
    with pytest.raises(PGCLError, match=r"one.yaml and .*two.yaml are both"):
        reproduce(one, two, out=out)
    with pytest.raises(PGCLError, match=r"two.yaml: Unknown key"):
        reproduce(write(two, dense_store, prompt={"knd": "none"}), out=out)


@pytest.mark.parametrize("name", ["notes.md", "notes.png"])
def test_a_file_of_the_users_is_not_overwritten(name, configs, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(PGCLError, match="was not written by"):
        pgcl_dist.reproduce(configs, page=tmp_path / "notes.md", out=str(tmp_path))
    assert (tmp_path / name).read_text() == "mine"


def test_a_truncated_cell_is_named(configs, out):
    cell = next((out / "cells").iterdir())
    cell.write_text(cell.read_text()[:50])
    with pytest.raises(PGCLError, match=f"{cell.name} is truncated"):
        reproduce(configs, out=out)


def test_a_link_recipe_is_scored_only_on_the_split_that_found_it(dense_store, tmp_path):
    path = write(tmp_path / "found.yaml", dense_store, task={"kind": "link"}, **SEARCHED)
    for splits in (1, 2):
        result = pgcl_dist.reproduce(path, QUICK, out=str(tmp_path / "out"), only=["none"], splits=splits)
        assert any(row["method"] == "recipe" for row in result.to_dict()["rows"]) == (splits == 1)
    assert "searched on split 0" in result.page.read_text()
