"""A graph's edges as they were given: by relation, with their direction, weight and sign."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.node_types import check_name
from pgcl_dist.storage.arrays import SparseFeatures, row_chunks

MAX_RELATIONS, PIECE_ENTRIES = 64, 1 << 20
MAX_WEIGHT = 1e25  # so that no sum overflows
RELATION_FILES = ("relation_indptr.npy", "relation_indices.npy", "relation_weights.npy")
Side = Literal["out", "in", "both"]


@dataclass(frozen=True, order=True)
class Relation:
    """One kind of edge, from the type `source` to the type `target`.

    A graph without types has one relation, whose names are empty. A flag that is None is inferred from the
    edges when the store is written.
    """

    source: str = ""
    name: str = ""
    target: str = ""
    is_directed: bool | None = False
    is_weighted: bool | None = False
    num_positive: int = 0
    num_negative: int = 0

    @classmethod
    def named(cls, key: object) -> "Relation":
        """From `user:movie`, `user:rates:movie`, or a tuple of those parts."""
        parts = key.split(":") if isinstance(key, str) else key
        if not isinstance(parts, list | tuple) or len(parts) not in (2, 3):
            raise PGCLError(
                f"{key!r} is not the name of a relation. Write it as user:movie or user:rates:movie."
            )
        for part in parts:
            check_name(part, "type or relation")
        return cls(parts[0], "".join(parts[1:-1]), parts[-1], is_directed=None, is_weighted=None)

    @property
    def title(self) -> str:
        return ":".join(filter(None, (self.source, self.name, self.target)))

    @property
    def in_words(self) -> str:
        direction = "directed" if self.is_directed else "undirected"
        words = [direction] * (self.source == self.target) + ["weighted"] * bool(self.is_weighted)
        text = counted(self.num_positive + self.num_negative, f"{', '.join(words)} edge".strip())
        return f"{text}, {self.num_negative:,} of them negative" if self.num_negative else text

    @property
    def directions(self) -> list["DirectedRelation"]:
        sides: list[Side] = ["out", "in"] if self.is_directed else ["both"]
        signs = [sign for sign, count in ((1, self.num_positive), (-1, self.num_negative)) if count]
        return [DirectedRelation(self.title, side, sign) for sign in signs for side in sides]


@dataclass(frozen=True)
class DirectedRelation:
    """A relation as it is followed from a node: out, in or both, along its positive or its negative edges."""

    relation: str
    side: Side
    sign: int = 1

    @classmethod
    def named(cls, name: str) -> "DirectedRelation":
        """Parse a name such as `out`, `negative.in` or `user:movie.out`."""
        rest, _, side = name.rpartition(".")
        if side not in ("out", "in", "both"):
            raise PGCLError(f"'{name}' is not a direction. Use out, in, both, or one such as user:movie.out.")
        relation, _, sign = rest.rpartition(".")
        is_negative = sign == "negative"
        return cls(relation if is_negative else rest, cast(Side, side), -1 if is_negative else 1)

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.relation, "negative" * (self.sign < 0), self.side)))

    @property
    def reversed(self) -> "DirectedRelation":
        return replace(self, side=cast(Side, {"out": "in", "in": "out"}.get(self.side, "both")))

    @property
    def start(self) -> str:
        """The type of the nodes that it leaves."""
        return self.relation.split(":")[-1 if self.side == "in" else 0]

    @property
    def end(self) -> str:
        return self.reversed.start


class EdgeChunk(NamedTuple):
    pairs: np.ndarray
    """`[2, E]`, from source to target."""
    weights: np.ndarray | None = None
    relation: int = 0


class Relations(ABC):
    """Read access to a graph's edges by relation. A subclass implements `entries`."""

    def __init__(self, listed: Sequence[Relation], num_nodes: int) -> None:
        self.listed, self.num_nodes = list(listed), num_nodes
        self.row_cost = 256
        """About how many values of memory a node's rows take."""

    @abstractmethod
    def entries(self, relation: int, nodes: np.ndarray) -> sp.csr_array:
        """Complex `[nodes, all nodes]`: the weight of the edge out, plus i times that of the edge in."""

    @property
    def directions(self) -> list[DirectedRelation]:
        return [direction for relation in self.listed for direction in relation.directions]

    @property
    def is_plain(self) -> bool:
        """Whether the graph has one relation with no type, direction, weight or sign."""
        first = self.listed[0]
        return not (first.title or first.is_directed or first.is_weighted or first.num_negative)

    def rows(self, direction: DirectedRelation, nodes: np.ndarray) -> sp.csr_array:
        """`[nodes, all nodes]` weights along `direction`, all positive.

        They are empty if the graph lacks the relation.
        """
        for number, relation in enumerate(self.listed):
            if relation.title == direction.relation:
                rows = self.entries(number, nodes)
                weights = direction_weights(rows.data, relation, direction)
                rows = sp.csr_array((weights, rows.indices, rows.indptr), rows.shape)
                rows.eliminate_zeros()
                return rows
        return sp.csr_array((len(nodes), self.num_nodes), dtype=np.float32)

    def totals(self, direction: DirectedRelation, nodes: np.ndarray) -> np.ndarray:
        """`[nodes, 2]`: the number of neighbours, and the sum of their weights."""
        parts = (self.rows(direction, piece) for piece in self.pieces(nodes))
        return np.vstack(
            [np.stack([np.diff(rows.indptr), rows.sum(axis=1, dtype=np.float64)], 1) for rows in parts]
        )

    def pieces(self, nodes: np.ndarray) -> list[np.ndarray]:
        """Split `nodes` into runs whose edges fit in memory, even where many hubs are consecutive."""
        return [nodes]

    def node_chunks(self) -> Iterator[np.ndarray]:
        for part in row_chunks(self.num_nodes, self.row_cost):
            yield from self.pieces(np.arange(part.start, part.stop))

    def edge_chunks(self, *only: int) -> Iterator[EdgeChunk]:
        """The edges of all relations, or of `only` these, in the form in which a store is written."""
        for relation in only or range(len(self.listed)):
            for nodes in self.node_chunks():
                cells = self.entries(relation, nodes).tocoo()
                is_out = cells.data.real != 0
                if self.listed[relation].is_directed is False:
                    is_out &= undirected_weights(cells.data) != 0
                pairs = np.stack([nodes[cells.row[is_out]], cells.col[is_out]])
                yield EdgeChunk(pairs, cells.data.real[is_out], relation)


class StoredRelations(Relations):
    """One CSR, in which row `node * len(listed) + relation` has both sides of the node's edges."""

    def __init__(
        self,
        listed: Sequence[Relation],
        indptr: np.ndarray,
        indices: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(listed, (len(indptr) - 1) // len(listed))
        self.indptr, self.indices, self.weights = indptr, indices, weights
        self.row_cost = max(self.row_cost, 8 * len(indices) // max(self.num_nodes, 1))

    def totals(self, direction: DirectedRelation, nodes: np.ndarray) -> np.ndarray:
        if self.weights is not None or direction.relation or direction.sign < 0:
            return super().totals(direction, nodes)
        return np.repeat((self.indptr[nodes + 1] - self.indptr[nodes])[:, None], 2, 1)

    def pieces(self, nodes: np.ndarray) -> list[np.ndarray]:
        rows, step = nodes.astype(np.int64) * len(self.listed), len(self.listed)
        ends = (self.indptr[rows + step] - self.indptr[rows]).cumsum()
        return np.split(nodes, np.flatnonzero(np.diff(ends // PIECE_ENTRIES)) + 1)

    def positive_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """`indptr` and `indices` without the negative edges. They are the stored arrays if there are none."""
        if not any(relation.num_negative for relation in self.listed):
            return self.indptr, self.indices
        sizes, parts = np.zeros((self.num_nodes, len(self.listed)), np.int64), []
        for nodes in self.node_chunks():
            blocks = [self._positive(relation, nodes) for relation in self.listed]
            sizes[nodes] = np.stack([np.diff(block.indptr) for block in blocks], 1)
            parts.append(sp.hstack(blocks, format="csr").indices % self.num_nodes)
        return np.append(0, sizes.cumsum()), np.concatenate(parts).astype(np.int32)

    def _positive(self, relation: Relation, nodes: np.ndarray) -> sp.csr_array:
        return self.rows(DirectedRelation(relation.title, "both"), nodes)

    def has_edges(self) -> np.ndarray:
        return np.diff(self.indptr[:: len(self.listed)]) > 0

    def entries(self, relation: int, nodes: np.ndarray) -> sp.csr_array:
        weights = self.weights
        if weights is None:
            weights = np.broadcast_to(np.complex64(1 + 1j), len(self.indices))
        table = SparseFeatures(self.indptr, self.indices, weights, (len(self.indptr) - 1, self.num_nodes))
        return table[nodes.astype(np.int64) * len(self.listed) + relation]


def direction_weights(entries: np.ndarray, relation: Relation, direction: DirectedRelation) -> np.ndarray:
    """The weight along `direction` of each complex entry, which is zero if it has no such edge."""
    if not relation.is_directed:
        sides = [undirected_weights(entries)]
    else:
        sides = {"out": [entries.real], "in": [entries.imag], "both": [entries.real, entries.imag]}[
            direction.side
        ]
    weights = sum(np.maximum(direction.sign * side, 0) for side in sides)
    return np.asarray(weights if relation.is_weighted else weights > 0, np.float32)


def undirected_weights(entries: np.ndarray) -> np.ndarray:
    """An edge that is listed from both ends with the same weight is one edge. Unequal ones add up."""
    return np.where(entries.real == entries.imag, entries.real, entries.real + entries.imag)


def without_cancelling(entries: np.ndarray) -> np.ndarray:
    """New entries of an undirected relation. Of two sides that would cancel, the positive one is kept."""
    return np.where(entries.real == -entries.imag, np.abs(entries.real) * np.complex64(1 + 1j), entries)
