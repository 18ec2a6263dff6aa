"""What the cells of a label table mean for each target: one class, several labels, or a number."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.tables.classes import check_classes, class_of_labels, two_labels
from pgcl_dist.tables.features.survey import ColumnSurvey, decimal_mark
from pgcl_dist.tables.id_tables import ChosenColumns, LoadedRows
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.derived import PART_SPAN
from pgcl_dist.tables.reading.table import Table, shown

ID, LABEL, MARK = range(3)
"""The columns of the loaded labels. Any others are of 0 and 1, and each is a label."""
MAX_LABELS, MAX_CELLS = 1000, 20_000_000
MAX_LAST_BLANKS = 10  # after more, a bare table of `id,label` may be a sheet that was left unfinished
JOINERS = r"\s*[|;]\s*"
SEVERAL_ADVICE = " If an id may have several labels, pass --target multi-label."
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "x"), 1.0)
FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no"), 0.0)


@dataclass(frozen=True)
class LabelOptions:
    """How label tables are read. The first six are options of the commands."""

    id_column: str | None = None
    label_column: str | None = None
    keep_label: str | Sequence[str] = ()
    decimal: str | None = None
    encoding: str = "utf-8"
    drop_unknown: bool = False
    min_classes: int = 2
    """With 0, labels that nothing can be learnt from yet are accepted, for any target."""
    listed_class: str | None = None
    """If set, a table may be a plain list of ids, which then have this class."""
    is_quiet: bool = False
    """For a table that the caller has built, whose columns mean nothing to the user."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise PGCLError(f"--decimal must be '.' or ',', not {self.decimal!r}.")

    @property
    def columns(self) -> tuple[str | None, str | None]:
        return self.id_column, self.label_column

    @property
    def kept(self) -> set[str]:
        given = [self.keep_label] if isinstance(self.keep_label, str) else self.keep_label or ()
        return {unicodedata.normalize("NFC", str(label).strip()) for label in given}


class Parsed(NamedTuple):
    known: np.ndarray
    """The loaded rows that have a label and a known id."""
    y: np.ndarray
    """For each instance that those rows name, in rising order."""
    names: list[str]
    num_labelled: int
    """The rows that have a label, whether their id is known or not."""


def parse_classes(loaded: LoadedRows, options: LabelOptions) -> Parsed:
    """A row with a blank label is not yet labelled."""
    table, kept = loaded.table, {*options.kept, options.listed_class or ""}
    is_list = np.array([chosen.columns[LABEL] is None for chosen in loaded.choices])[loaded.table_numbers]
    encoded = pc.if_else(is_list, options.listed_class, loaded.texts(LABEL)).dictionary_encode()
    cells, codes = encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()
    labels = _single_labels(loaded, cells, codes, kept)
    counts = Counter[str]()
    for label, count in zip(
        labels, np.bincount(codes[codes >= 0], minlength=len(cells)).tolist(), strict=True
    ):
        counts.update({label: count} if label else {})
    class_of = class_of_labels(table, counts, options.kept)
    classes = pa.array([*map(class_of.get, labels), None], pa.string()).take(codes % (len(cells) + 1))
    is_labelled = np.asarray(classes.is_valid())
    known = loaded.known_rows(is_labelled, options.drop_unknown)
    class_names = sorted(pc.unique(classes.take(known)).to_pylist())
    y = pc.index_in(classes.take(known), pa.array(class_names, pa.string())).to_numpy().astype(np.int64)
    y = _one_an_instance(loaded, known, y, SEVERAL_ADVICE)
    check_classes(
        table, class_names, int(loaded.ordinals[known[0]]) if len(known) else 0, options.min_classes
    )
    _warn_of_joined(table, class_names, JOINERS, SEVERAL_ADVICE)
    return Parsed(known, y, class_names, int(is_labelled.sum()))


def _single_labels(loaded: LoadedRows, cells: list[str], codes: np.ndarray, kept: set[str]) -> list[str]:
    """The label in each distinct cell, or "". A list of one is its item; `[0, 10]` may be a range's name."""
    lists = [None if cell in kept else values.list_items(cell) for cell in cells]
    are_lists, labels = None not in lists, []
    for code, (cell, items) in enumerate(zip(cells, lists, strict=True)):
        if items is None or (items and not are_lists and not re.search("['\"]", cell)):
            items = [] if cell == values.NULL else [cell]
        if len(items) > 1:
            where = loaded.where(int((codes == code).argmax()))
            raise PGCLError(f"{where}: {shown(cell)} lists {len(items)} labels.{SEVERAL_ADVICE}")
        labels.append("".join(items))
    return labels


def _one_an_instance(loaded: LoadedRows, known: np.ndarray, y: np.ndarray, advice: str = "") -> np.ndarray:
    """From a value for each of the `known` rows. Rows that name one instance must agree."""
    _, first, group = np.unique(loaded.index[ID, known], return_index=True, return_inverse=True)
    for clash in np.flatnonzero(y != y[first][group])[:1]:
        pair = known[first[group[clash]]], known[clash]
        earlier, later = ((int(loaded.ordinals[row]), loaded.columns[LABEL][row].as_py()) for row in pair)
        raise two_labels(loaded.table, loaded.columns[ID][pair[1]].as_py(), earlier, later, advice)
    return y[first]


def _warn_of_joined(table: Table, labels: Sequence[str], joiners: str, advice: str) -> None:
    """Of a label such as `a|b`, where `a` is also part of another."""
    parts = [set(re.split(joiners, name)) for name in labels]
    if sum(map(len, parts)) > len(set().union(*parts)):
        joined = next(name for name, own in zip(labels, parts, strict=True) if len(own) > 1)
        say(f"Warning: {table.name} has the label {shown(joined)}, taken for one label.{advice}")


def parse_numbers(loaded: LoadedRows, options: LabelOptions) -> Parsed:
    """A blank, or a sign such as `NA`, is not yet labelled. Each table has its own decimal mark."""
    cells, numbers = loaded.texts(LABEL), np.full(len(loaded.ordinals), np.nan)
    is_misfit = np.zeros(len(numbers), bool)
    for chosen, rows in loaded.by_table():
        mark = _decimal_mark(loaded, chosen, rows, options.decimal)
        numbers[rows], is_misfit[rows] = values.as_numbers(cells.take(rows), mark)
    is_labelled = is_misfit | ~np.isnan(numbers)
    known = loaded.known_rows(is_labelled, options.drop_unknown)
    for row in known[is_misfit[known]][:1]:
        raise PGCLError(f"{loaded.where(row)}: {shown(cells[row].as_py())} is not a number.")
    y = _one_an_instance(loaded, known, numbers[known])
    if options.min_classes and len(np.unique(y)) < 2:
        raise PGCLError(f"{loaded.table.name} needs at least two different values to learn from.")
    return Parsed(known, y[:, None], ["value"], int(is_labelled.sum()))


def _decimal_mark(loaded: LoadedRows, chosen: ChosenColumns, rows: np.ndarray, given: str | None) -> str:
    """As for a node table. The first rows of the table's other columns have a say."""
    table, label = chosen.table, chosen.columns[LABEL] or 0
    if given and table.separator:
        return given
    surveys = {column: ColumnSurvey() for column in range(len(table.columns))}
    for column, cells in enumerate(zip(*table.sample, strict=False) if table.separator else ()):
        if column != label:
            surveys[column].add(np.arange(len(cells)), pa.array(cells, pa.string()))
    surveys[label].add(loaded.ordinals[rows] % PART_SPAN, loaded.columns[LABEL].take(rows))
    return decimal_mark(table, label, surveys, given)


def parse_several(loaded: LoadedRows, options: LabelOptions) -> Parsed:
    """A table lists all the labels of its ids, by rows or in a cell; or has a 0/1 column for each label."""
    cells, is_complete = loaded.texts(LABEL).to_pylist(), np.zeros(len(loaded.ordinals), bool)
    tags = {cell: _tags(cell, options.kept) for cell in set(cells) - {None, values.NULL}}
    flags = list(_flags(loaded))
    counts = Counter(tag for cell in cells for tag in tags.get(cell, ()))
    titles = {title for _, title, _ in flags}
    class_of = class_of_labels(loaded.table, counts, {*options.kept, *titles})
    statements = list(flags)
    for row, cell in enumerate(cells):
        if cell in tags:
            statements += [(row, name, 1.0) for name in map(class_of.get, tags[cell]) if name is not None]
            is_complete[row] = not tags[cell] or any(map(class_of.get, tags[cell]))
    for chosen, rows in loaded.by_table():
        if is_complete[rows].any():
            is_complete[_rows_with_no_label(loaded, chosen, rows, cells)] = True

    is_labelled = is_complete.copy()
    is_labelled[[row for row, _, _ in flags]] = True
    known = loaded.known_rows(is_labelled, options.drop_unknown)
    found, y = _matrix(loaded, statements, known, is_complete)
    _warn_of_joined(loaded.table, found, r"\s*,\s*", " If it is several, join them with | or ; instead.")
    is_useful = ((y == 1).any(0) & (y == 0).any(0)) | (not options.min_classes)
    if useless := [shown(name) for name, useful in zip(found, is_useful, strict=True) if not useful]:
        say(f"Warning: these labels were left out, as all rows or none have them: {', '.join(useless[:8])}.")
    if options.min_classes and not is_useful.any():
        raise PGCLError(
            f"{loaded.table.name} has no label that one id has and another lacks. In a column a blank "
            f"means unknown, so write 0 where an id lacks the label."
        )
    return Parsed(
        known, y[:, is_useful], [found[i] for i in np.flatnonzero(is_useful)], int(is_labelled.sum())
    )


def _tags(cell: str, kept: set[str]) -> list[str]:
    items = [cell] if cell in kept else values.list_items(cell)
    return list(dict.fromkeys(filter(None, re.split(JOINERS, cell) if items is None else items)))


def _rows_with_no_label(
    loaded: LoadedRows, chosen: ChosenColumns, rows: np.ndarray, cells: list[str | None]
) -> np.ndarray:
    """Those of a table's blank rows that were looked at and have no label, and are not just still to do."""
    table, is_blank = chosen.table, np.array([cells[row] is None for row in rows])
    lists = [values.list_items(cells[row] or "") for row in rows[~is_blank]]
    if [] in lists or None not in lists:  # such a table writes "no label" as an empty list
        return rows[:0]
    reached = np.flatnonzero(~is_blank)[-1] + 1
    details = loaded.ids[ID].detail_names
    titles = [title.removesuffix(" (yours)") for c, title in enumerate(table.columns) if c != chosen.time]
    is_sheet = titles[: 2 + len(details)] == ["id", "label", *details]
    if chosen.columns[MARK] is not None or (is_sheet and details):  # ours, and filled in from the top
        is_blank[reached:] = False
    elif is_sheet and len(rows) - reached > MAX_LAST_BLANKS:
        raise PGCLError(
            f"{loaded.where(rows[reached])}: the blank labels from here to the end are ambiguous. If these "
            "ids have none of the labels, write [] for each. If they are not yet labelled, delete the rows."
        )
    if is_blank.any():
        say(
            f"{table.name} has {counted(is_blank.sum(), 'row')} with a blank label, "
            "read as having none of the labels. Delete any that are not yet labelled."
        )
    return rows[is_blank]


def _flags(loaded: LoadedRows) -> Iterator[tuple[int, str, float]]:
    """A row, a label, and 1 or 0."""
    for column in range(MARK + 1, len(loaded.columns)):
        name = unicodedata.normalize("NFC", loaded.table.columns[column])
        for row, text in enumerate(loaded.columns[column].to_pylist()):
            if text is None or text == values.NULL or text.lower() in values.NO_NUMBER:
                continue
            if text.lower() not in FLAGS:
                raise PGCLError(
                    f"{loaded.where(row)}: {shown(text)} under {shown(name)} is not 1, 0 or blank."
                )
            yield row, name, FLAGS[text.lower()]


def _matrix(
    loaded: LoadedRows, statements: list[tuple[int, str, float]], known: np.ndarray, is_complete: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The labels, and 1, 0 or NaN for each instance and label. A complete row lacks the others."""
    index, stated = loaded.index[ID], dict[tuple[int, str], float]()
    for row, name, value in statements:
        if index[row] != UNKNOWN and stated.setdefault((index[row], name), value) != value:
            raise PGCLError(
                f"{loaded.where(row)}: {shown(loaded.columns[ID][row].as_py())} is said both to have "
                f"{shown(name)} and not to have it. Keep one."
            )
    rows = np.unique(index[known])
    place = {name: i for i, name in enumerate(sorted({name for _, name in stated}))}
    if len(place) > MAX_LABELS or len(rows) * len(place) > MAX_CELLS:
        raise PGCLError(
            f"{loaded.table.name} has {len(place):,} different labels on {len(rows):,} ids. The limits are "
            f"{MAX_LABELS:,} labels, and {MAX_CELLS:,} for labels times ids."
        )
    y = np.full((len(rows), len(place)), np.nan, np.float32)
    y[np.isin(rows, index[is_complete])] = 0
    y[rows.searchsorted([row for row, _ in stated]), [place[name] for _, name in stated]] = list(
        stated.values()
    )
    return list(place), y


TARGETS: dict[str, Callable[[LoadedRows, LabelOptions], Parsed]] = {
    "class": parse_classes,
    "multi-label": parse_several,
    "number": parse_numbers,
}
