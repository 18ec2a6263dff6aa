"""The weight of each view before any label is read, and the measures of the graph that set it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from pgcl_dist.config import PromptSettings
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Rows
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import RowFunction, View, unchanged
from pgcl_dist.views.features import Features

# How far the edges can be trusted, measured without labels.

NUM_AXES, DOUBT, STEEPNESS = 8, 3.0, 8


class Homophily(View):
    """One number from 0 to 1, which is built and cached as a view is.

    It follows the covariance of a node with its neighbours along the features' leading axes, over the
    variance along them. The part of that variance that single columns bring is noise, which no neighbour
    could share; left in, it would make a graph with short texts look heterophilous.
    """

    name, settings_read = "homophily", ()

    def describe(self) -> Rows:
        return expit(STEEPNESS * (np.full((1, 1), self._shared_variance(Features(self)), np.float32) - 0.5))

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged

    def _shared_variance(self, features: Features) -> float:
        axes, ids = features.axes(min(NUM_AXES, max(1, features.width // 2))), features.sample_ids
        z, x = features.sample @ axes, features.scaled_sample
        is_linked, variance = self.adjacency.degrees(ids) > 0, np.square(z).sum(1).mean()
        if not is_linked.any() or variance < 1e-9:
            return 0.0
        noise = (((x * x).mean(0) - features.mean**2) @ axes**2).sum()
        around = self.adjacency.neighbor_mean(features.times(axes))[ids[is_linked]]
        share = (z[is_linked] * around).sum(1).mean() / max(variance - noise, 0.2 * variance)
        if features.is_text:
            return share
        # Axes that chance could have made say nothing of the edges, for or against.
        signal = features.signal_variances(axes)[0].sum()
        return 0.5 + (share - 0.5) * signal / (signal + DOUBT * (features.width / len(ids)) ** 0.5)


# Whether the features are more than noise, measured without labels.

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


# The weight of each view of a node bank before any label is read.

LEAST_STRUCTURE, MOST_STRUCTURE = 0.05, 0.85
USUAL_HOMOPHILY = 0.75  # where a node's neighbours have no features like its own to measure it by


def with_measures(
    store: GraphStore,
    settings: PromptSettings,
    views: list[type[View]],
    measure: Callable[[type[View]], float],
) -> PromptSettings:
    """With `homophily` and `structure`, where they are unset."""
    is_bare = store.type_named(settings.type).is_structural
    homophily, structure = settings.homophily, settings.structure
    if homophily is None:
        homophily = USUAL_HOMOPHILY if settings.type or is_bare else measure(Homophily)
    if structure is None and any(view.is_structure for view in views):
        has_others = not all(kind.is_structural for kind in store.types)
        evidence = 0.5 * has_others if is_bare else measure(Evidence)
        structure = MOST_STRUCTURE - (MOST_STRUCTURE - LEAST_STRUCTURE) * evidence
    return replace(settings, homophily=homophily, structure=structure)


def shared_out(views: list[type[View]], settings: PromptSettings) -> np.ndarray:
    """Views of structure share `structure`. Of the rest, those that follow the edges share `homophily`."""
    weights = np.array([view.weight for view in views])
    flags = [(view.is_structure, view.follows_edges, view.needs_no_homophily) for view in views]
    is_structure, follows, stands_in = np.array(flags).T
    # Never all, so that labels can overrule them.
    trust, structure = np.clip([settings.homophily or 0, settings.structure or 0], 0.01, 0.99)
    weights = weights * np.where([view.gives_way for view in views], (1 - trust) ** 2, 1)

    def shares(own: np.ndarray) -> np.ndarray:
        return own / (own.sum() or 1)

    without_edges = np.where(stands_in, 1, weights * ~(follows | is_structure))
    rest = trust * shares(weights * (follows & ~is_structure)) + (1 - trust) * shares(without_edges)
    return structure * shares(weights * is_structure) + (1 - structure) * shares(rest)
