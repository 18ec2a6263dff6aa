import csv
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.cli import main
from tests.graphs import community_graph
from tests.runs import SMALL

ODD_IDS = ["007", "7", "NA", "9007199254740993", "=1+1", "Zoë, 東京", "<b>bold</b>", "-3"]
CLASSES = np.array(["=SUM(A1)", "<script>alert(1)</script>", "crème brûlée"])


@dataclass(frozen=True)
class Site:
    """An imported graph whose ids, names and classes are awkward text, and an encoder for it."""

    edges: pd.DataFrame
    nodes: pd.DataFrame
    truth: pd.Series
    store: Path
    encoder: str

    def labels(self, count=15):
        return self.truth[:count].rename_axis("id").reset_index(name="label")


@pytest.fixture(scope="session")
def site(tmp_path_factory, private_folders):
    folder, graph = tmp_path_factory.mktemp("site"), community_graph()
    ids = np.array(ODD_IDS + [f"n{node}" for node in range(len(ODD_IDS), graph.num_nodes)])
    edges = pd.DataFrame(ids[graph.edge_index.numpy().T], columns=["source", "target"])
    nodes = pd.DataFrame(graph.x.numpy()).add_prefix("f")
    nodes.insert(0, "id", ids)
    nodes["name"] = [f"@<img src=x> {node}" for node in range(len(ids))]
    truth = pd.Series(CLASSES[graph.y], ids)
    store = pgcl_dist.import_tables(edges, nodes.assign(label=truth.to_numpy()), out=folder / "site").store
    trained = pgcl_dist.pretrain(
        store, *SMALL, "pretrain.steps=5", "tracking.enabled=false", out=folder / "run"
    )
    return Site(edges, nodes, truth, store.path, trained.encoder)


@pytest.fixture(scope="session")
def set_encoder(tmp_path_factory, set_store):
    out = tmp_path_factory.mktemp("set-run")
    return pgcl_dist.pretrain(set_store, "pretrain.steps=0", "tracking.enabled=false", out=out).encoder


class Shell:
    """Runs command lines in an empty folder."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line, expected_code=0):
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        self.out, self.err = self._capsys.readouterr()
        assert ended.value.code == expected_code, self.err
        return json.loads(self.out) if "--json" in line else self.out

    def refused(self, line):
        """The message of a command that must fail and leave every file as it was."""
        before = self._files()
        self.run(line, expected_code=2)
        assert self._files() == before
        return self.err

    @staticmethod
    def _files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    @staticmethod
    def read(path):
        return pd.read_csv(path, dtype={"id": str, "label": str}, keep_default_na=False)

    @staticmethod
    def fill_in(path, answer, leave_blank=0):
        """As a European spreadsheet saves it: a byte-order mark, semicolons and CRLF."""
        with Path(path).open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file)
        for row in rows[: len(rows) - leave_blank]:
            row[header.index("label")] = answer(row[0])
        with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([header, *rows])


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)
