"""The checks that every registered view has to pass."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

from pgcl_dist import import_tables
from pgcl_dist.graph.from_pyg import store_from_hetero, store_from_pyg
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.writer import write_store
from pgcl_dist.ops import propagation
from pgcl_dist.ops import rows as mapper
from pgcl_dist.storage import arrays
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.views.base import View
from pgcl_dist.views.registry import VIEWS
from pgcl_dist.views.vectors import VectorView
from tests.gpus import OneDevice
from tests.graphs import community_graph, graph_set
from tests.stand_in import bank_of, views_of

ARGUMENTS = {"walks": ":out/in", "profiles": ":odd"}
BETWEEN_TYPES = ("factors", "profiles:odd")
VECTORS = {
    view.name: view.vectors for views in VIEWS.values() for view in views if issubclass(view, VectorView)
}
CASES = [
    pytest.param((group, view.name, is_sparse), id=f"{group}-{view.name}{'-sparse' * is_sparse}")
    for group, views in VIEWS.items()
    for view in views
    for is_sparse in ([False, True] if group == "node" and view.name != "history" else [False])
]


def two_types(data):
    typed = HeteroData()
    typed["odd"].x, typed["odd"].y, typed["even"].num_nodes = data.x, data.y, data.num_nodes
    typed["even", "to", "odd"].edge_index = data.edge_index
    return typed


@cache
def imported(path):
    store = GraphStore(path)
    source, target = np.hstack([edges := store.edges(), edges[::-1]])
    table = pd.DataFrame({"source": source, "target": target, "price": store.x[target, 0]})
    nodes = pd.DataFrame({"id": range(store.num_nodes)})
    return import_tables(table.assign(time=store.x[source, 1]), nodes).store


def plain_store(data, views):
    """With any vectors that the views read, made from the features so that they follow the instances."""
    store = store_from_pyg(data, "graph")
    if views[0] == "history":
        return imported(store.path)
    if not (kind := VECTORS.get(views[0])):
        return store
    if not (path := cache_dir("tests") / f"{kind}-{store.fingerprint}").exists():
        rows = np.abs(store.x[:] @ np.random.default_rng(0).normal(size=(store.num_features, 12))).astype("f")
        with write_store(path, store.name, store.num_nodes) as writer:
            writer.copy_edges(store, lambda pairs: pairs)
            writer.share_features(store)
            if store.is_graph_set:
                writer.write_graph_ptr(store.graph_ptr)
                rows = np.add.reduceat(rows, store.graph_ptr[:-1])
            writer.write_vectors(kind, "a test", [rows])
    return GraphStore(path)


@pytest.fixture(params=CASES)
def case(request):
    """The PyG data, and a function from such data to its bank."""
    group, name, is_sparse = request.param
    name += ARGUMENTS.get(name, "")
    prompt = {"kind": "none", "center": True, "diffusion": 2} if group == "paper" else {"views": [name]}
    sources = ["task.kind=link"] if group == "link" else []

    def build(data, key=None):
        store = store_from_hetero(two_types(data)) if name in BETWEEN_TYPES else plain_store(data, [name])
        return bank_of(store, *sources, key=key, **prompt)

    return graph_set() if group == "graph" else community_graph(sparse=is_sparse), build


def test_chunks_through_files_equal_the_whole_in_memory(case, monkeypatch, tmp_path):
    data, build = case
    whole = build(data)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
    monkeypatch.setattr(mapper, "ON_DISK_FROM", 0)
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 256 * 17)
    streamed = build(data, "encoder")
    for first, second in zip(whole.blocks, streamed.blocks, strict=True):
        np.testing.assert_allclose(first @ first.T, second @ second.T, atol=2e-3)
    np.testing.assert_allclose(whole.prior, streamed.prior, atol=1e-4)


def test_saved_statistics_give_the_same_rows_in_any_order(case):
    data, build = case
    fresh = build(data)
    order, store = np.arange(len(fresh)), fresh.store
    # Here a node's id is its position, so views that go by ids are reordered in test_structure.py.
    if not (fresh.settings.type or any(name.endswith(".column_keys") for name in fresh.statistics)):
        np.random.default_rng(0).shuffle(order)
        shuffled = [data[i] for i in order] if isinstance(data, list) else data.subgraph(torch.tensor(order))
        store = plain_store(shuffled, fresh.settings.views)
    moved = views_of(store, saved=fresh.statistics)
    torch.testing.assert_close(
        moved.bank(fresh.settings).rows(slice(None)), fresh.rows(order), atol=1e-4, rtol=0
    )


def test_labels_change_nothing(case):
    data, build = case
    before = build(data).rows(slice(None))
    for graph in data if isinstance(data, list) else [data]:
        graph.y = 1 - graph.y.clamp(max=1)
    assert torch.equal(build(data).rows(slice(None)), before)


def test_the_cache_key_holds_every_setting_that_a_view_reads(case):
    data, build = case
    first = build(data)
    for change in (
        {"components": 3},
        {"center": False},
        {"bandwidth": 3.0},
        {"diffusion": 1},
        {"restart": 0.5},
    ):
        settings = replace(first.settings, **change)
        kept, fresh = first.source.bank(settings), views_of(first.store).bank(settings)
        assert torch.equal(kept.rows(slice(None)), fresh.rows(slice(None))), change


def test_a_transform_for_a_gpu_mixes_no_devices(case, monkeypatch):
    data, build = case
    transform, results = View.transform, []

    def on_another_device_too(view, index):
        if isinstance(index, slice):
            with torch.device("meta"), OneDevice():
                results.append(transform(view, index))
        return transform(view, index)

    monkeypatch.setattr(View, "transform", on_another_device_too)
    monkeypatch.setattr(propagation, "multiplies_on", lambda device, _: device.type == "meta")
    build(data)
    assert {result.device.type for result in results} == {"meta"}
