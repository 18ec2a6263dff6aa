"""Reads the tables that refer to a store's instances: classes, lists of ids, and pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.tables.classes import check_classes, missing_signs, two_labels
from pgcl_dist.tables.ends import find_ends
from pgcl_dist.tables.label_columns import (
    PICKED,
    SEVERAL_ADVICE,
    WHAT,
    id_and_label,
    marks_of,
    warn_of_joined,
)
from pgcl_dist.tables.listing import Listing, id_column_of, read_listing
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.sources import Source, each_source
from pgcl_dist.tables.reading.table import Table


@dataclass(frozen=True)
class LabelFile:
    """A file of labels in which some that usually mean "missing", such as `NA`, are classes."""

    path: Path
    kept_labels: Sequence[str]

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class LabelRows:
    rows: np.ndarray
    """The labelled instances, each once, in rising order."""
    y: np.ndarray
    """For each, an index into `class_names`, which are sorted. For other targets, a value under each name."""
    class_names: list[str]
    blank_rows: np.ndarray
    """Instances that are listed with no label."""
    num_dropped: int
    target: str = "class"
    marks: np.ndarray | None = None
    """How `suggest` chose each, as `label_columns.marks_of` gives it."""

    @property
    def is_picked(self) -> np.ndarray:
        """For each: whether it was chosen as doubtful or as likely, and so is unlike the rest."""
        return np.zeros(len(self.rows), bool) if self.marks is None else self.marks == PICKED

    @classmethod
    def none(cls) -> "LabelRows":
        nothing = np.zeros(0, np.int64)
        return cls(nothing, nothing, [], nothing, 0)

    def among(self, class_names: Sequence[str]) -> "LabelRows":
        """With these classes too, though no row may have them."""
        every = sorted({*self.class_names, *class_names})
        places = np.array([every.index(name) for name in self.class_names], np.int64)
        return replace(self, y=places[self.y], class_names=every)


@dataclass(frozen=True)
class IdRows:
    rows: np.ndarray
    """From `read_ids`, `[n]` distinct instances; from `read_pairs`, `[2, n]`. Both in the table's order."""
    num_dropped: int


def read_labels(
    source: Source,
    ids: InstanceIds,
    *,
    more: Sequence[Source] = (),
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    min_classes: int = 2,
    listed_class: str | None = None,
) -> LabelRows:
    """A row with a blank label is not yet labelled. `more` are further tables, read as one with `source`.

    With `listed_class`, a table may be a plain list of ids, which then have that class.
    """

    def choose(table: Table) -> list[int | None]:
        if listed_class is not None and len(table.used_columns) == 1:
            return [table.used_columns[0], None, None]
        return id_and_label(table, ids, id_column, label_column)

    sources, named = [source, *more], (id_column, label_column)
    listing = read_listing(sources, WHAT, ids, encoding, named, choose, True, 2 - (listed_class is not None))
    table, index = listing.table, listing.find(ids, 0)
    labels = pc.if_else(listing.lacks(1), listed_class or "", listing.unescaped(1).fill_null(values.NULL))
    labels = pc.utf8_normalize(labels, "NFC")
    counts = {found["values"]: found["counts"] for found in pc.value_counts(labels).to_pylist()}
    kept = [label for each in sources if isinstance(each, LabelFile) for label in each.kept_labels]
    no_label = pa.array([values.NULL, *missing_signs(table, counts, kept)])
    (labelled,) = np.nonzero(~pc.is_in(labels, no_label).to_numpy())
    known = listing.known_rows([ids], index[None], labelled, drop_unknown)
    labels, ordinals = labels.take(known), listing.ordinals[known].tolist()
    class_names = sorted(pc.unique(labels).to_pylist())
    y = pc.index_in(labels, pa.array(class_names, pa.string())).to_numpy().astype(np.int64)

    rows, first, group = np.unique(index[known], return_index=True, return_inverse=True)
    for clash in np.flatnonzero(y != y[first][group])[:1]:
        earlier, later = ((ordinals[row], class_names[y[row]]) for row in (first[group[clash]], clash))
        raise two_labels(table, ids.take(rows[group[[clash]]])[0].as_py(), earlier, later, SEVERAL_ADVICE)
    check_classes(table, class_names, min(ordinals, default=0), min_classes)
    warn_of_joined(table, class_names)
    blank_rows = np.setdiff1d(index[index != UNKNOWN], rows)
    marks = marks_of(listing, known, group)
    return LabelRows(rows, y[first], class_names, blank_rows, len(labelled) - len(known), marks=marks)


def read_ids(
    source: Source,
    ids: InstanceIds,
    *,
    id_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    """`source` may be a list of `Path`s or DataFrames, read as one. A list of strings is a list of ids."""
    sources = [
        each.to_numpy() if hasattr(each, "iloc") and each.ndim == 1 else each for each in each_source(source)
    ]
    listing = read_listing(
        sources, "the id list", ids, encoding, (id_column,), lambda t: [id_column_of(t, id_column, ids)]
    )
    (index,), num_dropped = _known_ids(listing, [ids], drop_unknown)
    return IdRows(index[np.sort(np.unique(index, return_index=True)[1])], num_dropped)


def read_pairs(
    source: Source,
    ids: InstanceIds,
    *,
    target_type: str = "",
    source_column: str | None = None,
    target_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    """`source` may be a list of `Path`s or DataFrames, read as one. `ids` are of the sources' type."""
    named, types = (source_column, target_column), (ids.type_name, target_type)
    listing = read_listing(
        each_source(source), "the pair table", ids, encoding, named, lambda t: find_ends(t, *named, (), types)
    )
    return IdRows(*_known_ids(listing, [ids, ids.of_type(target_type)], drop_unknown))


def _known_ids(listing: Listing, ids: list[InstanceIds], drop_unknown: bool) -> tuple[np.ndarray, int]:
    index = np.stack([listing.find(own, column) for column, own in enumerate(ids)])
    known = listing.known_rows(ids, index, np.arange(index.shape[1]), drop_unknown)
    return index[:, known], index.shape[1] - len(known)
