"""Label tables: which columns hold what, and the labels of each instance, for any target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import Moments
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.tables.classes import spelling_key
from pgcl_dist.tables.id_columns import StoredIds, find_rows, type_of_ids
from pgcl_dist.tables.id_tables import (
    ChosenColumns,
    LoadedRows,
    choose_id,
    ids_from,
    open_tables,
    say_columns,
)
from pgcl_dist.tables.label_cells import FLAGS, MARK, TARGETS, LabelOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.timed_rows import TIME, Placement, time_column

WHAT = "the label table"
# The column in which `suggest` marks rows that are a random sample, or on purpose unlike the rest.
DRAWN, AT_RANDOM, IN_DOUBT, AS_LIKELY = "drawn", "at random", "in doubt", "as likely"
UNMARKED, RANDOM, PICKED = range(3)
_LABEL_TITLES = {"class": (), "multi-label": ("tag", "tags"), "number": ("value",)}


@dataclass(frozen=True)
class LabelRows:
    rows: np.ndarray
    """The labelled instances, each once, in rising order."""
    y: np.ndarray
    """For each, an index into `class_names`, which are sorted. For other targets, a value under each name."""
    class_names: list[str]
    blank_rows: np.ndarray
    """Instances that are listed, and not yet labelled."""
    num_dropped: int
    target: str = "class"
    marks: np.ndarray | None = None
    """How `suggest` chose each: `UNMARKED`, `RANDOM` or `PICKED`."""

    @property
    def is_picked(self) -> np.ndarray:
        """For each: whether it was chosen as doubtful or as likely, and so is unlike the rest."""
        return np.zeros(len(self.rows), bool) if self.marks is None else self.marks == PICKED

    @classmethod
    def none(cls) -> "LabelRows":
        nothing = np.zeros(0, np.int64)
        return cls(nothing, nothing, [], nothing, 0)

    def where(self, is_kept: np.ndarray) -> "LabelRows":
        """Only the labels that the `[n]` mask keeps."""
        marks = None if self.marks is None else self.marks[is_kept]
        return replace(self, rows=self.rows[is_kept], y=self.y[is_kept], marks=marks)

    def among(self, class_names: Sequence[str]) -> "LabelRows":
        """With these classes too, though no row may have them. Their spelling replaces the labels' own."""
        spellings = {self.class_named(name): name for name in class_names if name not in self.class_names}
        own = [name if name in class_names else spellings.get(name, name) for name in self.class_names]
        every = sorted({*own, *class_names})
        places = np.array([every.index(name) for name in own], np.int64)
        return replace(self, y=places[self.y], class_names=every)

    def class_named(self, name: str) -> str:
        """As the labels spell it: `True` for `true`. A name that is no class comes back as it is."""
        alike = (own for own in self.class_names if spelling_key(own) == spelling_key(name))
        return name if name in self.class_names else next(alike, name)


def read_labels(
    source: Source,
    ids: InstanceIds,
    *,
    target: str = "class",
    more: Sequence[Source] = (),
    placement: Placement | None = None,
    **given: Any,
) -> LabelRows:
    """Read a label table, and `more` as one with it, against the store's `ids`.

    Args:
        target: One of `TARGETS`.
        given: The fields of `LabelOptions`.
    """
    sources, stored, options = [source, *more], StoredIds(ids), LabelOptions(**given)
    options = replace(options, keep_label=[*options.kept, *stored.schema.keep_label])
    min_columns = 2 if options.listed_class is None else 1
    with open_tables(sources, WHAT, stored, options.encoding, options.columns, min_columns) as tables:
        choices = [_choose_columns(table, stored, target, options) for table in tables]
        for own, chosen in zip(sources, choices, strict=True):
            if not options.is_quiet:
                _say_columns(own, chosen, ids)
        loaded = _load(choices, ids)
        if options.min_classes and not len(loaded.ordinals):
            loaded.table.check_has_rows()
        loaded.place(placement)
        known, y, class_names, num_labelled = TARGETS[target](loaded, options)
    (index,) = loaded.index
    rows, group = np.unique(index[known], return_inverse=True)
    blank_rows = np.setdiff1d(index[index != UNKNOWN], rows)
    marks = _marks(loaded.columns[MARK].take(known), group)
    return LabelRows(rows, y, class_names, blank_rows, num_labelled - len(known), target, marks)


def labelled_moments(sources: Sequence[Source], ids: InstanceIds, **given: Any) -> Moments:
    """The known nodes of label tables, with their times. It says nothing, as `read_labels` follows."""
    stored, options, choices = StoredIds(ids), LabelOptions(**given), []
    with open_tables(sources, WHAT, stored, options.encoding, options.columns, 1) as tables:
        for table in tables:
            label, time = _named_label(table, options, ()), _time_column(table, stored, options)
            key = choose_id(
                table,
                stored,
                options.id_column,
                [label, time, table.titled(DRAWN), *_ranking(table)],
                label is None,
                True,
            )[0]
            choices.append(ChosenColumns(table, [key], time=time))
        return LoadedRows(choices, ["id"], [ids], is_quiet=True).moments


def labelled_type(sources: Sequence[Source], ids: InstanceIds, **given: Any) -> str:
    """The type that label tables are about, by their own word, their headers or their ids. Or empty.

    `given` are the fields of `LabelOptions`. Tables that fit several types, or disagree, are refused.
    """
    stored, options, found = StoredIds(ids.of_type("")), LabelOptions(**given), {}
    with open_tables(sources, WHAT, stored, options.encoding, options.columns, 1) as tables:
        for table in tables:
            if stated := stored.stated_type(table):
                found[stated] = table.name
                continue
            key = _column_of_any_type(table, stored, options)
            sql = f"SELECT DISTINCT {table.text(key)} FROM {table.rows}"
            cells = pa.chunked_array([batch[0] for batch in table.batches(sql)], pa.string())
            found[type_of_ids(table, key, cells, stored)] = table.name
    found.pop("", None)
    if len(found) > 1:
        about = " and ".join(f"{name} is about '{kind}'" for kind, name in found.items())
        raise PGCLError(f"The labels must be of one type, but {about}. Give those of one.")
    return next(iter(found), "")


def _column_of_any_type(table: Table, stored: StoredIds, options: LabelOptions) -> int:
    label = _named_label(table, options, ())
    named = [c for c, title in enumerate(table.columns) if c != label and stored.types_named_by(title)]
    if options.id_column is None and named and table.titled("id") is None:
        if len(named) > 1 and label is not None:
            raise PGCLError(
                f"{table.where(0)}: the columns are ambiguous; any of {table.listing(named)} could hold the "
                "ids. Name their type with --type."
            )
        return named[0]
    taken = [label, _time_column(table, stored, options)]
    return choose_id(table, stored, options.id_column, taken, label is None, may_be_list=True)[0]


def _time_column(table: Table, stored: StoredIds, options: LabelOptions) -> int | None:
    named = [table.titled(str(name)) for name in options.columns if name is not None]
    return time_column(table, stored, named) if len(table.columns) > 1 else None


def _ranking(table: Table) -> list[int]:
    """The columns of the score and the rank, if the table is a ranked list that was filled in."""
    start = 1 + (table.columns[1:2] == [TIME])
    return (
        [start, start + 1]
        if table.columns[:1] + table.columns[start : start + 2] == ["id", "score", "rank"]
        else []
    )


def _choose_columns(table: Table, stored: StoredIds, target: str, options: LabelOptions) -> ChosenColumns:
    """The id, the label, the marks of `suggest`, and any columns of 0 and 1 that are each a label."""
    ranking, time = _ranking(table), _time_column(table, stored, options)
    mark = ranking[1] if ranking else table.titled(DRAWN)  # a rank marks a row as picked
    label = _named_label(table, options, _LABEL_TITLES[target])
    may_be_list = options.listed_class is not None
    taken = [label, mark, time, *ranking]
    key, others, hint = choose_id(table, stored, options.id_column, taken, label is None, may_be_list)
    if may_be_list and label is None and _is_numbered_list(table, key, others, stored, options):
        others = []
    flags = _flag_columns(table, others) if label is None else []
    if target == "multi-label" and len(flags) > (len(others) > len(flags)):
        return ChosenColumns(table, [key, None, mark, *flags], hint, time)
    if label is None and len(others) > 1:
        advice = " If each column of 0 and 1 is a label, pass --target multi-label." * (len(flags) > 1)
        raise PGCLError(
            f"{table.where(0)}: the columns are ambiguous; any of {table.listing(others)} "
            f"could be the label. Name it with --label-column.{advice}"
        )
    if label is None and not others and not (may_be_list and mark is None):
        # Without a header, a column whose first labels are blank is not among the used ones.
        others = [
            c for c in range(len(table.columns)) if c not in (*table.used_columns, *table.added_columns)
        ]
        if not others:
            raise PGCLError(f"{table.name} has no column of labels; a label table needs an id and a label.")
    return ChosenColumns(table, [key, next(iter(others), None) if label is None else label, mark], hint, time)


def _is_numbered_list(
    table: Table, key: int, others: list[int], stored: StoredIds, options: LabelOptions
) -> bool:
    """Whether a file without a header has row numbers and then ids, as pandas saves a Series.

    If the ids are numbers too, it could as well be ids and then labels, so it is refused.
    """
    if table.has_header or not table.separator or sorted([key, *others]) != [0, 1]:
        return False
    first, second = ([row[column] for row in table.sample] for column in (0, 1))
    if not all(map(str.isdecimal, first)) or min(len(set(first)), len(set(second))) < len(first):
        return False
    if key == 1:
        return len(first) > 2
    are_classes = set(second) <= set(map(str, range(len(second) + 1)))
    num_ids = (find_rows(stored.ids, pa.array(second, pa.string()), True) != UNKNOWN).sum()
    if options.id_column is None and not are_classes and 2 * num_ids > len(second):
        raise PGCLError(
            f"{table.name} has no header, and its columns are ambiguous. If they are row numbers and then "
            "ids, as pandas writes them, pass --id-column 2. If they are ids and then labels, pass "
            "--label-column 2."
        )
    return False


def _named_label(table: Table, options: LabelOptions, of_target: Sequence[str]) -> int | None:
    if options.label_column is not None:
        return table.named(options.label_column, "--label-column")
    key = None if options.id_column is None else table.named(options.id_column, "--id-column")
    usual = ({"label"}, names.LABEL, of_target) if len(table.columns) > 1 else ()
    found = (table.find_by_names(titles, "label", "Name it with --label-column.", [key]) for titles in usual)
    label = next((column for column in found if column is not None), None)
    if label is None or "tags" not in of_target or names.plain(table.columns[label]) == "label":
        return label
    # Among columns of 0 and 1, `target` or `tag` may be just one more label.
    return None if _flag_columns(table, [label]) and any(row[label] for row in table.sample) else label


def _flag_columns(table: Table, columns: list[int]) -> list[int]:
    """Those whose first cells are mostly 0 or 1. The rest of such a column is then a mistake to name."""

    def is_of_flags(column: int) -> bool:
        cells = [row[column].lower() for row in table.sample if row[column]]
        return 2 * sum(cell in FLAGS for cell in cells) >= len(cells)

    return [column for column in columns if table.columns[column] and is_of_flags(column)]


def _load(choices: list[ChosenColumns], ids: InstanceIds) -> LoadedRows:
    """Each table may have its own columns of 0 and 1, which are matched by their titles."""
    flags = [{chosen.table.columns[c or 0]: c for c in chosen.columns[MARK + 1 :]} for chosen in choices]
    titles = list(dict.fromkeys(title for own in flags for title in own))
    aligned = [
        replace(chosen, columns=[*chosen.columns[: MARK + 1], *map(own.get, titles)])
        for chosen, own in zip(choices, flags, strict=True)
    ]
    return LoadedRows(aligned, ["id", "label", DRAWN, *titles], [ids])


def _say_columns(source: Source, chosen: ChosenColumns, ids: InstanceIds) -> None:
    table, (key, label, _, *flags) = chosen.table, chosen.columns
    columns = [column for column in (label, *flags) if column is not None]
    labels = [f"labels from {table.listing(columns)}"] if columns else []
    say_columns(source, table, ids_from(table, key or 0, ids), *labels, *chosen.times_from)


def _marks(cells: pa.Array, group: np.ndarray) -> np.ndarray:
    """`UNMARKED`, `RANDOM` or `PICKED` for each instance. `group` says which one each cell is about."""
    texts, marks = cells.fill_null(""), np.zeros(group.max(initial=-1) + 1, np.int8)
    is_picked = np.asarray(pc.match_substring_regex(texts, rf"^({IN_DOUBT}|{AS_LIKELY}|\d+)$"))
    np.maximum.at(marks, group, RANDOM * np.asarray(pc.equal(texts, AT_RANDOM)) + PICKED * is_picked)
    return marks
