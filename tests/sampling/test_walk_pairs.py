import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from pgcl_dist.ops.randomness import centres_of_step
from pgcl_dist.sampling.walk_pairs import MAX_STEPS, with_walk_ends


@given(size=st.integers(2, 120), key=st.integers(0, 2**62))
def test_centres_stay_distinct_and_partners_lie_a_short_walk_apart(dense_store, size, key):
    store = dense_store
    hops = shortest_path(sp.csr_array((np.ones(len(store.indices)), store.indices, store.indptr), (120, 120)))
    drawn = centres_of_step(0, key % 50, store.num_nodes, size)
    centres, partners = with_walk_ends(store, drawn, key)
    assert len(np.unique(centres)) == size
    assert set(drawn[: size // 2]) <= set(centres)
    assert hops[centres, centres[partners]].max() <= MAX_STEPS
    assert size < 30 or np.mean(partners != np.arange(size)) > 0.5


def test_a_walk_follows_its_start_and_not_the_batch(dense_store):
    def end_of_first(drawn):
        centres, partners = with_walk_ends(dense_store, drawn, 7)
        return centres[partners[centres.tolist().index(5)]]

    assert end_of_first(np.array([5, 6])) == end_of_first(np.arange(40)) == end_of_first(np.arange(4, 99))
