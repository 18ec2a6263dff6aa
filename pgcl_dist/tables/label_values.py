"""Reads label tables for the targets other than one class: several labels an id, and a number."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.tables.classes import missing_signs, two_labels
from pgcl_dist.tables.label_columns import (
    FLAGS,
    JOINERS,
    WHAT,
    drawn_column,
    flag_columns,
    id_and_label,
    marks_of,
    warn_of_joined,
)
from pgcl_dist.tables.listing import Listing, id_column_of, read_listing
from pgcl_dist.tables.lists import LabelFile, LabelRows, read_labels
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table, shown

MAX_LABELS, MAX_CELLS = 1000, 20_000_000
FIRST_FLAG = 3  # after the id, the label and the marks of `suggest`

Cell = tuple[int, str, float]
"""A row of a listing, a label, and 1 or 0."""


def read_several_labels(
    source: Source,
    ids: InstanceIds,
    *,
    more: Sequence[Source] = (),
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    min_classes: int = 1,
) -> LabelRows:
    """A table lists all the labels of its ids, by rows or joined in a cell; or has a 0/1 column for each."""

    def choose(table: Table) -> list[int | None]:
        key = id_column_of(table, id_column, ids)
        flags = [] if label_column else flag_columns(table, key)
        others = [column for column in table.used_columns if column not in (key, *flags)]
        titles = {names.plain(table.columns[column]) for column in others}
        has_list = "label" in map(names.plain, table.columns) or titles & {*names.LABEL, "tag", "tags"}
        if len(flags) > bool(others) and not has_list:
            if others:
                say(f"The labels of {table.name} are its columns {table.listing(flags)}.")
            return [key, None, drawn_column(table), *flags]
        return id_and_label(table, ids, id_column, label_column, ("tag", "tags"))

    stated: dict[tuple[int, str], float] = {}
    complete, listed, marked, num_dropped = set[int](), set[int](), dict[int, int](), 0
    for each in (source, *more):
        listing = read_listing([each], WHAT, ids, encoding, (id_column, label_column), choose, True)
        index, is_wide = listing.find(ids, 0), len(listing.columns) > FIRST_FLAG
        cells = list(_flags(listing) if is_wide else _listed(listing, each))
        labelled = np.unique(np.array([row for row, _, _ in cells], np.int64))
        known = listing.known_rows([ids], index[None], labelled, drop_unknown)
        for row, name, value in cells:
            if index[row] != UNKNOWN and stated.setdefault((index[row], name), value) != value:
                raise PGCLError(
                    f"{listing.where(row)}: {shown(listing.columns[0][row].as_py())} is said both to have "
                    f"{shown(name)} and not to have it. Keep one."
                )
        complete.update(() if is_wide else index[known])
        marked |= zip(index[known], marks_of(listing, known, np.arange(len(known))), strict=True)
        listed.update(index[index != UNKNOWN])
        num_dropped += len(labelled) - len(known)

    rows, found, y = _matrix(stated, complete, listing.table.name)
    warn_of_joined(listing.table, found, r"\s*,\s*", " If it is several, join them with | or ; instead.")
    is_useful = ((y == 1).any(0) & (y == 0).any(0)) | (not min_classes)
    if useless := [shown(name) for name, useful in zip(found, is_useful, strict=True) if not useful]:
        say(f"Warning: no row has, or no row lacks, {', '.join(useless[:8])}. Such labels are left out.")
    if min_classes and not is_useful.any():
        raise PGCLError(
            f"{listing.table.name} has no label that one id has and another lacks. In a column a blank "
            f"means unknown, so write 0 where an id lacks the label."
        )
    blank, kept = np.setdiff1d(list(listed), rows), [found[i] for i in np.flatnonzero(is_useful)]
    marks = np.array([marked[row] for row in rows], np.int8)
    return LabelRows(rows, y[:, is_useful], kept, blank, num_dropped, "multi-label", marks)


def read_numbers(
    source: Source,
    ids: InstanceIds,
    *,
    more: Sequence[Source] = (),
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    min_classes: int = 1,
) -> LabelRows:
    """A blank, or a sign such as `NA`, is not yet labelled."""

    def choose(table: Table) -> list[int | None]:
        return id_and_label(table, ids, id_column, label_column, ("value",))

    listing = read_listing([source, *more], WHAT, ids, encoding, (id_column, label_column), choose, True)
    index, numbers = listing.find(ids, 0), _numbers(listing)
    (labelled,) = np.nonzero(~np.isnan(numbers))
    known = listing.known_rows([ids], index[None], labelled, drop_unknown)
    rows, first, group = np.unique(index[known], return_index=True, return_inverse=True)
    y = numbers[known[first]]
    for clash in np.flatnonzero(numbers[known] != y[group])[:1]:
        pair = known[first[group[clash]]], known[clash]
        earlier, later = ((int(listing.ordinals[row]), listing.columns[1][row].as_py()) for row in pair)
        raise two_labels(listing.table, listing.columns[0][pair[1]].as_py(), earlier, later)
    if min_classes and len(np.unique(y)) < 2:
        raise PGCLError(f"{listing.table.name} needs at least two different values to learn from.")
    blank, marks = np.setdiff1d(index[index != UNKNOWN], rows), marks_of(listing, known, group)
    return LabelRows(rows, y[:, None], ["value"], blank, len(labelled) - len(known), "number", marks)


READERS: dict[str, Callable[..., LabelRows]] = {
    "class": read_labels,
    "multi-label": read_several_labels,
    "number": read_numbers,
}


def _listed(listing: Listing, source: Any) -> Iterator[Cell]:
    texts = [unicodedata.normalize("NFC", text or "") for text in listing.unescaped(1).to_pylist()]
    counts = dict(zip(*(each.tolist() for each in np.unique(texts, return_counts=True)), strict=True))
    kept = source.kept_labels if isinstance(source, LabelFile) else ()
    blank = {values.NULL, *missing_signs(listing.table, counts, kept)}
    for row, text in enumerate(texts):
        if text not in blank:
            yield from ((row, name, 1.0) for name in re.split(JOINERS, text) if name)


def _flags(listing: Listing) -> Iterator[Cell]:
    for column in range(FIRST_FLAG, len(listing.columns)):
        name = unicodedata.normalize("NFC", listing.table.columns[column])
        for row, text in enumerate(listing.columns[column].to_pylist()):
            if text is None or text == values.NULL or text.lower() in values.NO_NUMBER:
                continue
            if text.lower() not in FLAGS:
                raise PGCLError(
                    f"{listing.where(row)}: {shown(text)} under {shown(name)} is not 1, 0 or blank."
                )
            yield row, name, FLAGS[text.lower()]


def _matrix(
    stated: dict[tuple[int, str], float], complete: set[int], table_name: str
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Instances, labels, and 1, 0 or NaN for each pair. A `complete` instance lacks what is not stated."""
    rows, row_of = np.unique(np.array([row for row, _ in stated], np.int64), return_inverse=True)
    place = {name: i for i, name in enumerate(sorted({name for _, name in stated}))}
    if len(place) > MAX_LABELS or len(rows) * len(place) > MAX_CELLS:
        raise PGCLError(
            f"{table_name} has {len(place):,} different labels on {len(rows):,} ids. The limits are "
            f"{MAX_LABELS:,} labels, and {MAX_CELLS:,} for their product."
        )
    y = np.full((len(rows), len(place)), np.nan, np.float32)
    y[np.isin(rows, list(complete))] = 0
    y[row_of, [place[name] for _, name in stated]] = list(stated.values())
    return rows, list(place), y


def _numbers(listing: Listing) -> np.ndarray:
    """Each table has its own decimal mark. Where both fit, a semicolon between cells speaks for the comma."""
    cells, numbers = pa.concat_arrays([pa.array([], pa.string()), *listing.unescaped(1).chunks]), []
    for number, part in enumerate(listing.table.parts):
        (own,) = np.nonzero(listing.table_numbers == number)
        readings = [
            values.as_numbers(cells.take(own), mark) for mark in (",." if part.separator == ";" else ".,")
        ]
        read, is_bad = min(readings, key=lambda reading: reading[1].sum())
        for row in own[is_bad][:1]:
            raise PGCLError(f"{listing.where(row)}: {shown(cells[row].as_py())} is not a number.")
        numbers.append(read)
    return np.concatenate(numbers)
