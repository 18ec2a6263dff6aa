"""Parquet files."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.typed import TypedTable


def parquet_table(database: ScratchDatabase, path: Path) -> TypedTable:
    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError) as error:
        raise PGCLError(f"{path} is empty, damaged or not Parquet: {error}") from error
    source = f"read_parquet({database.file_name(path)}, hive_partitioning = false)"
    return TypedTable(database, str(path), source, schema)
