"""The weight of each view before any label is read, and the measures of the graph that set it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import scipy.linalg
from scipy.special import expit

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Rows, sample_ids
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import TINY, RowFunction, View, sample_of, unchanged
from pgcl_dist.views.content import Input
from pgcl_dist.views.features import Features
from pgcl_dist.views.structure import Communities, Roles

NUM_AXES = 8
"""The principal axes of the features on which their variance and their signal are measured."""
NOISE_MARGIN = 3.0
"""Features count as half informative where their signal is this many times what chance gives."""
STEEPNESS = 8
"""The slope of the logistic curve that turns a measure of homophily into a share."""
FEW_COLUMNS = 16
"""The number of correlated columns at which features count as half informative."""
STANDARD_ERRORS = 3
"""How many standard errors are taken off a measure, so that chance does not make it high."""
FEW_NODES = 30
"""This over the number of nodes is taken off the persistence, as a small graph's hubs can fake it."""
SMALL_COVARIANCE = 0.05
"""The covariance between linked nodes at which their features count as half informative."""
CANONICAL_AXES = 4
"""The combinations of features on which nodes are compared with their neighbours."""
RIDGE = 0.3
"""The penalty in fitting those combinations, as a share of the features' mean variance."""
FOLLOWED_SHARE = 0.5
"""The share of the starting weight for the views that `prompt.follows` names."""
ROLES_WEIGHT_RANGE = (0.05, 1.2)
NUM_PAIRS, PAIR_VALUES, SAMPLED_NODES, SAMPLED_NEIGHBORS = 200_000, 1 << 25, 4096, 48  # limits on time


def with_measured_shares(
    store: GraphStore,
    settings: PromptSettings,
    views: list[type[View]],
    measure: Callable[[type[View]], float],
) -> PromptSettings:
    """`settings` with `homophily`, `structure` and `roles_weight` measured, where they are unset.

    `measure` builds a view that is one number, and returns it.
    """
    is_featureless = store.type_named(settings.type).is_structural
    homophily, structure, roles_weight = settings.homophily, settings.structure, settings.roles_weight
    if settings.follows and not any(view.describes == settings.follows for view in views):
        raise PGCLError(f"prompt.follows={settings.follows}, but prompt.views has no view of that kind.")
    if settings.follows == "content" and is_featureless:
        raise PGCLError(f"prompt.follows=content, but these nodes of {store.name} have no features.")
    if homophily is None and (settings.type or is_featureless):
        homophily = settings.assumed_homophily
    elif homophily is None:
        # Each measure can miss what the others see, and none is high by chance.
        margins = measure(SharedVariance) - 0.5, measure(NeighborCorrelation) - settings.homophily_threshold
        lasting = max(measure(Persistence), 0)
        # A few columns say little by themselves, so it takes less homophily for the neighbours to say more.
        against = (1 - lasting) * store.num_features / (store.num_features + FEW_COLUMNS)
        homophily = max(float(expit(STEEPNESS * max(margins))), lasting / (lasting + against))
    if structure is None and any(view.is_structure for view in views):
        has_others = not all(kind.is_structural for kind in store.types)
        informativeness = 0.5 * has_others if is_featureless else measure(FeatureInformativeness)
        structure = (
            settings.max_structure - (settings.max_structure - settings.min_structure) * informativeness
        )
    if roles_weight is None:
        agreement = measure(RoleAgreement) if set(RoleAgreement.sources) <= set(views) else 1.0
        roles_weight = float(np.clip((settings.roles_gain * agreement) ** 2, *ROLES_WEIGHT_RANGE))
    return replace(settings, homophily=homophily, structure=structure, roles_weight=roles_weight)


def prior_weights(views: list[type[View]], settings: PromptSettings) -> np.ndarray:
    """The `[views]` weights of a node bank before any label is read.

    The views of structure get the share `settings.structure`. Of the rest, the views that follow the edges
    get the share `settings.homophily`, and the others get what is left. With `settings.follows`, all of
    that makes up half of the weight, and the views of the named kind share the other half.
    """
    factors = [getattr(settings, view.weight_setting) if view.weight_setting else 1 for view in views]
    weights = np.array([view.weight for view in views]) * factors
    flags = [(view.is_structure, view.follows_edges, view.suits_heterophily) for view in views]
    is_structure, follows, suits_heterophily = np.array(flags).T
    # No share is 0 or 1, so that labels can still overrule it.
    homophily, structure = np.clip([settings.homophily or 0, settings.structure or 0], 0.01, 0.99)
    weights = weights * np.where([view.downweight_if_homophilous for view in views], (1 - homophily) ** 2, 1)

    def shares(own: np.ndarray) -> np.ndarray:
        return own / (own.sum() or 1)

    without_edges = np.where(suits_heterophily, 1, weights * ~(follows | is_structure))
    rest = homophily * shares(weights * (follows & ~is_structure)) + (1 - homophily) * shares(without_edges)
    measured = structure * shares(weights * is_structure) + (1 - structure) * shares(rest)
    if settings.follows is None:
        return measured
    followed = shares(weights * [view.describes == settings.follows for view in views])
    return FOLLOWED_SHARE * followed + (1 - FOLLOWED_SHARE) * shares(measured)


class Measure(View):
    """One number about the whole graph. It is built as a view so that it is cached as one."""

    settings_read: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def value(self) -> float: ...

    def describe(self) -> Rows:
        return np.full((1, 1), self.value(), np.float32)

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


class SharedVariance(Measure):
    """The covariance of a node with its neighbours along the features' leading axes, over their variance.

    The variance of single columns is subtracted first. No neighbour could share that noise, and it would make
    a graph with short texts or weak features look heterophilous.
    """

    name = "shared_variance"

    def value(self) -> float:
        features = Features(self)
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


class NeighborCorrelation(Measure):
    """The mean of the leading canonical correlations of nodes with their neighbours, less its chance error.

    It finds what neighbours share even if the features vary most in something else, such as a text's length.
    The axes are fitted within one half of the nodes and scored within the other, so that no hub is in both.
    """

    name, sources = "neighbor_correlation", (Input,)

    def value(self) -> float:
        x = self.source_rows(Input)
        halves = [_with_neighbors(x, pairs) for pairs in _edges_within_halves(self.store)]
        count = min(len(own) for own, _ in halves)
        if count <= STANDARD_ERRORS**2:
            return 0.0
        found = [_held_out_correlation(*halves), _held_out_correlation(*halves[::-1])]
        return float(np.mean(found)) - STANDARD_ERRORS / count**0.5


class Persistence(Measure):
    """The share of what neighbours have in common that lasts for a second step, less its chance error.

    It is the ratio of the covariances of nodes two steps and one step apart. A node's own noise is in
    neither, so it finds homophily where the features are too weak or too mixed to correlate much.
    """

    name, sources = "persistence_ratio", (Input,)

    def value(self) -> float:
        x, halves = self.source_rows(Input), _edges_within_halves(self.store)
        if min(np.count_nonzero(np.bincount(pairs[0]) > 1) for pairs in halves) <= STANDARD_ERRORS**2:
            return 0.0
        products = []
        for fitted_on, scored_on in (halves, halves[::-1]):
            strengths, axes = _shared_axes(*_with_neighbors(x, fitted_on))
            products.append(_products_by_distance(x, scored_on, axes * np.sqrt(strengths.clip(0))))
        both = np.hstack(products)
        means, count = both.mean(1), both.shape[1]
        least = (means - STANDARD_ERRORS * both.std(1) / count**0.5).min()
        # Neighbours that are more like each other than like the node between them are no homophily either.
        return float(least / max(means.max(), TINY) - FEW_NODES / count)


def _edges_within_halves(store: GraphStore) -> list[np.ndarray]:
    """For each random half of the nodes, `[2, n]` sampled edges within it, sorted by their first node."""
    generator, nodes = np.random.default_rng(0), sample_ids(store.num_nodes, SAMPLED_NODES)
    nodes = nodes[store.indptr[nodes + 1] > store.indptr[nodes]]
    in_first_half = generator.integers(2, size=store.num_nodes, dtype=bool)
    starts = np.repeat(nodes, SAMPLED_NEIGHBORS)
    pairs = np.unique([starts, _random_neighbors(store, starts, generator)], axis=1)
    return [pairs[:, (in_first_half[pairs] == side).all(0)] for side in (False, True)]


def _with_neighbors(x: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the sorted nodes `pairs[0]`, and the mean direction of their neighbours `pairs[1]`."""
    nodes, firsts = np.unique(pairs[0], return_index=True)
    sums = np.add.reduceat(x[pairs[1]], firsts, dtype=np.float32) if len(nodes) else x[nodes]
    return x[nodes].astype(np.float32), sums / (np.linalg.norm(sums, axis=1, keepdims=True) + TINY)


def _shared_axes(own: np.ndarray, around: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `[k]` strengths and the `[channels, k]` axes along which nodes are most like their neighbours."""
    own, around = own - own.mean(0), around - around.mean(0)
    covariance, shared = own.T @ own, own.T @ around
    ridge = (RIDGE * np.trace(covariance) / len(covariance) + TINY) * np.eye(len(covariance))
    count = min(CANONICAL_AXES, max(1, len(covariance) // 2))
    strengths, axes = scipy.linalg.eigh(shared + shared.T, covariance + ridge)
    return strengths[-count:], axes[:, -count:]


def _held_out_correlation(fitted_on: Sequence[np.ndarray], scored_on: Sequence[np.ndarray]) -> float:
    """Each holds `[n, channels]` rows of nodes and of their neighbours."""
    axes = _shared_axes(*fitted_on)[1]
    one, other = ((z - z.mean(0)) @ axes for z in scored_on)
    lengths = np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0)
    return float(((one * other).sum(0) / (lengths + TINY)).mean())


def _products_by_distance(x: np.ndarray, pairs: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """`[2, n]`: along `axes`, a node's mean product with a neighbour, and that of two neighbours."""
    nodes, firsts, counts = np.unique(pairs[0], return_index=True, return_counts=True)
    own, around = x[nodes] @ axes, x[pairs[1]] @ axes
    own, around = own - own.mean(0), around - (np.add.reduceat(around, firsts) / counts[:, None]).mean(0)
    sums, squares = np.add.reduceat(around, firsts), np.add.reduceat(np.square(around).sum(1), firsts)
    totals = np.stack([(own * sums).sum(1), (np.square(sums).sum(1) - squares) / (counts - 1).clip(1)])
    return (totals / counts)[:, counts > 1] / (np.square(own).sum(1).mean() + TINY)


class RoleAgreement(Measure):
    """How far a node's role tells its community, from 0 to 1: the centred kernel alignment of the two views.

    It is high in a graph with a core and a periphery, whose classes tend to be roles.
    """

    name, sources = "role_agreement", (Roles, Communities)

    def value(self) -> float:
        nodes = sample_of(self.store, self.node_type, SAMPLED_NODES)
        roles, communities = (self.source_rows(view)[nodes].astype(np.float32) for view in self.sources)
        roles, communities = roles - roles.mean(0), communities - communities.mean(0)
        by_chance = np.square(roles).sum() * np.square(communities).sum() / len(nodes)
        scale = np.linalg.norm(roles.T @ roles) * np.linalg.norm(communities.T @ communities)
        return float(max(np.square(roles.T @ communities).sum() - by_chance, 0) / (scale + TINY))


class FeatureInformativeness(Measure):
    """How likely the features are to be more than noise, from 0 to 1.

    It is high if many columns are correlated, or if linked nodes are more alike, or less, than by chance.
    """

    name = "feature_informativeness"

    def value(self) -> float:
        features = Features(self)
        correlated = features.width / (features.width + FEW_COLUMNS)
        if features.is_text:
            return correlated
        signal = features.signal_variances(features.axes(NUM_AXES))[0].sum()
        correlated *= signal / (signal + NOISE_MARGIN * (features.width / len(features.sample_ids)) ** 0.5)
        shared = _pair_covariance(features, _linked_pairs(self.store, self.node_type, features))
        return 1 - (1 - correlated) * SMALL_COVARIANCE / (SMALL_COVARIANCE + shared)


def _random_neighbors(store: GraphStore, nodes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One for each of `nodes`, which must all have one."""
    return store.indices[generator.integers(store.indptr[nodes], store.indptr[nodes + 1])]


def _linked_pairs(store: GraphStore, node_type: str, features: Features) -> np.ndarray:
    """`[2, n]` distinct pairs of linked nodes of one type.

    They are one random step apart, or two if the first step leaves the type.
    """
    generator, count = np.random.default_rng(0), min(NUM_PAIRS, PAIR_VALUES // features.row_cost * 2)
    starts = features.sample_ids[store.indptr[features.sample_ids + 1] > store.indptr[features.sample_ids]]
    starts = np.repeat(starts, min(count // max(len(starts), 1), 16))
    ends = _random_neighbors(store, starts, generator)
    ends = np.where(store.is_of(node_type, ends), ends, _random_neighbors(store, ends, generator))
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
