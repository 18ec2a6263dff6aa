"""Whether the features are more than noise, measured without labels."""

import numpy as np

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Rows
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import RowFunction, View, unchanged
from pgcl_dist.views.features import Features
from pgcl_dist.views.homophily import DOUBT, NUM_AXES

FEW_COLUMNS = 16
NUM_PAIRS, PAIR_VALUES, STANDARD_ERRORS, LITTLE_SHARED = 200_000, 1 << 25, 3, 0.05


class Evidence(View):
    """One number from 0 to 1, which is built and cached as a view is.

    Either of two things speaks for the features: many columns vary together, or linked nodes are more
    alike, or less, than chance would make them.
    """

    name, settings_read = "evidence", ()

    def describe(self) -> Rows:
        features = Features(self)
        together = features.width / (features.width + FEW_COLUMNS)
        if features.is_text:
            return np.full((1, 1), together, np.float32)
        signal = features.signal_variances(features.axes(NUM_AXES))[0].sum()
        together *= signal / (signal + DOUBT * (features.width / len(features.sample_ids)) ** 0.5)
        shared = _shared_variance(features, _linked_pairs(self.store, self.node_type, features))
        return np.full((1, 1), 1 - (1 - together) * LITTLE_SHARED / (LITTLE_SHARED + shared), np.float32)

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


def _linked_pairs(store: GraphStore, node_type: str, features: Features) -> np.ndarray:
    """Distinct ones: a random step from a node of the type, and another if the first leaves the type."""
    generator, count = np.random.default_rng(0), min(NUM_PAIRS, PAIR_VALUES // features.row_cost * 2)

    def step(nodes: np.ndarray) -> np.ndarray:
        return store.indices[generator.integers(store.indptr[nodes], store.indptr[nodes + 1])]

    starts = features.sample_ids[store.indptr[features.sample_ids + 1] > store.indptr[features.sample_ids]]
    starts = np.repeat(starts, min(count // max(len(starts), 1), 16))
    ends = step(starts)
    ends = np.where(store.is_of(node_type, ends), ends, step(ends))
    pairs = np.sort([starts, ends], axis=0)[:, (starts != ends) & store.is_of(node_type, ends)]
    return np.unique(pairs, axis=1)


def _shared_variance(features: Features, pairs: np.ndarray) -> float:
    """The size of the pairs' covariance over all columns, less what chance explains."""
    if not pairs.size:
        return 0.0
    products = []
    for part in row_chunks(pairs.shape[1], features.width):
        one, other = (features.dense_rows(nodes) for nodes in pairs[:, part])
        products.append(np.einsum("nd,nd->n", one, other))
    found = np.concatenate(products)
    return max(abs(found.mean()) - STANDARD_ERRORS * found.std() / len(found) ** 0.5, 0)
