"""Columns of short values that repeat."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.features.block import Cells, ColumnBlock, Fitted, Fitter, Matrix, count_matrix, look_up
from pgcl_dist.tables.features.survey import TextSurvey
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.values import as_categories

MAX_CATEGORIES = 1000
FEW_VALUES = 50


class CategoryFitter(Fitter):
    @cached_property
    def _seen(self) -> dict[str, set[str]]:
        return {title: set() for title in self.titles}

    def add(self, cells: Cells) -> None:
        for title, seen in self._seen.items():
            found = as_categories(cells.columns[title])
            for name in pc.unique(found).drop_null().to_pylist():
                seen.add(name)
                if len(seen) > MAX_CATEGORIES:
                    raise PGCLError(
                        f"{cells.where(found.index(name).as_py())}: with {shown(name)}, {shown(title)} has "
                        f"more than {MAX_CATEGORIES:,} categories, the limit. "
                        "Name the column with --text or --ignore."
                    )

    def finish(self, share: float) -> Iterator[Fitted]:
        for title, seen in self._seen.items():
            yield Categories(column=title, names=sorted(seen), scale=share**0.5), 1


class Categories(ColumnBlock):
    """One-hot. A missing or unseen value is all zeros."""

    role, option, fitter, shares_length = "category", "categories", CategoryFitter, True

    kind: Literal["categories"] = "categories"
    column: str
    names: list[str]
    scale: float

    @staticmethod
    def suits(title: str, survey: TextSurvey) -> bool:
        return 2 * survey.distinct <= survey.filled or survey.distinct < min(survey.filled, FEW_VALUES)

    @property
    def titles(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return len(self.names)

    def describe(self) -> list[str]:
        return [f", {self.width:,} values"]

    def transform(self, cells: Cells, counts: Counter[str]) -> Matrix:
        found = as_categories(cells.columns[self.column])
        columns = look_up(found, self.names)
        counts["missing_values"] += found.null_count
        counts["unseen_categories"] += int((columns < 0).sum()) - found.null_count
        return count_matrix(np.arange(len(cells)), columns, (len(cells), self.width)) * self.scale
