import numpy as np
import scipy.sparse as sp

from pgcl_dist.sampling.induce import induce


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
