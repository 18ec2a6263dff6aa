"""Tables whose columns have types: Parquet files, DataFrames, Arrow tables, dicts and sequences."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import MAX_COLUMNS, SAMPLE_ROWS, Table, naming_damage, shown, trimmed

_SPARK_VECTOR = ["type", "size", "indices", "values"]


class TypedTable(Table):
    """Numbers stay numbers, a vector becomes one column for each of its numbers, and all else becomes text.

    Without `has_vectors`, every list becomes JSON. The last `num_added` columns are a nameless index.
    """

    def __init__(
        self,
        database: ScratchDatabase,
        name: str,
        source: str,
        schema: pa.Schema,
        has_vectors: bool = True,
        num_added: int = 0,
    ) -> None:
        super().__init__(database, name, schema.names)
        if not schema.names:
            raise PGCLError(f"{name} is empty.")
        source += f" AS given({', '.join(f'g{column}' for column in range(len(schema)))})"
        cells: list[tuple[str, str, pa.DataType]] = []
        for column, field in enumerate(schema):
            title, sql = field.name.strip(), f"g{column}"
            if has_vectors and (vector := _as_vector(sql, field.type)):
                sql, kind = vector
                positions = range(1, 1 + self._vector_length(source, sql, title))
                cells += [(f"{title}[{i}]", f"({sql})[{i}]", kind) for i in positions]
            else:
                is_json = not has_vectors and pa.types.is_nested(field.type)
                cells.append((title, f"to_json({sql})" if is_json else sql, field.type))
        super().__init__(database, name, [title for title, _, _ in cells])
        self.added_columns = tuple(range(len(cells) - num_added, len(cells)))
        self._types = [kind for _, _, kind in cells]
        selected = (
            f"{sql if _is_number(kind) else f'CAST({sql} AS VARCHAR)'} AS c{column}"
            for column, (_, sql, kind) in enumerate(cells)
        )
        self._scan = f"(SELECT {', '.join(selected)} FROM {source})"

    def _vector_length(self, source: str, sql: str, title: str) -> int:
        with self.reading():
            ((least, most),) = self.database.run(f"SELECT min(len({sql})), max(len({sql})) FROM {source}")
        if least != most:
            raise PGCLError(
                f"{self.name}: the lists in {shown(title)} hold {least} to {most} numbers. "
                "Vectors must be equally long; give lists of feature ids as a map, apart from the table."
            )
        return min(most or 0, MAX_COLUMNS + 1)

    @property
    def scan(self) -> str:
        return self._scan

    @cached_property
    def sample(self) -> list[list[str]]:
        with self.reading():
            rows = self.database.run(f"SELECT * FROM {self.rows} LIMIT {SAMPLE_ROWS}")
        return list(map(_as_texts, rows))

    @cached_property
    def is_filled(self) -> str:
        everything = f"concat({', '.join(f'c{column}' for column in range(len(self.columns)))})"
        return f"CASE WHEN {self.text(0)} IS NOT NULL THEN true ELSE {trimmed(everything)} IS NOT NULL END"

    def last_row(self) -> list[str]:
        if all(map(_is_number, self._types)):
            return []
        with self.reading():
            rows = self.database.run(f"FROM {self.scan} LIMIT 1 OFFSET {max(self.estimate_rows() - 1, 0)}")
        return [cell for row in rows for cell in _as_texts(row)]

    def may_hold(self, column: int, marks: str) -> bool:
        kind = self._types[column]
        return not _is_number(kind) or (pa.types.is_floating(kind) and "." in marks)

    def text(self, column: int) -> str:
        cell, kind = f"c{column}", self._types[column]
        if pa.types.is_floating(kind):
            # One missing value turns pandas' integers into floats, and 7.0 is still the id 7. Beyond its
            # precision a float stands for several whole numbers, and is spelled as a rounded id is.
            exact, digits = (2**53, 16) if pa.types.is_float64(kind) else (2**24, 8)
            return (
                f"CASE WHEN isnan({cell}) THEN NULL "
                f"WHEN isfinite({cell}) AND abs({cell}) >= {exact} THEN printf('%.{digits}E', {cell}) "
                f"WHEN isfinite({cell}) AND {cell} = trunc({cell}) THEN {cell}::BIGINT::VARCHAR "
                f"ELSE CAST({cell} AS VARCHAR) END"
            )
        return f"CAST({cell} AS VARCHAR)" if _is_number(kind) else trimmed(cell)


def as_text(value: object) -> str:
    """The text that a Python value has as an id or a label."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _as_texts(row: tuple[object, ...]) -> list[str]:
    return ["" if cell is None else as_text(cell).strip() for cell in row]


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _as_vector(sql: str, kind: pa.DataType) -> tuple[str, pa.DataType] | None:
    """SQL for a column as a list of numbers, and their type; if it is one, or is Spark's vector struct."""
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return (sql, kind.value_type) if _is_number(kind.value_type) else None
    if not (isinstance(kind, pa.StructType) and [field.name for field in kind] == _SPARK_VECTOR):
        return None
    entry = f"coalesce({sql}.values[list_position({sql}.indices, i)], 0)"
    sparse = f"list_transform(range({sql}.size), lambda i: {entry})"
    return f"CASE WHEN {sql}.type = 1 THEN {sql}.values ELSE {sparse} END", pa.float64()


def parquet_table(
    database: ScratchDatabase, path: Path, with_index: bool, has_vectors: bool = True
) -> TypedTable:
    """The index of a DataFrame that pandas saved is read as `frame_table` reads it."""
    with naming_damage(f"{path} is empty, damaged or not Parquet", pa.ArrowException):
        schema, num_rows = pq.read_schema(path), pq.read_metadata(path).num_rows
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = [(f"g{column}", field) for column, field in enumerate(schema)]
    aliases = ", ".join(sql for sql, _ in columns)
    index = [(sql, field) for sql, field in columns if field.name in indexes]
    columns = [column for column in columns if column not in index]
    # A RangeIndex is in the metadata only.
    for own in (own for own in indexes if isinstance(own, dict) and own["name"] not in schema.names):
        if len(rows := range(own["start"], own["stop"], own["step"])) == num_rows:
            title = "" if own["name"] is None else str(own["name"])
            index.append((f"{rows.start} + {rows.step} * file_row_number", pa.field(title, pa.int64())))
    named = [(sql, field) for sql, field in index if not re.fullmatch(r"|__index_level_\d+__", field.name)]
    added = [(sql, field.with_name("")) for sql, field in index if with_index and (sql, field) not in named]
    columns = named + columns + added
    file = f"read_parquet({database.file_name(path)}, hive_partitioning = false)"
    source = f"(SELECT {', '.join(sql for sql, _ in columns)} FROM {file} AS stored({aliases}))"
    schema = pa.schema(field for _, field in columns)
    return TypedTable(database, str(path), source, schema, has_vectors, len(added))


def frame_table(
    database: ScratchDatabase, source: Any, name: str, with_index: bool, has_vectors: bool = True
) -> TypedTable:
    """A DataFrame's index is a column if it has a name; `with_index` adds it even if it has none."""
    titles, columns = _columns_of(source, name)
    adds_index = with_index and hasattr(source, "iloc") and source.ndim == 2 and source.index.name is None
    if adds_index:
        titles, columns = [*titles, ""], [*columns, source.index]
    arrays = [as_array(column) for column in columns]
    schema = pa.schema(zip(titles, (array.type for array in arrays), strict=True))
    view = database.new_name()
    if arrays:
        database.connection.register(view, pa.table(arrays, names=[f"g{i}" for i in range(len(arrays))]))
    return TypedTable(database, name, view, schema, has_vectors, int(adds_index))


def as_array(column: Any) -> pa.Array | pa.ChunkedArray:
    try:
        array = (
            column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError, TypeError):  # mixed kinds of value
        import pandas as pd

        is_missing = (pd.isna(value) is True for value in column)
        cells = (None if skip else as_text(value) for value, skip in zip(column, is_missing, strict=True))
        return pa.array(cells, pa.string())
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if pa.types.is_boolean(array.type):
        return pc.if_else(array, "True", "False")
    return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array


def _columns_of(source: Any, what: str) -> tuple[list[str], list[Any]]:
    if isinstance(source, pa.Table):
        return source.column_names, source.columns
    if hasattr(source, "iloc") and source.ndim == 2:
        titles = [str(title) for title in source.columns]
        columns = [source.iloc[:, column] for column in range(len(titles))]
        if source.index.name is not None and str(source.index.name) not in titles:
            return [str(source.index.name), *titles], [source.index, *columns]
        return titles, columns
    if hasattr(source, "iloc"):
        return ["id", "label"], [source.index, source]
    if isinstance(source, Mapping):
        return ["id", "label"], [[as_text(key) for key in source], list(source.values())]
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return _columns_of(pa.table(source), what)
    try:
        rows = np.asarray(source) if hasattr(source, "__array__") else list(source)
    except TypeError as error:
        raise PGCLError(f"Expected a path or a DataFrame as {what}, not {type(source).__name__}.") from error
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        columns = list(rows.T)
    elif len(rows) and all(isinstance(row, tuple | list) and len(row) == len(rows[0]) for row in rows):
        columns = [list(column) for column in zip(*rows, strict=True)]
    else:
        columns = [rows]
    return [""] * len(columns), columns
