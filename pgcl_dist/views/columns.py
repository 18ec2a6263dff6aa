"""The unscaled columns that the random forest reads, and their names. They are views, but in no bank."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from pgcl_dist.config import PromptSettings
from pgcl_dist.graph.feature_files import DESCRIPTORS, FINGERPRINT
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Index, LazyRows, Rows, as_ids, is_large, read
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import BuiltView, View
from pgcl_dist.views.content import GraphInput
from pgcl_dist.views.feature_names import feature_names
from pgcl_dist.views.features import fit_sample
from pgcl_dist.views.graph_sets import Size
from pgcl_dist.views.history import History, HistoryColumns, HistoryView
from pgcl_dist.views.named import Column, Named, NamedColumns, Share, Unscaled
from pgcl_dist.views.paths import sqrt_weighted_rows
from pgcl_dist.views.structure import Balance, Roles
from pgcl_dist.views.vectors import Descriptors, VectorView

MAX_COLUMNS = 128
"""The forest and the best single column read at most this many features, those that most nodes have."""
MAX_COLUMNS_IF_LARGE = 32
"""The same limit on a large graph (see `ON_DISK_FROM`)."""
MIN_NONZERO_SHARE = 0.02
"""A feature that a smaller share of the nodes has is left out: too few labelled rows would have it."""
DESCRIPTOR_NAMES = (  # in the order of `tables.molecules.chemistry.DESCRIPTORS`
    *("heavy atoms", "molecular weight", "polar surface area", "hydrogen bond acceptors"),
    *("hydrogen bond donors", "fraction of sp3 carbons", "rings", "aromatic rings"),
)


class OwnColumns(Unscaled, Named):
    """A node's own features. If there are many, it keeps those that are most often not zero."""

    name = "own_columns"

    @property
    def kinds(self) -> list[NodeType]:
        """The types whose features it reads."""
        return [self.store.type_named(self.node_type)]

    @property
    def chosen(self) -> np.ndarray:
        """The store's columns that it keeps."""
        return self.fitted("chosen", partial(_most_filled, self.store, self.kinds), np.int64)

    def describe(self) -> Rows:
        cost = max(256, self.store.x.size // self.store.num_nodes)
        return LazyRows(partial(_cells, self.store, self.chosen), self.store.num_nodes, cost)

    def columns(self) -> list[Column | None]:
        return [feature_names(self.store).columns[place] for place in self.chosen]

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        return feature_names(self.store).values(described, self.chosen)


class NeighborColumns(OwnColumns):
    """The mean of the neighbours' features."""

    name = "neighbor_columns"

    @property
    def kinds(self) -> list[NodeType]:
        return _featured_neighbors(self.store, self.node_type)

    def describe(self) -> Rows:
        return self.adjacency.neighbor_mean(super().describe(), is_weighted=False)

    def columns(self) -> list[Column | None]:
        return feature_names(self.store).columns_of_means(self.chosen, "neighbours")

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        store, chosen = self.store, self.chosen
        members = (sqrt_weighted_rows(store, None, piece) for piece in store.relations.pieces(ids))
        return np.vstack([feature_names(store).means(store, rows, chosen) for rows in members])


class NamedRoles(Roles, Named):
    def columns(self) -> list[Column | None]:
        names = ["number of neighbours", "typical number of edges of a neighbour", "edges of all neighbours"]
        for direction in self._directions():
            edges = _edges_in_words(direction)
            # Without weights the second column repeats the first, and one name makes them one reason.
            names += [edges, f"total weight of {edges}" if _is_weighted(self.store, direction) else edges]
        return [Column(name) for name in names]

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        totals = (self.store.relations.totals(each, ids) * [1, each.sign] for each in self._directions())
        return np.hstack([np.expm1(described[:, :3], dtype=np.float64), *totals])


class NamedBalance(Balance, Named):
    def columns(self) -> list[Column | None]:
        named = [(_edges_in_words(each), _is_weighted(self.store, each)) for each in self._directions()]
        shares = [Share(f"{edges} as a share of its edges") for edges, _ in named]
        return [*shares, *(Column(f"mean weight of {edges}") if has else None for edges, has in named)]

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        totals = [self.store.relations.totals(each, ids) * [1, each.sign] for each in self._directions()]
        counts, weights = np.stack(totals, 2).transpose(1, 0, 2)
        with np.errstate(invalid="ignore"):
            return np.hstack([counts / counts.sum(1, keepdims=True), weights / counts])


class NamedGraphInput(GraphInput, Named):
    def columns(self) -> list[Column | None]:
        """Wide features are cut to their principal components, which have no names."""
        if self.store.num_features > self.settings.components or self.store.has_molecules:
            return []
        return feature_names(self.store).columns_of_means(np.arange(self.store.num_features), "nodes")

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        store, nodes = self.store, np.arange(self.store.num_nodes)
        members = sp.csr_array((np.ones(len(nodes)), nodes, self.graph_ptr))[ids]
        return feature_names(store).means(store, members, np.arange(store.num_features))


class NamedSize(Size, Named):
    def columns(self) -> list[Column | None]:
        return [Column("number of nodes"), Column("mean number of neighbours")]

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        return np.expm1(described)


class NamedDescriptors(Descriptors, Named):
    def columns(self) -> list[Column | None]:
        return [Column(name) for name in DESCRIPTOR_NAMES]

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        return self.stored().rows[ids]


@dataclass(frozen=True)
class Summary(Column):
    """All statistics of one column of events are one reason. Removing one alone would change little."""

    subject: str
    is_share: bool

    @property
    def key(self) -> Hashable:
        return self.subject

    def spell(self, value: float) -> str:
        return f"{value:.0%}" if self.is_share else super().spell(value)


class NamedSummaries(HistoryView, Named):
    def columns(self) -> list[Column | None]:
        return [
            Summary(each.name, each.subject, each.is_share) for each in self.summaries.columns(self.store)
        ]

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        return self.summaries.values(self.store, self.moments.at(ids))


class NamedHistoryColumns(HistoryColumns, NamedSummaries, Unscaled):
    pass


class NamedHistory(History, NamedSummaries):
    pass


class EdgeCounts(Unscaled, NamedRoles):
    name = "edge_counts"


class GraphColumns(Unscaled, NamedGraphInput):
    name = "graph_columns"


class GraphCounts(Unscaled, NamedSize):
    name = "graph_counts"


class FingerprintCounts(Unscaled, VectorView):
    name, vectors, option = "fingerprint_counts", FINGERPRINT, "--molecules"

    def describe(self) -> np.ndarray:
        return self.stored().rows

    def stored_rows(self) -> np.ndarray:
        return self.describe()


class DescriptorValues(FingerprintCounts, Named):
    name, vectors = "descriptor_values", DESCRIPTORS

    def columns(self) -> list[Column | None]:
        return [Column(name) for name in DESCRIPTOR_NAMES]


OF_MOLECULES = (FingerprintCounts, DescriptorValues)
COLUMNS = {
    view.name: view
    for view in (
        OwnColumns,
        NeighborColumns,
        EdgeCounts,
        HistoryColumns,
        GraphColumns,
        GraphCounts,
        *OF_MOLECULES,
    )
}
EDGE_FREE = (OwnColumns, GraphColumns)
# Views of the bank that are made of the trees' columns, each with the subclass that names them.
_WITH_NAMES: dict[type[View], type[Named]] = {
    Roles: NamedRoles,
    Balance: NamedBalance,
    GraphInput: NamedGraphInput,
    Size: NamedSize,
    History: NamedHistory,
    HistoryColumns: NamedHistoryColumns,
    Descriptors: NamedDescriptors,
}


def default_columns(store: GraphStore, settings: PromptSettings) -> list[type[View]]:
    """The columns that the forest reads for this graph and task."""
    has_own = not store.type_named(settings.type).is_structural
    if store.is_graph_set:
        return [*[GraphColumns] * has_own, GraphCounts, *OF_MOLECULES * store.has_molecules]
    if settings.has_times:
        return [HistoryColumns]
    has_others, has_history = bool(_featured_neighbors(store, settings.type)), History.name in settings.views
    return [
        *[OwnColumns] * has_own,
        *[NeighborColumns] * has_others,
        EdgeCounts,
        *[HistoryColumns] * has_history,
    ]


def columns_named(names: Sequence[str]) -> list[type[View]]:
    """The views of plain columns that a saved prompt names."""
    return [COLUMNS[name] for name in names]


def built_columns(bank: Bank, views: Sequence[type[View]]) -> list[BuiltView]:
    """Build these views on the bank's graph."""
    with bank.source.mapper.session():
        return [bank.source.view(bank.settings, view) for view in views]


def named_columns(bank: Bank, view: type[View]) -> NamedColumns | None:
    """The columns of `view` on the bank's graph. None if they have no names."""
    if not (named := _with_names(bank, view)):
        return None
    with bank.source.mapper.session():
        found = NamedColumns(bank, named, view)
    return found if any(found.columns) else None


def named_cells(bank: Bank, ids: np.ndarray) -> Iterator[tuple[Column, np.ndarray]]:
    """Each named column that the trees would read, with its cells for `ids`. No whole view is built."""
    for view in default_columns(bank.store, bank.settings):
        if named := _with_names(bank, view):
            with bank.source.mapper.session():
                own = named(bank.source.inputs(bank.settings, {}))
                cells = read(own.describe(), ids).numpy()
            pairs = zip(own.columns(), cells.T, strict=False)
            yield from ((column, each) for column, each in pairs if column)


def _with_names(bank: Bank, view: type[View]) -> type[Named] | None:
    if bank.has_times and not issubclass(view, HistoryView):  # the others are of an earlier time
        return None
    return view if issubclass(view, Named) else _WITH_NAMES.get(view)


def _edges_in_words(direction: DirectedRelation) -> str:
    """As `negative edges in`. Between two types the side says nothing, and is left out."""
    side = direction.side if direction.start == direction.end and direction.side != "both" else ""
    return " ".join(filter(None, ("negative" * (direction.sign < 0), direction.relation, "edges", side)))


def _is_weighted(store: GraphStore, direction: DirectedRelation) -> bool:
    return any(each.is_weighted for each in store.relations.listed if each.title == direction.relation)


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
