"""The way back from a store's features to the user's columns, categories and words, and to their units."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.node_types import stored_as
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.tables.features.block import Block
from pgcl_dist.tables.features.columns import Categories, Numbers, Tags, Text
from pgcl_dist.tables.features.files import FeatureIds, FeatureValues
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.tables.schema import load_schema
from pgcl_dist.views.named import Category, Column, Date, Share, Word

ROUNDING = 1e-6  # the relative error of a number that was stored as float32


@dataclass(frozen=True)
class Clipped(Column):
    """A number that the import clipped, so that a value at `low` or `high` stands for one beyond it."""

    low: float
    high: float

    def spell(self, value: float) -> str:
        margin = 10 * ROUNDING * abs(value)
        beyond = " or less" * (value <= self.low + margin) + " or more" * (value >= self.high - margin)
        return super().spell(value) + beyond


class FeatureNames:
    """A `Column` for each of a store's features, or None for one that is made up, or hashed from words."""

    def __init__(self, store: GraphStore) -> None:
        width, self._types = store.num_features, store.types
        self.columns: list[Column | None] = [None] * width
        self._type_of = np.repeat(np.arange(len(store.types)), [kind.width for kind in store.types])
        self._shift, self._scale, self._is_log = np.zeros(width), np.ones(width), np.zeros(width, bool)
        is_imported = (store.path / PREPARATION).is_dir()
        prepared = load_preparation(store.path).by_type if is_imported else {}
        for kind in (kind for kind in store.types if not kind.is_structural):
            self.columns[kind.columns] = _numbered(kind.width)
            start, blocks = kind.start, prepared[kind.name].blocks if kind.name in prepared else []
            kinds = load_schema(store.path).of_type(kind.name).columns if blocks else {}
            dates = {title for title, own in kinds.items() if own.startswith("date")}
            for block in blocks:
                self._add(block, slice(start, start + block.width), dates)
                start += block.width
        self._is_flag = np.array([isinstance(column, Category | Word) for column in self.columns])

    def values(self, x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """`x`, which has the store's columns `chosen`, in the user's units. An empty cell is NaN."""
        shift, is_log = self._shift[chosen], self._is_log[chosen]
        values = x / self._scale[chosen] + shift
        values[np.abs(values) < ROUNDING * np.abs(shift)] = 0
        values[:, is_log] = _signed_exp(values[:, is_log])
        values[(x == 0) & (shift != 0)] = np.nan
        return np.where(self._is_flag[chosen], x != 0, values)

    def means(self, store: GraphStore, members: sp.csr_array, chosen: np.ndarray) -> np.ndarray:
        """The mean `values` of the nodes in each row of `members`, over those nodes that have one."""
        nodes, places = np.unique(members.indices, return_inverse=True)
        members = sp.csr_array((members.data, places, members.indptr), (members.shape[0], len(nodes)))
        values = self.values(stored_as(False, store.x[nodes][:, chosen]), chosen)
        is_known = ~np.isnan(values)
        if store.node_types is not None:
            is_known &= store.node_types[nodes][:, None] == self._type_of[chosen]
        with np.errstate(invalid="ignore"):
            return members @ np.where(is_known, values, 0) / (members @ is_known.astype(float))

    def columns_of_means(self, chosen: np.ndarray, members: str) -> list[Column | None]:
        """The names of `means`. `members` is the word for the nodes that they are taken over."""
        groups = (f"{self._types[kind].name} {members}".lstrip() for kind in self._type_of[chosen])
        return [_mean_of(self.columns[place], group) for place, group in zip(chosen, groups, strict=True)]

    def _add(self, block: Block, place: slice, dates: set[str]) -> None:
        self._scale[place] = getattr(block, "scale", 1.0)
        match block:
            case Numbers():
                self._shift[place], self._is_log[place] = block.shift, block.is_log
                self.columns[place] = [_number(block, column, dates) for column in range(block.width)]
            case Tags():
                self.columns[place] = [Word(block.column, name) for name in block.names]
            case Categories():
                self.columns[place] = [Category(block.column, name) for name in block.names]
            case Text(words=None):
                self.columns[place] = [None] * block.width
            case Text(words=list(words)):
                self.columns[place] = [Word(block.column, word) for word in words]
            case FeatureIds():
                self.columns[place] = [Word("feature list", name) for name in block.names]
            case FeatureValues():
                self.columns[place] = [Column(name) for name in block.names]
            case _:
                self.columns[place] = _numbered(block.width)


def feature_names(store: GraphStore) -> FeatureNames:
    """A part of a graph has the names of the whole."""
    return _feature_names(store.whole)


_feature_names = lru_cache(maxsize=1)(FeatureNames)


def _numbered(width: int) -> list[Column]:
    return [Column(f"feature {place}") for place in range(width)]


def _number(block: Numbers, place: int, dates: set[str]) -> Column:
    title = block.columns[place]
    if title in dates:
        return Date(title)
    if place not in block.bounds:
        return Column(title)
    bounds = np.array(block.bounds[place])
    return Clipped(title, *(_signed_exp(bounds) if block.is_log[place] else bounds).tolist())


def _signed_exp(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.sign(x) * np.expm1(np.abs(x))


def _mean_of(column: Column | None, group: str) -> Column | None:
    match column:
        case Category():
            return Share(f"share of {group} with {column.name} {column.category}")
        case Word():
            return Share(f'share of {group} whose {column.name} has "{column.word}"')
        case Column():
            return (Date if isinstance(column, Date) else Column)(f"mean {column.name} of {group}")
    return None
