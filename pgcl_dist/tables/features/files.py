"""Features that come apart from the node table: a map of feature ids, a long table, or a matrix."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import ArrayAppender, SparseFeatures, open_array, row_chunks
from pgcl_dist.tables.features.block import (
    LARGEST_FEATURE,
    Block,
    FeatureFile,
    FileBlock,
    Fitted,
    Matrix,
    count_matrix,
    look_up,
    unit_rows,
)
from pgcl_dist.tables.features.survey import decimal_of, settle_notations, survey_columns
from pgcl_dist.tables.ids import key_of, unknown_id
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import StackedTable
from pgcl_dist.tables.reading.matrix_files import read_json_map, read_matrix
from pgcl_dist.tables.reading.sources import (
    Source,
    each_source,
    existing_file,
    first_file,
    is_path,
    numbered_names,
    open_table,
)
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.reading.typed import as_text
from pgcl_dist.tables.reading.values import as_numbers
from pgcl_dist.tables.reading.workbook import WORKBOOK_SUFFIXES

ID, FEATURE, VALUE = range(3)  # the columns of a long table


class FeatureMap(FeatureFile):
    description, suffixes = "a map of feature ids", (".json", ".json.gz")

    @staticmethod
    def takes(source: Source) -> bool:
        return isinstance(source, Mapping)

    def __init__(
        self, database: ScratchDatabase, sources: list[Source], options: ImportOptions, type_name: str
    ) -> None:
        self._starts: list[tuple[int, str]] = []
        entries: list[tuple[Any, Any]] = []
        for source, what in numbered_names("the feature map", sources):
            name = str(source) if is_path(source) else what
            own = (
                read_json_map(existing_file(source), options.encoding) if is_path(source) else source.items()
            )
            if not own:
                raise PGCLError(f"{name} is empty.")
            self._starts.append((len(entries), name))
            entries += own
        self.name = " + ".join(name for _, name in self._starts)
        lists = [self._feature_ids(number, *entry) for number, entry in enumerate(entries)]
        self._lists = pa.array([*lists, []], pa.large_list(pa.large_string()))  # [] is for unlisted nodes
        self._entries = np.empty(0, np.int64)
        ids = pa.array([as_text(node).strip() for node, _ in entries], pa.string())
        self._mapped = database.new_name()
        database.connection.register(self._mapped, pa.table({"id": ids, "entry": np.arange(len(ids))}))
        repeat = database.first(
            f"SELECT min(id), max(entry) FROM {self._mapped} GROUP BY {key_of('id')} "
            "HAVING count(*) > 1 ORDER BY 2"
        )
        if repeat:
            raise PGCLError(f"{self._where(repeat[1])}: the node id {shown(repeat[0])} is repeated.")

    def _where(self, entry: int) -> str:
        start, name = max(source for source in self._starts if source[0] <= entry)
        return f"{name}, entry {entry - start + 1}"

    def _feature_ids(self, entry: int, node: object, listed: Any) -> list[str]:
        items = listed.tolist() if isinstance(listed, np.ndarray) else [] if listed is None else listed
        if not isinstance(items, list | tuple | set) or not all(map(_is_feature_id, items)):
            raise PGCLError(
                f"{self._where(entry)}: {shown(node)} has {shown(listed)}, not a list of feature ids "
                "(whole numbers or text). Give measurements in the node table, or as a .npy matrix."
            )
        return [as_text(item) for item in items]

    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        return (
            f"{of_edges} UNION ALL SELECT nullif(id, '') AS id, NULL::VARCHAR AS graph FROM {self._mapped}",
            home,
        )

    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        unlisted = len(self._lists) - 1
        self._entries = np.full(nodes.count, unlisted)
        matches = f"{key_of(nodes.spelled('n.id'))} = {key_of(nodes.spelled('m.id'))}"
        sql = f"SELECT idx, entry FROM {nodes.rows} n JOIN {self._mapped} m ON {matches}"
        for batch in nodes.database.batches(sql):
            self._entries[batch["idx"].to_numpy()] = batch["entry"].to_numpy()
        unknown = np.setdiff1d(np.arange(unlisted), self._entries).tolist()
        any_known = len(unknown) < unlisted
        if unknown and not (drop_unknown and any_known):
            node = nodes.database.value(f"SELECT id FROM {self._mapped} WHERE entry = ?", unknown[0])
            raise unknown_id(self._where(unknown[0]), node, nodes.home, any_known)
        counts["unknown_feature_rows"] += len(unknown)
        counts["nodes_without_feature_ids"] += int((self._entries == unlisted).sum())

    def fit(self, is_alone: bool) -> Fitted:
        found = self.rows(slice(None)).flatten()
        names = pc.unique(found)
        if not 0 < len(names) <= MAX_FEATURES:
            raise PGCLError(f"{self.name} has {len(names):,} feature ids; it may have 1 to {MAX_FEATURES:,}.")
        in_order = sorted(names.to_pylist(), key=lambda name: (len(name), name))
        return FeatureIds(names=in_order), len(found) / len(self._entries)

    def rows(self, nodes: slice) -> pa.Array:
        return self._lists.take(self._entries[nodes])

    def is_listed(self) -> np.ndarray:
        return self._entries < len(self._lists) - 1


def _is_feature_id(item: object) -> bool:
    return isinstance(item, int | str | np.integer) or (isinstance(item, float) and item.is_integer())


class FeatureIds(FileBlock):
    """Whether a node has each feature id, in rows of length 1."""

    file = FeatureMap

    kind: Literal["feature ids"] = "feature ids"
    names: list[str]

    @property
    def width(self) -> int:
        return len(self.names)

    def transform(self, lists: pa.Array, counts: Counter[str]) -> Matrix:
        columns = look_up(lists.flatten(), self.names)
        counts["unseen_feature_ids"] += int((columns < 0).sum())
        x = count_matrix(pc.list_parent_indices(lists).to_numpy(), columns, (len(lists), self.width))
        return unit_rows(x.sign())


class LongTable(FeatureFile):
    """Without a value column, each value is 1. Those of a repeated id and feature add up."""

    description = "a long table of id, feature and value"
    suffixes = (
        *(f".{kind}{zipped}" for zipped in ("", ".gz") for kind in ("csv", "tsv", "txt")),
        *PARQUET_SUFFIXES,
        *WORKBOOK_SUFFIXES,
    )

    @staticmethod
    def takes(source: Source) -> bool:
        titles = [str(title) for title in getattr(source, "column_names", getattr(source, "columns", ()))]
        return len(titles) <= 3 and any(names.plain(title) in names.FEATURE for title in titles)

    def __init__(
        self, database: ScratchDatabase, sources: list[Source], options: ImportOptions, type_name: str
    ) -> None:
        hints = options.hints(None, "feature", "value", *names.of_type(type_name))
        parts = [open_table(database, *each, hints) for each in numbered_names("the feature table", sources)]
        self._table = table = StackedTable(
            [(part, _long_columns(part, type_name, options)) for part in parts], ["id", "feature", "value"]
        )
        table.check_has_rows()
        self.name, self._has_values = (
            table.name,
            _long_columns(parts[0], type_name, options)[VALUE] is not None,
        )
        self._options, self._surveys = options, survey_columns(table, [VALUE])
        self._names: list[str] = []
        self._rows: SparseFeatures

    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        return (
            f"{of_edges} UNION ALL SELECT c{ID} AS id, NULL::VARCHAR AS graph FROM {self._table.rows}",
            home,
        )

    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        table, database, listed = self._table, nodes.database, nodes.database.new_name()
        earlier = like.decimal if isinstance(like, FeatureValues) else None
        notations = settle_notations(table, self._surveys, self._options, earlier, is_later=True)
        self._notation = notations[VALUE]
        self._decimal = decimal_of(self._surveys, notations) or self._options.decimal
        with table.reading():
            database.run(
                f"CREATE TABLE {listed} AS SELECT cells.ordinal, c{ID} AS id, idx, "
                f"{key_of(f'c{FEATURE}')} AS feature, c{VALUE} AS value FROM {table.numbered_rows} cells "
                f"LEFT JOIN {nodes.rows} ON {key_of(nodes.spelled(f'c{ID}'))} = {key_of(nodes.spelled('id'))}"
            )
        if gap := database.value(f"SELECT min(ordinal) FROM {listed} WHERE feature IS NULL"):
            raise PGCLError(f"{table.where(gap)}: the feature is empty.")
        ((known, total),) = database.run(f"SELECT count(idx), count(*) FROM {listed}")
        if known < total and not (drop_unknown and known):
            first = database.run(
                f"SELECT min(ordinal), arg_min(id, ordinal) FROM {listed} WHERE idx IS NULL"
            )[0]
            raise unknown_id(table.where(first[0]), first[1], nodes.home, known > 0)
        self._names = like.names if isinstance(like, FeatureValues) else self._found_names(listed)
        self._rows = self._write_rows(listed, nodes.count, counts)
        counts["unknown_feature_rows"] += total - known
        counts["unseen_feature_ids"] += known - self._rows.size
        counts["nodes_without_feature_ids"] += int((np.diff(self._rows.indptr) == 0).sum())

    def _found_names(self, listed: str) -> list[str]:
        sql = f"SELECT DISTINCT feature FROM {listed} WHERE idx IS NOT NULL LIMIT {MAX_FEATURES + 1}"
        found = [name for (name,) in self._table.database.run(sql)]
        if len(found) > MAX_FEATURES:
            raise PGCLError(f"{self.name} has more than {MAX_FEATURES:,} features, the limit.")
        return sorted(found, key=lambda name: (len(name), name))

    def _write_rows(self, listed: str, count: int, counts: Counter[str]) -> SparseFeatures:
        database = self._table.database
        known, sizes = database.new_name(), np.zeros(count + 1, np.int64)
        database.connection.register(
            known,
            pa.table({"feature": pa.array(self._names, pa.string()), "place": np.arange(len(self._names))}),
        )
        sql = f"SELECT idx, place, value, ordinal FROM {listed} JOIN {known} USING (feature)"
        paths = [database.folder / f"{known}_{name}.npy" for name in ("places", "values")]
        with ArrayAppender(paths[0], np.int32) as places, ArrayAppender(paths[1], np.float64) as values:
            for batch in database.batches(f"{sql} WHERE idx IS NOT NULL ORDER BY idx, place, value"):
                np.add.at(sizes, batch[0].to_numpy() + 1, 1)
                places.append(batch[1].to_numpy())
                values.append(self._values(batch, counts))
        return SparseFeatures(
            sizes.cumsum(), open_array(paths[0]), open_array(paths[1]), (count, len(self._names))
        )

    def _values(self, batch: pa.RecordBatch, counts: Counter[str]) -> np.ndarray:
        if not self._has_values:
            return np.ones(batch.num_rows)
        values, _ = as_numbers(batch["value"], self._notation)
        for row in np.flatnonzero(np.abs(values) > LARGEST_FEATURE)[:1]:
            where = self._table.where(batch["ordinal"][row].as_py())
            raise PGCLError(f"{where}: {shown(batch['value'][row].as_py())} is too large to compute with.")
        counts["missing_values"] += int(np.isnan(values).sum())
        return np.nan_to_num(values)

    def fit(self, is_alone: bool) -> Fitted:
        values, count = self._rows.values, self._rows.shape[0]
        squares = sum(float(values[part] @ values[part]) for part in row_chunks(len(values)))
        scale = 1.0 if is_alone or not squares else (count / squares) ** 0.5
        return FeatureValues(names=self._names, scale=scale, decimal=self._decimal), len(values) / count

    def rows(self, nodes: slice) -> sp.csr_array:
        rows = self._rows[nodes]
        rows.sum_duplicates()
        return rows

    def is_listed(self) -> np.ndarray:
        return np.diff(self._rows.indptr) > 0


def _long_columns(table: Table, type_name: str, options: ImportOptions) -> list[int | None]:
    """By their names, and the rest in the order id, feature, value."""
    remedy = f"A table for {options.flag('features')} has the columns id, feature and value."
    used = [column for column in table.used_columns if table.columns[column] or len(table.used_columns) < 4]
    usual = {
        "id": names.ID | set(map(names.plain, names.of_type(type_name))),
        "feature": names.FEATURE,
        "value": names.STRENGTH | names.WEIGHT,
    }
    key, feature, value = (table.find_by_names(own, role, remedy) for role, own in usual.items())
    if None not in (key, feature, value):
        return [key, feature, value]
    is_long = feature is not None or (len(used) == 3 and (value is not None or not table.has_header))
    if not is_long or len(used) not in (2, 3):
        raise PGCLError(
            f"{table.name} has the columns {table.listing()}. {remedy} "
            f"Give a table with a row for each node as {options.flag('nodes')}."
        )
    free = [column for column in used if column not in (key, feature, value)]
    rest = iter(sorted(free, key=lambda column: not names.ENDS_IN_ID.search(table.columns[column])))
    return [next(rest, None) if column is None else column for column in (key, feature, value)]


class FeatureValues(FileBlock):
    """The user's own numbers, times one factor. A feature that a node does not list is 0."""

    file = LongTable

    kind: Literal["feature values"] = "feature values"
    names: list[str]
    scale: float = 1.0
    decimal: str | None = None
    """The table's decimal mark, for later tables that leave a doubt."""

    @property
    def width(self) -> int:
        return len(self.names)

    def transform(self, x: Matrix, counts: Counter[str]) -> Matrix:
        return x * self.scale


class MatrixFile(FeatureFile):
    """Row `i` belongs to the node table's row `i`; with no node table, to the id `i`."""

    description, suffixes = "a matrix", (".npy", ".npz", ".mtx", ".mtx.gz")

    @staticmethod
    def takes(source: Source) -> bool:
        return not isinstance(source, Mapping)

    def __init__(
        self, database: ScratchDatabase, sources: list[Source], options: ImportOptions, type_name: str
    ) -> None:
        self._names = [str(source) if is_path(source) else "the feature matrix" for source in sources]
        self._nodes_flag = options.flag("nodes")
        self._parts = list(map(_open_matrix, self._names, sources))
        self._starts = np.cumsum([0, *(part.shape[0] for part in self._parts)])
        self.name, self.num_rows = " + ".join(self._names), int(self._starts[-1])
        self.width = self._parts[0].shape[1]
        if any(part.shape[1] != self.width for part in self._parts):
            raise PGCLError(
                f"{self.name}: matrices are read one below the other, so they must be equally wide."
            )
        self._positions: np.ndarray | None = None

    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        if len(self._parts) > 1:
            raise PGCLError(
                f"{self.name}: several matrices need {self._nodes_flag}, to say which node each row is for."
            )
        end = first + self.num_rows
        ids = f"SELECT range::VARCHAR AS id, NULL::VARCHAR AS graph FROM range({first}, {end})"
        return ids, f"the rows {first} to {end - 1} of {self.name} (other ids need {self._nodes_flag})"

    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        if like is not None and like.width != self.width:
            raise PGCLError(
                f"{self.name} has {counted(self.width, 'column')}, but the first import's had {like.width}."
            )
        if self.num_rows != nodes.count:
            raise PGCLError(
                f"{self.name} has {counted(self.num_rows, 'row')} for the {counted(nodes.count, 'node')} in "
                f"{nodes.home}. It needs one row for each, in the same order."
            )
        self._positions = nodes.positions()

    def fit(self, is_alone: bool) -> Fitted:
        non_zeros = squares = 0.0
        for rows in row_chunks(self.num_rows, self.width):
            x = self.rows(rows)
            non_zeros, squares = non_zeros + (x != 0).sum(), squares + (x * x).sum()
        scale = 1.0 if is_alone or not squares else (self.num_rows / squares) ** 0.5
        return GivenMatrix(width=self.width, scale=scale), non_zeros / self.num_rows

    def rows(self, nodes: slice) -> Matrix:
        positions = np.arange(nodes.start, nodes.stop) if self._positions is None else self._positions[nodes]
        if len(self._parts) == 1:
            return self._rows_of(0, positions)
        owners = self._starts.searchsorted(positions, "right") - 1
        pieces = [self._rows_of(part, positions[owners == part]) for part in np.unique(owners)]
        is_sparse = any(map(sp.issparse, pieces))
        x = sp.vstack(list(map(sp.csr_array, pieces)), format="csr") if is_sparse else np.vstack(pieces)
        return x[owners.argsort(kind="stable").argsort()]

    def is_listed(self) -> np.ndarray:
        return np.ones(self.num_rows, bool)

    def _rows_of(self, part: int, positions: np.ndarray) -> Matrix:
        own = positions - self._starts[part]
        x = self._parts[part][own].astype(np.float64)
        if not (np.abs(x.data if sp.issparse(x) else x) <= LARGEST_FEATURE).all():
            cells = sp.coo_array(x)
            bad = (np.abs(cells.data) <= LARGEST_FEATURE).argmin()
            raise PGCLError(
                f"{self._names[part]}, row {own[cells.row[bad]] + 1}: column {cells.col[bad] + 1} is "
                f"{cells.data[bad]}. A matrix must hold finite numbers, none too large for float32 "
                f"({LARGEST_FEATURE:.1e}): fill in or drop such values."
            )
        return x


def _open_matrix(name: str, source: Source) -> Matrix:
    matrix: Any = read_matrix(existing_file(source)) if is_path(source) else source
    matrix = matrix if sp.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise PGCLError(f"{name} must be [nodes, features] numbers, not {list(matrix.shape)} {matrix.dtype}.")
    matrix = matrix.reshape(matrix.shape[0], -1)
    if matrix.shape[1] > MAX_FEATURES:
        raise PGCLError(f"{name} has {matrix.shape[1]:,} columns; the limit is {MAX_FEATURES:,}.")
    return sp.csr_array(matrix) if sp.issparse(matrix) else matrix


class GivenMatrix(FileBlock):
    """The user's own numbers, times one factor."""

    file, is_measured = MatrixFile, True

    kind: Literal["matrix"] = "matrix"
    width: int
    scale: float = 1.0

    def transform(self, x: Matrix, counts: Counter[str]) -> Matrix:
        return x * self.scale


def open_features(
    database: ScratchDatabase, source: Source, options: ImportOptions, type_name: str
) -> FeatureFile | None:
    """Whatever the user gave as features, if anything."""
    if source is None:
        return None
    sources, flag = each_source(source, text_is_path=True), options.flag("features")
    kinds = {_kind_of_file(each, flag) for each in sources}
    if len(kinds) > 1:
        given = " and ".join(sorted(kind.description for kind in kinds))
        raise PGCLError(f"{flag} takes files of one kind, and was given {given}.")
    return kinds.pop()(database, sources, options, type_name)


def _kind_of_file(source: Source, flag: str) -> type[FeatureFile]:
    kinds: tuple[type[FeatureFile], ...] = FeatureMap, LongTable, MatrixFile
    name = first_file(source).name.lower() if is_path(source) else None
    for kind in kinds:
        if kind.takes(source) if name is None else name.endswith(kind.suffixes):
            return kind
    suffixes = ", ".join(suffix for kind in kinds for suffix in kind.suffixes)
    raise PGCLError(f"{flag} takes files that end in {suffixes}, and {source} does not.")
