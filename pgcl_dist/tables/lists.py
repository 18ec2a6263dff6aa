"""Reads the tables that refer to a store's instances: labels, lists of ids, and pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Texts
from pgcl_dist.tables.classes import check_classes, missing_signs, two_labels
from pgcl_dist.tables.ends import find_ends, unknown_id
from pgcl_dist.tables.escaping import unescape
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.sources import Source, each_source, numbered_names, open_table
from pgcl_dist.tables.reading.stacked import PART_SPAN, stack_columns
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
    """For each, an index into `class_names`, which are sorted."""
    class_names: list[str]
    blank_rows: np.ndarray
    """Instances that are listed with no label."""
    num_dropped: int


@dataclass(frozen=True)
class IdRows:
    rows: np.ndarray
    """From `read_ids`, `[n]` distinct instances; from `read_pairs`, `[2, n]`. Both in the table's order."""
    num_dropped: int


@dataclass(frozen=True)
class _Listing:
    """Some columns of one table or more, in memory."""

    table: Table
    ordinals: np.ndarray
    columns: list[Texts]

    def unescaped(self, column: int) -> Texts:
        is_text = np.array([bool(part.separator) for part in self.table.parts])[self.ordinals // PART_SPAN]
        return pc.if_else(is_text, unescape(self.columns[column]), self.columns[column])

    def find(self, ids: InstanceIds, column: int) -> np.ndarray:
        index = ids.find(self.unescaped(column))
        # In a file that we did not write, an id may really begin with an apostrophe.
        (missed,) = np.nonzero(index == UNKNOWN)
        if len(missed):
            index[missed] = ids.find(self.columns[column].take(missed))
        return index

    def known_rows(
        self, ids: list[InstanceIds], index: np.ndarray, rows: np.ndarray, drop_unknown: bool
    ) -> np.ndarray:
        """Those of `rows` whose ids are all known. `index` is what `find` gave for each column of ids."""
        is_known = (index[:, rows] != UNKNOWN).all(axis=0)
        if not (is_known.all() or (drop_unknown and is_known.any())):
            row = int(rows[is_known.argmin()])
            column = index[:, row].argmin()
            value, home = self.columns[column][row].as_py(), ids[column].store_name
            raise unknown_id(self.table.where(int(self.ordinals[row])), value, home, is_known.any())
        return rows[is_known]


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
) -> LabelRows:
    """A row with a blank label is not yet labelled. `more` are further tables, read as one with `source`."""

    def choose(table: Table) -> list[int]:
        label = None if label_column is None else table.named(label_column, "--label-column")
        key = _id_column(table, id_column, ids, label)
        return [key, _label_column(table, key) if label is None else label]

    sources = [source, *more]
    listing = _read(
        sources, "the label table", ids, encoding, (id_column, label_column), choose, may_be_empty=True
    )
    table, index = listing.table, listing.find(ids, 0)
    labels = pc.utf8_normalize(listing.unescaped(1).fill_null(values.NULL), "NFC")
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
        raise two_labels(table, ids.take(rows[group[[clash]]])[0].as_py(), earlier, later)
    check_classes(table, class_names, min(ordinals, default=0), min_classes)
    blank_rows = np.setdiff1d(index[index != UNKNOWN], rows)
    return LabelRows(rows, y[first], class_names, blank_rows, len(labelled) - len(known))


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
    listing = _read(
        sources, "the id list", ids, encoding, (id_column,), lambda t: [_id_column(t, id_column, ids)]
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
    listing = _read(
        each_source(source), "the pair table", ids, encoding, named, lambda t: find_ends(t, *named, (), types)
    )
    return IdRows(*_known_ids(listing, [ids, ids.of_type(target_type)], drop_unknown))


def _read(
    sources: list[Source],
    what: str,
    ids: InstanceIds,
    encoding: str,
    named: tuple[str | None, ...],
    choose: Callable[[Table], Sequence[int]],
    may_be_empty: bool = False,
) -> _Listing:
    """`named` is what the user calls each wanted column, and `choose` finds those columns in a table."""

    def holds_id(cells: list[str]) -> bool:
        return bool((ids.find(unescape(pa.array(cells, pa.string()))) != UNKNOWN).any())

    of_types = (name for kind in ids.store.types for name in names.of_type(kind.name))
    given_names = (*(str(name) for name in named if name is not None), *of_types)
    hints = Hints(None, encoding, given_names, holds_id, min_columns=len(named), allow_short_rows=True)
    with open_database() as database:
        tables = [open_table(database, source, name, hints) for source, name in numbered_names(what, sources)]
        table = stack_columns([(part, choose(part)) for part in tables])
        if not may_be_empty:
            table.check_has_rows()
        schema = pa.schema([("ordinal", pa.int64()), *((f"c{i}", pa.string()) for i in range(len(named)))])
        batches = [batch.cast(schema) for batch in table.batches(f"FROM {table.numbered_rows}")]
    ordinals, *columns = pa.Table.from_batches(batches, schema).columns
    return _Listing(table, ordinals.to_numpy(), columns)


def _known_ids(listing: _Listing, ids: list[InstanceIds], drop_unknown: bool) -> tuple[np.ndarray, int]:
    index = np.stack([listing.find(own, column) for column, own in enumerate(ids)])
    known = listing.known_rows(ids, index, np.arange(index.shape[1]), drop_unknown)
    return index[:, known], index.shape[1] - len(known)


def _id_column(table: Table, given: str | None, ids: InstanceIds, label: int | None = None) -> int:
    if given is not None:
        return table.named(given, "--id-column")
    # `id` comes first, as the tables that we write may carry the user's `node` or `graph` beside it.
    for usual in ({"id"}, set(map(names.plain, names.of_type(ids.type_name))), names.ID, names.GRAPH):
        if (column := table.usual(usual, "id", "Name it with --id-column.", [label])) is not None:
            return column
    others = [
        c for c in table.used_columns if c != label and names.plain(table.columns[c]) not in names.LABEL
    ]
    # A first column without a name is the row numbers that pandas and R write, if another is named for ids.
    named = [c for c in others if names.ENDS_IN_ID.search(table.columns[c])]
    return named[0] if named and not table.columns[others[0]] else others[0] if others else 0


def _label_column(table: Table, key: int) -> int:
    remedy = "Name it with --label-column."
    for usual in ({"label"}, names.LABEL):
        if (column := table.usual(usual, "label", remedy, [key])) is not None:
            return column
    others = [column for column in table.used_columns if column != key]
    others = others or [column for column in range(len(table.columns)) if column != key]
    if not others:
        raise PGCLError(f"{table.name} has one column; a label table needs an id and a label.")
    if len(others) > 1:
        raise PGCLError(
            f"{table.where(0)}: the columns are ambiguous; any of {table.listing(others)} "
            f"could be the label. {remedy}"
        )
    return others[0]
