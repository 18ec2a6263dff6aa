"""Direction, weights and signs, from tables, NetworkX and PyG."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from pgcl_dist import import_tables
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.workflows.arguments import as_store
from tests.typed_graphs import communities, cycle, edge_table


def weights_of(store, way):
    ids, rows = (
        InstanceIds(store).take().to_pylist(),
        store.relations.rows(DirectedRelation.named(way), np.arange(store.num_nodes)),
    )
    return {(ids[row], ids[column]): weight for (row, column), weight in rows.todok().items()}


def test_repeats_add_up_negatives_stand_apart_and_zero_is_no_edge(imported):
    result = imported("source,target,weight\na,b,2\na,b,3\nb,a,1\nb,c,-4\nc,d,0\nd,a,\n")
    assert weights_of(result.store, "out") == {("a", "b"): 5, ("b", "a"): 1, ("d", "a"): 1}
    assert weights_of(result.store, "negative.in").keys() == {("c", "b")}
    assert result.store.edges().T.tolist() == [[0, 1], [0, 3]]  # the encoder sees no negative edge
    found = result.to_dict()
    assert (found["num_edges"], found["counts"]["zero_weights"], found["counts"]["missing_weights"]) == (
        3,
        1,
        1,
    )


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(-3, 3)), min_size=1, max_size=20))
def test_a_directed_import_holds_the_sum_of_each_pairs_weights(rows):
    rows = [(0, 6, 1), (6, 0, 2), (7, 8, -1), (8, 7, -2), *rows]
    store = import_tables(edge_table(*zip(*rows, strict=True)), directed=True).store
    sums = pd.DataFrame(rows).groupby([0, 1])[2].sum()
    positive = pd.DataFrame(rows).clip(lower=0).groupby([0, 1])[2].sum()
    sums = sums.where(sums != 0, positive)  # weights that cancel leave the positive ones
    expected = {(str(u), str(v)): w for (u, v), w in sums.items() if w and u != v}
    negative = {pair: -weight for pair, weight in weights_of(store, "negative.out").items()}
    assert weights_of(store, "out") | negative == expected


def test_an_undirected_graph_is_the_same_however_its_file_lists_it():
    edges, _ = communities()
    edges = edges.assign(weight=np.arange(len(edges)) % 7 + 1)
    back = edges.rename(columns={"source": "target", "target": "source"})
    is_turned = np.random.default_rng(0).random(len(edges)) < 0.5
    listings = edges, back, pd.concat([edges, back]), pd.concat([edges[is_turned], back[~is_turned]])
    stores = [import_tables(listing).store for listing in listings]
    assert not any(store.relations.listed[0].is_directed for store in stores)
    assert all(weights_of(store, "both") == weights_of(stores[0], "both") for store in stores)
    assert len({import_tables(listing, no_weights=True).store.content_key for listing in listings}) == 1


def test_direction_is_kept_unless_overruled_and_the_summary_says_which():
    edges, _ = cycle()
    result = import_tables(edges)
    assert result.to_dict()["relations"][0]["directed"]
    assert "To change that, pass --undirected" in " ".join(map(str, result.__rich__().renderables))
    assert import_tables(edges, undirected=True, no_weights=True).store.relations.is_plain
    assert import_tables(communities()[0], directed=True).store.relations.listed[0].is_directed


def test_the_weight_column_can_be_named_and_a_likely_one_is_pointed_out(imported):
    table = "source;target;rating\na;b;1,5\nb;a;-2\nb;c;3\n"
    assert any("--weight-column rating" in note for note in imported(table).report.notes)
    store = imported(table, weight_column="rating").store
    assert weights_of(store, "out") == {("a", "b"): 1.5, ("b", "c"): 3}
    later = imported("source,target,rating\na,b,7\nb,c,9\n", like=store).store
    assert weights_of(later, "out") == {("a", "b"): 7, ("b", "c"): 9}


@pytest.mark.parametrize(("cell", "named"), [("lots", "row 4: 'lots'"), ("1e30", "too large")])
def test_a_bad_weight_is_named(imported, cell, named):
    table = f"source,target,weight\na,b,1\nb,c,2\nc,d,{cell}\n"
    with pytest.raises(PGCLError, match=named):
        imported(table)
    assert imported(table, no_weights=True).store.num_edges == 3


def test_appending_adds_to_the_weights(imported):
    old = imported("source,target,weight\na,b,2\nb,a,1\n").store
    grown = imported("source,target,weight\na,b,3\nc,a,4\n", append=old).store
    assert weights_of(grown, "out") == {("a", "b"): 5, ("b", "a"): 1, ("c", "a"): 4}


def test_networkx_and_pyg_keep_direction_and_weights():
    triples, expected = [(0, 1, 2.0), (1, 0, 3.0), (1, 2, 5.0)], {("0", "1"): 2, ("1", "0"): 3, ("1", "2"): 5}
    directed, undirected = nx.DiGraph(), nx.Graph()
    directed.add_weighted_edges_from(triples)
    undirected.add_weighted_edges_from(triples[1:])
    columns = torch.tensor(triples).T
    data = Data(edge_index=columns[:2].long(), edge_weight=columns[2])
    assert weights_of(as_store(directed), "out") == weights_of(as_store(data), "out") == expected
    assert weights_of(as_store(undirected), "both") == {
        ("0", "1"): 3,
        ("1", "0"): 3,
        ("1", "2"): 5,
        ("2", "1"): 5,
    }
    data.edge_weight = torch.tensor([1, torch.nan, 1])
    with pytest.raises(PGCLError, match=r"edge_weight\[1\] is nan"):
        as_store(data)


@pytest.mark.parametrize("old", ["a,b,5\nb,c,5\n", "a,b,5\nb,a,5\nb,c,5\nc,b,5\n"])
@pytest.mark.parametrize("new", ["b,a,5\n", "a,b,5\nb,a,5\n"])
def test_appended_undirected_weights_add_up_however_either_file_lists_them(imported, old, new):
    store = imported(f"source,target,weight\n{old}").store
    grown = imported(f"source,target,weight\n{new}", append=store).store
    assert weights_of(grown, "both") == {("a", "b"): 10, ("b", "a"): 10, ("b", "c"): 5, ("c", "b"): 5}


def test_ids_that_look_like_types_and_files_stay_ids():
    assert import_tables({"GO:1": "GO:2"}).store.num_nodes == 2
    assert import_tables([("YQ==", "Yg==")], ["YQ==", "Yg==", "Yw=="]).store.num_nodes == 3


def test_hubs_are_read_in_pieces(monkeypatch):
    store = import_tables(cycle()[0]).store
    whole = store.relations.totals(DirectedRelation("", "out"), np.arange(300))
    monkeypatch.setattr("pgcl_dist.graph.relations.PIECE_ENTRIES", 100)
    assert max(store.relations.entries(0, nodes).nnz for nodes in store.relations.node_chunks()) < 150
    assert np.array_equal(store.relations.totals(DirectedRelation("", "out"), np.arange(300)), whole)
