"""A batch's centres, their walk partners, and the edges among its nodes."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from pgcl_dist.ops.randomness import centres_of_step
from pgcl_dist.sampling.batch import MAX_STEPS, add_walk_partners
from pgcl_dist.sampling.induce import induce


@given(size=st.integers(2, 120), key=st.integers(0, 2**62))
def test_centres_stay_distinct_and_partners_lie_a_short_walk_apart(dense_store, size, key):
    store = dense_store
    hops = shortest_path(sp.csr_array((np.ones(len(store.indices)), store.indices, store.indptr), (120, 120)))
    drawn = centres_of_step(0, key % 50, store.num_nodes, size)
    centres, partners = add_walk_partners(store, drawn, key)
    assert len(np.unique(centres)) == size
    assert set(drawn[: size // 2]) <= set(centres)
    assert hops[centres, centres[partners]].max() <= MAX_STEPS
    assert size < 30 or np.mean(partners != np.arange(size)) > 0.5


def test_a_walk_follows_its_start_and_not_the_batch(dense_store):
    def end_of_first(drawn):
        centres, partners = add_walk_partners(dense_store, drawn, 7)
        return centres[partners[centres.tolist().index(5)]]

    assert end_of_first(np.array([5, 6])) == end_of_first(np.arange(40)) == end_of_first(np.arange(4, 99))


def test_every_edge_is_found_once_among_many_hubs_and_short_rows():
    random = np.random.default_rng(0)
    pull = np.where(np.arange(600) % 2, 1.0, 0.2)
    upper = np.triu(random.random((600, 600)) < np.outer(pull, pull) * 0.9, 1)
    linked = upper | upper.T
    graph = sp.csr_array(linked)
    sets = [random.permutation(600)[:size] for size in (1, 2, 60, 7, 75, 400)]
    ptr, nodes = np.cumsum([0, *map(len, sets)]), np.concatenate(sets)
    pairs = induce(graph.indptr.astype(np.int64), graph.indices.astype(np.int32), ptr, nodes)
    expected = [
        (first + one, first + other)
        for first, members in zip(ptr, sets, strict=False)
        for one, other in np.argwhere(np.triu(linked[np.ix_(members, members)]))
    ]
    assert sorted(map(tuple, np.sort(pairs))) == expected
