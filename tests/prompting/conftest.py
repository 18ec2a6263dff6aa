import numpy as np
import pytest

from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.ops.propagation import propagate
from pgcl_dist.prompting.views import Views


@pytest.fixture(scope="session")
def views_of():
    """Views under a stand-in encoder: one random layer, with and without the edges."""

    def build(store, key=None):
        x = store.x[:]
        semantic = np.tanh(x @ np.random.default_rng(0).normal(0, 0.2, (store.num_features, 8))).astype("f")
        contextual = propagate(store.indptr, store.indices, semantic)
        if store.is_graph_set:
            semantic, contextual = (np.add.reduceat(z, store.graph_ptr[:-1]) for z in (semantic, contextual))
        return Views(store, Embeddings(semantic, contextual, key))

    return build
