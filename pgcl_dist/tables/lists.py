"""Reads the tables that refer to a store's instances: labels, lists of ids, and pairs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Texts
from pgcl_dist.tables.classes import NO_LABEL, check_classes, two_labels
from pgcl_dist.tables.ends import find_ends, unknown_id
from pgcl_dist.tables.escaping import unescape
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import open_workspace
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.sources import Source, open_table
from pgcl_dist.tables.reading.table import Table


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
class _Sheet:
    """One table's labelled rows whose ids are known."""

    table: Table
    ordinals: np.ndarray
    index: np.ndarray
    labels: Texts
    listed: np.ndarray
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
) -> LabelRows:
    """A row with a blank label is not yet labelled. `more` are further tables, read as one with `source`."""
    sheets = []
    for each in (source, *more):
        with _opened(each, "the label table", ids, encoding, (id_column, label_column), 2) as table:
            sheets.append(_read_sheet(table, ids, id_column, label_column, drop_unknown))
    index = np.concatenate([sheet.index for sheet in sheets])
    labels = pa.chunked_array([chunk for sheet in sheets for chunk in sheet.labels.chunks], pa.string())
    class_names = sorted(pc.unique(labels).to_pylist())
    y = pc.index_in(labels, pa.array(class_names, pa.string())).to_numpy().astype(np.int64)

    def origin(position: int) -> tuple[Table, int, str]:
        for sheet in sheets:
            if position < len(sheet.index):
                return sheet.table, int(sheet.ordinals[position]), sheet.labels[position].as_py()
            position -= len(sheet.index)
        return sheets[0].table, 0, ""

    rows, first, group = np.unique(index, return_index=True, return_inverse=True)
    for clash in np.flatnonzero(y != y[first][group])[:1]:
        instance = ids.take(index[[clash]])[0].as_py()
        raise two_labels(instance, origin(int(first[group[clash]])), origin(int(clash)))
    table, ordinal, _ = origin(0)
    check_classes(table, class_names, ordinal, min_classes)
    blank_rows = np.setdiff1d(np.concatenate([sheet.listed for sheet in sheets]), rows)
    return LabelRows(rows, y[first], class_names, blank_rows, sum(sheet.num_dropped for sheet in sheets))


def _read_sheet(
    table: Table, ids: InstanceIds, id_column: str | None, label_column: str | None, drop_unknown: bool
) -> _Sheet:
    label = None if label_column is None else table.named(label_column, "--label-column")
    key = _id_column(table, id_column, label)
    ordinals, (given, labels) = _fetch(table, [key, _label_column(table, key) if label is None else label])
    has_label = pc.not_equal(labels.fill_null(NO_LABEL), NO_LABEL).to_numpy()
    index = _find(table, ids, given)
    _check_known(table, ids, ordinals[has_label], given.filter(has_label), index[has_label], drop_unknown)
    (kept,) = np.nonzero(has_label & (index != UNKNOWN))
    labels = pc.utf8_normalize(_as_typed(table, labels.take(kept)), "NFC")
    num_dropped = int(has_label.sum()) - len(kept)
    return _Sheet(table, ordinals[kept], index[kept], labels, index[index != UNKNOWN], num_dropped)


def read_ids(
    source: Source,
    ids: InstanceIds,
    *,
    id_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    if hasattr(source, "iloc") and source.ndim == 1:
        source = source.to_numpy()
    with _opened(source, "the id list", ids, encoding, (id_column,), 1) as table:
        (index,), num_dropped = _known_rows(table, ids, [_id_column(table, id_column)], drop_unknown)
    return IdRows(index[np.sort(np.unique(index, return_index=True)[1])], num_dropped)


def read_pairs(
    source: Source,
    ids: InstanceIds,
    *,
    source_column: str | None = None,
    target_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    with _opened(source, "the pair table", ids, encoding, (source_column, target_column), 2) as table:
        ends = find_ends(table, source_column, target_column)
        return IdRows(*_known_rows(table, ids, list(ends), drop_unknown))


@contextmanager
def _opened(
    source: Source, what: str, ids: InstanceIds, encoding: str, given: tuple[str | None, ...], width: int
) -> Iterator[Table]:
    def holds_id(cells: list[str]) -> bool:
        return bool((ids.find(unescape(pa.array(cells, pa.string()))) != UNKNOWN).any())

    given_names = tuple(str(name) for name in given if name is not None)
    hints = Hints(None, encoding, given_names, holds_id, min_columns=width, allow_short_rows=True)
    with open_workspace() as workspace:
        yield open_table(workspace, source, what, hints)


def _id_column(table: Table, given: str | None, label: int | None = None) -> int:
    if given is not None:
        return table.named(given, "--id-column")
    # `id` comes first, as the tables that we write may carry the user's `node` or `graph` beside it.
    for usual in ({"id"}, names.ID, names.GRAPH):
        if (column := table.usual(usual, "id", "Name it with --id-column.", [label])) is not None:
            return column
    others = [
        c for c in table.used_columns if c != label and names.plain(table.columns[c]) not in names.LABEL
    ]
    return others[0] if others else 0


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


def _fetch(table: Table, columns: list[int]) -> tuple[np.ndarray, list[pa.ChunkedArray]]:
    cells = ", ".join(f"CAST({table.text(column)} AS VARCHAR)" for column in columns)
    batches = list(table.batches(f"SELECT ordinal, {cells} FROM {table.numbered_rows}"))
    schema = pa.schema([("ordinal", pa.int64()), *((f"c{column}", pa.string()) for column in columns)])
    ordinals, *texts = pa.Table.from_batches(
        [b.rename_columns(schema.names) for b in batches], schema
    ).columns
    return ordinals.to_numpy(), texts


def _as_typed(table: Table, texts: Texts) -> Texts:
    return texts if table.separator is None else unescape(texts)


def _find(table: Table, ids: InstanceIds, given: Texts) -> np.ndarray:
    index = ids.find(_as_typed(table, given))
    # In a file that we did not write, an id may really begin with an apostrophe.
    (missed,) = np.nonzero(index == UNKNOWN)
    if len(missed):
        index[missed] = ids.find(given.take(missed))
    return index


def _check_known(
    table: Table, ids: InstanceIds, ordinals: np.ndarray, given: Texts, index: np.ndarray, drop_unknown: bool
) -> None:
    (unknown,) = np.nonzero(index == UNKNOWN)
    if len(unknown) and not drop_unknown:
        value = given[int(unknown[0])].as_py()
        raise unknown_id(table.where(int(ordinals[unknown[0]])), value, ids.store_name)


def _known_rows(
    table: Table, ids: InstanceIds, columns: list[int], drop_unknown: bool
) -> tuple[np.ndarray, int]:
    ordinals, texts = _fetch(table, columns)
    if not len(ordinals):
        raise PGCLError(f"{table.name} is empty: it has no rows of data.")
    index = np.stack([_find(table, ids, given) for given in texts])
    for given, found in zip(texts, index, strict=True):
        _check_known(table, ids, ordinals, given, found, drop_unknown)
    is_known = (index != UNKNOWN).all(axis=0)
    if not is_known.any():
        raise PGCLError(f"No row of {table.name} has ids that are in {ids.store_name}.")
    return index[:, is_known], int((~is_known).sum())
