"""Columns that a person can read: each has a name, a value for every instance, and a usual value.

A view whose columns have names subclasses `Named`. It may be one that the trees read, or one of the bank. Its
columns then appear in reasons, and compete for the best single column beside an estimate.
"""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from pgcl_dist.ops.rows import Rows, read
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import BuiltView, RowFunction, View, unchanged

V = TypeVar("V", bound=View)


@dataclass(frozen=True)
class Column:
    """A number. Subclasses are the other kinds of column."""

    name: str
    """In the user's terms, such as `price` or `mean rating of edges in`."""

    @property
    def key(self) -> Hashable:
        """Columns with the same key are one reason, also across views."""
        return self.name

    @property
    def title(self) -> str:
        return self.name

    def usual(self, values: np.ndarray) -> float:
        """The usual one among `[n]` values of a sample of the instances."""
        return float(np.quantile(values, 0.5, method="lower"))

    def spell(self, value: float) -> str:
        return f"{float(f'{value:.6g}'):,.0f}" if abs(value) >= 9999.5 else f"{value + 0:.4g}"

    def reason(self, value: float, usual: float) -> str | None:
        """None if this value is nothing to mention. NaN stands for no value."""
        own, others = ("none" if math.isnan(each) else self.spell(each) for each in (value, usual))
        return None if own == others else f"{self.name} = {own} (usually {others})"


@dataclass(frozen=True)
class Share(Column):
    """From 0 to 1, and shown in percent."""

    def spell(self, value: float) -> str:
        return f"{value:.0%}"


@dataclass(frozen=True)
class Date(Column):
    """In days since 1970."""

    def spell(self, value: float) -> str:
        return str(np.datetime64(round(value), "D"))


@dataclass(frozen=True)
class Category(Column):
    """1 where the user's column `name` has the value `category`, and else 0."""

    category: str

    def usual(self, values: np.ndarray) -> float:
        return float(values.mean())

    def reason(self, value: float, usual: float) -> str | None:
        return f"{self.name} = {self.category} ({_of_all(usual)})" if value else None


@dataclass(frozen=True)
class Word(Column):
    """1 where the text or the list in the user's column `name` has `word`, and else 0."""

    word: str

    @property
    def key(self) -> Hashable:
        return self.name, self.word

    @property
    def title(self) -> str:
        return f'{self.name} has "{self.word}"'

    def usual(self, values: np.ndarray) -> float:
        return float(values.mean())

    def reason(self, value: float, usual: float) -> str | None:
        return f"{self.title} ({_of_all(usual)})" if value else None


def _of_all(share: float) -> str:
    return f"{share:.0%} of all" if share >= 0.01 else "under 1% of all"


class Unscaled(View):
    """A view that is not normalised, as those are that the trees read."""

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


class Named(View):
    """A view whose columns have names. They are the columns of `describe`, before any normalising."""

    @abstractmethod
    def columns(self) -> Sequence[Column | None]:
        """In order. A column that has None, or lies past the end of the list, is never named."""

    def values(self, ids: np.ndarray, described: np.ndarray) -> np.ndarray:
        """`[n, columns]` in the user's units, and NaN where there is none.

        `described` has the rows of `describe` for the instances `ids`. Override this if they are scaled.
        """
        return described


def as_built(bank: Bank, view: type[V], built_as: type[View] | None = None) -> tuple[BuiltView, V]:
    """A view's rows on the bank's graph, and an instance of it that has their statistics and fits none."""
    source, built_as = bank.source, built_as or view
    built = source.view(bank.settings, built_as)
    sources = {each: source.view(bank.settings, each) for each in built_as.sources}
    return built, view(replace(source.inputs(bank.settings, sources), saved=built.statistics))


class NamedColumns:
    """A `Named` view of a bank's graph, with the statistics that it was built with."""

    def __init__(self, bank: Bank, view: type[Named], built_as: type[View] | None = None) -> None:
        """`built_as` is the view that the bank holds, if `view` is a subclass that only adds the names."""
        self.built, self.view = as_built(bank, view, built_as)
        self.columns = list(self.view.columns())

    @cached_property
    def described(self) -> Rows:
        """The rows before normalising. Those that the trees read are built already."""
        return self.built.rows if isinstance(self.view, Unscaled) else self.view.describe()

    def values(self, ids: np.ndarray) -> np.ndarray:
        """`[n, columns]` in the user's units."""
        return self.view.values(ids, read(self.described, ids).numpy())
