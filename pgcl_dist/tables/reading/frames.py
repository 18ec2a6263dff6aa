"""Tables in memory: DataFrames, Arrow tables, dicts and sequences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.typed import TypedTable, as_text


def frame_table(database: ScratchDatabase, source: Any, name: str, with_index: bool) -> TypedTable:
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
    table = TypedTable(database, name, view, schema)
    table.added_columns = (len(table.columns) - 1,) if adds_index else ()
    return table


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
