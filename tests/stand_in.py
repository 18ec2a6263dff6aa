"""Views and tasks under a stand-in encoder: one random layer, with and without the edges."""

import numpy as np

from pgcl_dist.config import load_config, with_defaults
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.views.bank import Views


def embeddings_of(store, key=None):
    semantic = np.tanh(store.x[:] @ np.random.default_rng(0).normal(0, 0.2, (store.num_features, 8))).astype(
        "f"
    )
    contextual = Adjacency(store.indptr, store.indices).propagate(semantic)[:]
    if store.is_graph_set:
        semantic, contextual = (np.add.reduceat(z, store.graph_ptr[:-1]) for z in (semantic, contextual))
    return Embeddings(semantic, contextual, key)


def views_of(store, key=None, saved=None):
    return Views(store, embeddings_of(store, key), saved)


def task_on(store, *sources):
    return task_of(with_defaults(load_config(*sources), store.fixed_size, store.is_graph_set), store)


def bank_of(store, *sources, key=None, **prompt):
    return views_of(store, key).bank(task_on(store, *sources, {"prompt": prompt}).settings())


def evaluate(store, split, prompt):
    return task_on(store).evaluate(views_of(store), split, prompt, references=True)
