import json
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pgcl_dist.graph.edge_split import split_edges
from pgcl_dist.graph.ids import InstanceIds, has_id_codes, save_ids
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.writer import write_store

IDS = np.array(["lone", *(f"né{i}" for i in range(40))])
EDGES = pd.DataFrame(IDS[np.random.default_rng(0).integers(1, 41, (80, 2))], columns=["source", "target"])
NODES = pd.DataFrame({"id": IDS})


def rows_of(store, ids):
    return store.x[InstanceIds(store).find(list(ids))]


def test_features_follow_the_id_and_not_the_row(imported):
    first = imported(EDGES, NODES).store
    later = NODES[1:].sample(frac=1, random_state=0).map(lambda text: unicodedata.normalize("NFD", text))
    second = imported(EDGES, later, like=first).store
    assert InstanceIds(second).take().to_pylist() == later["id"].tolist()
    assert has_id_codes(second.path) and second.num_features == 128
    np.testing.assert_allclose(rows_of(second, IDS[1:]), first.x[1:], atol=1e-6)


def test_codes_are_fixed_and_unrelated_from_id_to_id(tmp_path):
    ids = pa.array(np.arange(70_000)).cast(pa.string())  # more than one chunk
    with write_store(tmp_path / "store", "lonely", len(ids)) as writer:
        save_ids(writer.folder, [], [[ids]], id_codes=True)
    codes = GraphStore(tmp_path / "store").x[:, 32:]
    assert len(np.unique(codes[:, :4], axis=0)) == len(ids)
    assert np.abs(codes.mean(0)).max() < 0.003 and np.abs(np.corrcoef(codes.T) - np.eye(96)).max() < 0.03
    assert (codes[1:] * codes[:-1]).sum(1).mean() == pytest.approx(0, abs=0.003)
    assert codes[-1, :3].tolist() == pytest.approx([-0.15688, 0.00742, 0.01751], abs=1e-5)


def test_the_training_graph_of_a_split_has_the_same_codes(imported):
    train = split_edges(imported(EDGES, NODES).store, 0).train
    alone = imported(pd.DataFrame(IDS[train.edges().T], columns=EDGES.columns), NODES[::-1]).store
    np.testing.assert_allclose(train.x, rows_of(alone, IDS), atol=1e-6)


def test_a_store_from_before_id_codes_is_split_with_row_codes(imported, tmp_path):
    edges = imported(EDGES, NODES).store.edges()
    for name in ("with", "without"):
        with write_store(tmp_path / name, name, len(IDS)) as writer:
            writer.write_edges([edges])
            if name == "with":
                save_ids(writer.folder, [], [[pa.array(IDS)]])
                manifest = {"format": "id table", "format_version": 1, "details": []}
                (writer.folder / "ids.json").write_text(json.dumps(manifest))
    old, plain = (split_edges(GraphStore(tmp_path / name), 0).train for name in ("with", "without"))
    assert old.fingerprint == plain.fingerprint and not has_id_codes(old.path)
