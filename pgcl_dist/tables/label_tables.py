"""Reads the tables that refer to a store's instances: classes, lists of ids, and pairs."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.tables.classes import check_classes, missing_signs, two_labels
from pgcl_dist.tables.id_tables import Listing, id_column_of, read_listing
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table, shown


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


WHAT = "the label table"
# The column in which `suggest` marks rows that are a random sample, or on purpose unlike the rest.
DRAWN, AT_RANDOM, IN_DOUBT, AS_LIKELY = "drawn", "at random", "in doubt", "as likely"
UNMARKED, RANDOM, PICKED = range(3)
JOINERS = r"\s*[|;]\s*"
SEVERAL_ADVICE = " If an id may have several labels, pass --target multi-label."
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "x"), 1.0) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no"), 0.0
)


def id_and_label(
    table: Table, ids: InstanceIds, id_column: str | None, label_column: str | None, usual: Sequence[str] = ()
) -> list[int | None]:
    """The columns of the id, the label and, if there is one, the marks of `suggest`."""
    label = None if label_column is None else table.named(label_column, "--label-column")
    key = id_column_of(table, id_column, ids, label)
    return [key, _label_column(table, key, usual) if label is None else label, drawn_column(table)]


def drawn_column(table: Table) -> int | None:
    """In a ranked list that was filled in, the rank marks a row as picked."""
    return 2 if table.columns[:3] == ["id", "score", "rank"] else table.titled(DRAWN)


def marks_of(listing: Listing, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`UNMARKED`, `RANDOM` or `PICKED` for each instance. `group` says which one each of `rows` lists."""
    texts, marks = listing.columns[2].take(rows).fill_null(""), np.zeros(group.max(initial=-1) + 1, np.int8)
    is_picked = pc.match_substring_regex(texts, rf"^({IN_DOUBT}|{AS_LIKELY}|\d+)$").to_numpy()
    np.maximum.at(marks, group, RANDOM * pc.equal(texts, AT_RANDOM).to_numpy() + PICKED * is_picked)
    return marks


def flag_columns(table: Table, key: int) -> list[int]:
    """Those whose first cells are mostly 0 or 1. The rest of such a column is then a mistake to name."""

    def is_of_flags(column: int) -> bool:
        cells = [row[column].lower() for row in table.sample if row[column]]
        return 2 * sum(cell in FLAGS for cell in cells) >= len(cells)

    named = (c for c in table.used_columns if c != key and table.columns[c] and c not in table.added_columns)
    return list(filter(is_of_flags, named)) if table.has_header else []


def warn_of_joined(
    table: Table, labels: Sequence[str], joiners: str = JOINERS, advice: str = SEVERAL_ADVICE
) -> None:
    """Of a label such as `a|b`, where `a` is also part of another."""
    parts = [set(re.split(joiners, name)) for name in labels]
    if sum(map(len, parts)) > len(set().union(*parts)):
        joined = next(name for name, own in zip(labels, parts, strict=True) if len(own) > 1)
        say(f"Warning: {table.name} has the label {shown(joined)}, taken for one.{advice}")


def _label_column(table: Table, key: int, preferred: Sequence[str]) -> int:
    remedy = "Name it with --label-column."
    for usual in ({"label"}, names.LABEL, preferred):
        if (column := table.usual(usual, "label", remedy, [key])) is not None:
            return column
    others = [column for column in table.used_columns if column != key]
    others = others or [column for column in range(len(table.columns)) if column != key]
    if not others:
        raise PGCLError(f"{table.name} has one column; a label table needs an id and a label.")
    if len(others) > 1:
        if len(flag_columns(table, key)) > 1:
            remedy += " If each column of 0 and 1 is a label, pass --target multi-label."
        raise PGCLError(
            f"{table.where(0)}: the columns are ambiguous; any of {table.listing(others)} "
            f"could be the label. {remedy}"
        )
    return others[0]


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
