"""A long table with a row for each feature that a node has: `id,feature,value`."""

from collections import Counter
from typing import Literal

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import ArrayAppender, SparseFeatures, open_array, row_chunks
from pgcl_dist.tables.ends import unknown_id
from pgcl_dist.tables.features.block import LARGEST_FEATURE, Block, FeatureFile, FileBlock, Fitted, Matrix
from pgcl_dist.tables.features.survey import settle_notations, survey_columns
from pgcl_dist.tables.nodes import Nodes, key_of
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import StackedTable
from pgcl_dist.tables.reading.sources import Source, numbered_names, open_table
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.reading.values import as_numbers
from pgcl_dist.tables.reading.workbook import WORKBOOK_SUFFIXES

ID, FEATURE, VALUE = range(3)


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
            [(part, _columns(part, type_name)) for part in parts], ["id", "feature", "value"]
        )
        table.check_has_rows()
        self.name, self._has_values = table.name, _columns(parts[0], type_name)[VALUE] is not None
        self._notation = settle_notations(table, survey_columns(table, [VALUE]), options.decimal, "")[VALUE]
        self._names: list[str] = []
        self._rows: SparseFeatures

    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        return (
            f"{of_edges} UNION ALL SELECT c{ID} AS id, NULL::VARCHAR AS graph FROM {self._table.rows}",
            home,
        )

    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        table, database, listed = self._table, nodes.database, nodes.database.new_name()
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
        return FeatureValues(names=self._names, scale=scale), len(values) / count

    def rows(self, nodes: slice) -> sp.csr_array:
        rows = self._rows[nodes]
        rows.sum_duplicates()
        return rows


def _columns(table: Table, type_name: str) -> list[int | None]:
    """By their names, and the rest in the order id, feature, value."""
    remedy = "A table for --features has the columns id, feature and value."
    used = [column for column in table.used_columns if table.columns[column] or len(table.used_columns) < 4]
    usual = {
        "id": names.ID | set(map(names.plain, names.of_type(type_name))),
        "feature": names.FEATURE,
        "value": names.STRENGTH | names.WEIGHT,
    }
    key, feature, value = (table.usual(own, role, remedy) for role, own in usual.items())
    if None not in (key, feature, value):
        return [key, feature, value]
    is_long = feature is not None or (len(used) == 3 and (value is not None or not table.has_header))
    if not is_long or len(used) not in (2, 3):
        raise PGCLError(
            f"{table.name} has the columns {table.listing()}. {remedy} "
            "Give a table with a row for each node as --nodes."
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

    @property
    def width(self) -> int:
        return len(self.names)

    def transform(self, x: Matrix, counts: Counter[str]) -> Matrix:
        return x * self.scale
