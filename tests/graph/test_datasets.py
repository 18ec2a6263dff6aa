import shutil
import socket

import pytest
from torch_geometric.datasets import Planetoid, TUDataset, WebKB

from pgcl_dist import PGCLError
from pgcl_dist.config import DataConfig
from pgcl_dist.graph.datasets import open_dataset
from pgcl_dist.graph.labels import load_labels

INSTANCES = {
    **{"cora": 2708, "CITESEER": 3327, "PubMed": 19717, "dblp": 17716, "chameleon": 2277, "Cornell": 183},
    **{"texas": 183, "wisconsin": 251, "proteins": 1113, "enzymes": 600, "cox2": 467, "bzr": 405},
    "imdb-binary": 1000,
}


@pytest.mark.parametrize("name", INSTANCES)
def test_real_datasets_open_in_any_letter_case(real_data, name):
    store = open_dataset(DataConfig(name=name))
    assert store.num_instances == len(load_labels(store).y) == INSTANCES[name]
    assert store.edges().shape[1] == store.num_edges > 0
    assert store.has_structural_features == (name == "imdb-binary")


def test_the_demo_needs_no_files(tmp_path):
    store = open_dataset(DataConfig(name="Demo", root=str(tmp_path)))
    y = load_labels(store).y[store.edges()]
    assert (store.num_nodes, store.num_features) == (1797, 64)
    assert (y[0] == y[1]).mean() > 0.9
    assert open_dataset(DataConfig(name=str(store.path))).fingerprint == store.fingerprint


@pytest.mark.parametrize(
    ("name", "message"),
    [("corra", "Did you mean 'Cora'"), ("no/such", "no graph store"), ("x" * 999, "Unknown")],
)
def test_unknown_names(name, message, tmp_path):
    with pytest.raises(PGCLError, match=message):
        open_dataset(DataConfig(name=name, root=str(tmp_path)))


@pytest.mark.parametrize(("family", "name"), [(Planetoid, "Cora"), (WebKB, "texas"), (TUDataset, "BZR")])
def test_a_failed_download_says_where_the_files_go(family, name, tmp_path, monkeypatch):
    with socket.socket() as closed:  # bound but not listening, so connections are refused
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(family, "url", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "*")
        with pytest.raises(PGCLError, match=f"Put its raw files in {tmp_path / name / 'raw'}"):
            open_dataset(DataConfig(name=name, root=str(tmp_path)))


def test_a_dataset_is_read_again_only_when_its_files_or_its_store_change(tmp_path, monkeypatch):
    raw = tmp_path / "Tiny" / "raw"
    raw.mkdir(parents=True)
    for part, text in {
        "A": "1,2\n3,4\n",
        "graph_indicator": "1\n1\n2\n2\n",
        "graph_labels": "0\n1\n",
    }.items():
        (raw / f"Tiny_{part}.txt").write_text(text)
    config = DataConfig(name="Tiny", root=str(tmp_path))
    store = open_dataset(config)
    with monkeypatch.context() as patch:
        patch.delattr("torch_geometric.datasets.TUDataset")
        assert open_dataset(config).path == store.path
    shutil.rmtree(store.path)
    assert open_dataset(config).fingerprint == store.fingerprint
    (raw / "Tiny_graph_labels.txt").write_text("1\n0\n")
    shutil.rmtree(raw.with_name("processed"))
    assert load_labels(open_dataset(config)).y.tolist() == [1, 0]
