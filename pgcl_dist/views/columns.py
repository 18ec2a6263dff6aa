"""The unscaled columns that the random forest reads. They are built as views, but are in no bank."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from pgcl_dist.config import PromptSettings
from pgcl_dist.graph.feature_files import DESCRIPTORS, FINGERPRINT
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Index, LazyRows, Rows, as_ids, is_large
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import BuiltView, RowFunction, View, unchanged
from pgcl_dist.views.content import GraphInput
from pgcl_dist.views.features import fit_sample
from pgcl_dist.views.graph_sets import Size
from pgcl_dist.views.structure import Roles
from pgcl_dist.views.vectors import VectorView

MAX_COLUMNS, MAX_COLUMNS_IF_LARGE = 128, 32
MIN_NONZERO_SHARE = 0.02  # a rarer word is in too few labelled rows to split them


class Unscaled(View):
    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


class OwnColumns(Unscaled):
    """A node's own features. If there are many, it keeps those that are most often not zero."""

    name = "own_columns"

    def describe(self) -> Rows:
        return self.features_of([self.store.type_named(self.node_type)])

    def features_of(self, kinds: list[NodeType]) -> LazyRows:
        chosen = self.fitted("chosen", partial(_most_filled, self.store, kinds), np.int64)
        cost = max(256, self.store.x.size // self.store.num_nodes)
        return LazyRows(partial(_cells, self.store, chosen), self.store.num_nodes, cost)


class NeighborColumns(OwnColumns):
    """The mean of the neighbours' features."""

    name = "neighbor_columns"

    def describe(self) -> Rows:
        features = self.features_of(_featured_neighbors(self.store, self.node_type))
        return self.adjacency.neighbor_mean(features, is_weighted=False)


class EdgeCounts(Unscaled, Roles):
    name = "edge_counts"


class GraphColumns(Unscaled, GraphInput):
    name = "graph_columns"


class GraphCounts(Unscaled, Size):
    name = "graph_counts"


class FingerprintCounts(Unscaled, VectorView):
    name, vectors, option = "fingerprint_counts", FINGERPRINT, "--molecules"

    def describe(self) -> np.ndarray:
        return self.stored().rows

    def stored_rows(self) -> np.ndarray:
        return self.describe()


class DescriptorValues(FingerprintCounts):
    name, vectors = "descriptor_values", DESCRIPTORS


OF_MOLECULES = (FingerprintCounts, DescriptorValues)
COLUMNS = {
    view.name: view
    for view in (OwnColumns, NeighborColumns, EdgeCounts, GraphColumns, GraphCounts, *OF_MOLECULES)
}
EDGE_FREE = (OwnColumns, GraphColumns)


def default_columns(store: GraphStore, settings: PromptSettings) -> list[type[View]]:
    """The columns that the forest reads for this graph and task."""
    has_own = not store.type_named(settings.type).is_structural
    if store.is_graph_set:
        return [*[GraphColumns] * has_own, GraphCounts, *OF_MOLECULES * store.has_molecules]
    has_others = bool(_featured_neighbors(store, settings.type))
    return [*[OwnColumns] * has_own, *[NeighborColumns] * has_others, EdgeCounts]


def columns_named(names: Sequence[str]) -> list[type[View]]:
    """The views of plain columns that a saved prompt names."""
    return [COLUMNS[name] for name in names]


def built_columns(bank: Bank, views: Sequence[type[View]]) -> list[BuiltView]:
    """Build these views on the bank's graph."""
    with bank.source.mapper.session():
        return [bank.source.view(bank.settings, view) for view in views]


def _featured_neighbors(store: GraphStore, type_name: str) -> list[NodeType]:
    reached = {direction.end for direction in store.relations.directions if direction.start == type_name}
    return [kind for kind in store.types if kind.name in reached and not kind.is_structural]


def _most_filled(store: GraphStore, kinds: list[NodeType]) -> np.ndarray:
    shares = np.zeros(store.num_features)
    for kind in kinds:
        sample = store.x[fit_sample(store, kind.name)][:, kind.columns]
        shares[kind.columns] = (sample != 0).sum(0) / sample.shape[0]
    limit = MAX_COLUMNS_IF_LARGE if is_large(store.num_nodes) else MAX_COLUMNS
    count = np.clip((shares >= MIN_NONZERO_SHARE).sum(), 1, limit)
    return np.sort(np.argsort(-shares, kind="stable")[:count])


def _cells(store: GraphStore, chosen: np.ndarray, index: Index) -> np.ndarray:
    cells = store.x[as_ids(index, store.num_nodes)][:, chosen]
    return cells.toarray() if sp.issparse(cells) else cells
