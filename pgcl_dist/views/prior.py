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

# of the logistic curve from the shared variance to `homophily`
NUM_AXES, NOISE_MARGIN, STEEPNESS = 8, 3.0, 8
FEW_COLUMNS = 16  # the number of correlated columns at which features are half informative
NUM_PAIRS, PAIR_VALUES, STANDARD_ERRORS, SMALL_COVARIANCE = 200_000, 1 << 25, 3, 0.05
MIN_STRUCTURE_SHARE, MAX_STRUCTURE_SHARE = 0.05, 0.85
DEFAULT_HOMOPHILY = 0.75  # where types or a lack of features leave it unmeasured


def with_measured_shares(
    store: GraphStore,
    settings: PromptSettings,
    views: list[type[View]],
    measure: Callable[[type[View]], float],
) -> PromptSettings:
    """`settings` with `homophily` and `structure` measured on the graph, where they are unset.

    `measure` builds a view that is one number, and returns it.
    """
    is_featureless = store.type_named(settings.type).is_structural
    homophily, structure = settings.homophily, settings.structure
    if homophily is None:
        homophily = DEFAULT_HOMOPHILY if settings.type or is_featureless else measure(Homophily)
    if structure is None and any(view.is_structure for view in views):
        has_others = not all(kind.is_structural for kind in store.types)
        informativeness = 0.5 * has_others if is_featureless else measure(FeatureInformativeness)
        structure = MAX_STRUCTURE_SHARE - (MAX_STRUCTURE_SHARE - MIN_STRUCTURE_SHARE) * informativeness
    return replace(settings, homophily=homophily, structure=structure)


def prior_weights(views: list[type[View]], settings: PromptSettings) -> np.ndarray:
    """The `[views]` weights of a node bank before any label is read.

    The views of structure get the share `settings.structure`. Of the rest, the views that follow the edges
    get the share `settings.homophily`, and the others get what is left.
    """
    weights = np.array([view.weight for view in views])
    flags = [(view.is_structure, view.follows_edges, view.suits_heterophily) for view in views]
    is_structure, follows, suits_heterophily = np.array(flags).T
    # No share is 0 or 1, so that labels can still overrule it.
    homophily, structure = np.clip([settings.homophily or 0, settings.structure or 0], 0.01, 0.99)
    weights = weights * np.where([view.downweight_if_homophilous for view in views], (1 - homophily) ** 2, 1)

    def shares(own: np.ndarray) -> np.ndarray:
        return own / (own.sum() or 1)

    without_edges = np.where(suits_heterophily, 1, weights * ~(follows | is_structure))
    rest = homophily * shares(weights * (follows & ~is_structure)) + (1 - homophily) * shares(without_edges)
    return structure * shares(weights * is_structure) + (1 - structure) * shares(rest)


class Homophily(View):
    """How alike neighbours are, from 0 to 1. It is built as a view so that it is cached as one.

    It rises with the covariance of a node and its neighbours along the features' leading axes, divided by the
    variance along them. The variance of single columns is subtracted first. No neighbour could share that
    noise, and it would make a graph with short texts look heterophilous.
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
        return 0.5 + (share - 0.5) * signal / (signal + NOISE_MARGIN * (features.width / len(ids)) ** 0.5)


class FeatureInformativeness(View):
    """How likely the features are to be more than noise, from 0 to 1. It is cached as a view is.

    It is high if many columns are correlated, or if linked nodes are more alike, or less, than by chance.
    """

    name, settings_read = "feature_informativeness", ()

    def describe(self) -> Rows:
        features = Features(self)
        correlated = features.width / (features.width + FEW_COLUMNS)
        if features.is_text:
            return np.full((1, 1), correlated, np.float32)
        signal = features.signal_variances(features.axes(NUM_AXES))[0].sum()
        correlated *= signal / (signal + NOISE_MARGIN * (features.width / len(features.sample_ids)) ** 0.5)
        shared = _pair_covariance(features, _linked_pairs(self.store, self.node_type, features))
        return np.full(
            (1, 1), 1 - (1 - correlated) * SMALL_COVARIANCE / (SMALL_COVARIANCE + shared), np.float32
        )

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


def _linked_pairs(store: GraphStore, node_type: str, features: Features) -> np.ndarray:
    """`[2, n]` distinct pairs of linked nodes of one type.

    They are one random step apart, or two if the first step leaves the type.
    """
    generator, count = np.random.default_rng(0), min(NUM_PAIRS, PAIR_VALUES // features.row_cost * 2)

    def step(nodes: np.ndarray) -> np.ndarray:
        return store.indices[generator.integers(store.indptr[nodes], store.indptr[nodes + 1])]

    starts = features.sample_ids[store.indptr[features.sample_ids + 1] > store.indptr[features.sample_ids]]
    starts = np.repeat(starts, min(count // max(len(starts), 1), 16))
    ends = step(starts)
    ends = np.where(store.is_of(node_type, ends), ends, step(ends))
    pairs = np.sort([starts, ends], axis=0)[:, (starts != ends) & store.is_of(node_type, ends)]
    return np.unique(pairs, axis=1)


def _pair_covariance(features: Features, pairs: np.ndarray) -> float:
    """The absolute covariance of the pairs, summed over all columns, less what chance explains."""
    if not pairs.size:
        return 0.0
    products = []
    for part in row_chunks(pairs.shape[1], features.width):
        one, other = (features.dense_rows(nodes) for nodes in pairs[:, part])
        products.append(np.einsum("nd,nd->n", one, other))
    found = np.concatenate(products)
    return max(abs(found.mean()) - STANDARD_ERRORS * found.std() / len(found) ** 0.5, 0)
