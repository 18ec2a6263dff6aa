"""A private DuckDB that spills to a scratch folder, so that tables need not fit in memory."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import scratch_folder

MEMORY_LIMIT = "2GB"
MAX_THREADS = 8  # each holds buffers of its own, all within the one limit


class ScratchDatabase:
    """Users' text reaches SQL as data or as a bound value only: columns are `c0`, `c1`, ... inside it."""

    def __init__(self, folder: Path, connection: duckdb.DuckDBPyConnection) -> None:
        self.folder, self.connection = folder, connection
        self._numbers = count()
        self.converted: dict[object, Any] = {}
        """What was made of files that are slow to read, as a table may be opened again."""

    def new_name(self) -> str:
        return f"t{next(self._numbers)}"

    def file_name(self, path: Path) -> str:
        """SQL for the name of this very file, whatever characters it holds."""
        return self.constant(glob.escape(str(path.resolve())))

    def constant(self, text: str) -> str:
        """SQL for a user's text, where no value can be bound."""
        variable = self.new_name()
        self.run(f"SET VARIABLE {variable} = ?::VARCHAR", text)
        return f"getvariable('{variable}')"

    def run(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, values or None).fetchall()

    def first(self, sql: str, *values: object) -> tuple[Any, ...] | None:
        return next(iter(self.run(f"{sql} LIMIT 1", *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        return self.run(sql, *values)[0][0]

    def batches(self, sql: str, rows: int = 1 << 20) -> Iterator[pa.RecordBatch]:
        """Streams the result. No other query may run until it is used up."""
        with self.connection.sql(sql).to_arrow_reader(rows) as reader:
            yield from reader

    @contextmanager
    def joining_in_written_order(self) -> Iterator[None]:
        """Joins hash their right side and stream their left. DuckDB cannot tell a file's size by itself."""
        self.run("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        self.run("SET preserve_insertion_order = false")
        yield
        self.run("RESET disabled_optimizers")
        self.run("RESET preserve_insertion_order")


@contextmanager
def open_database(
    near: Path | None = None, memory_limit: str = MEMORY_LIMIT, purpose: Path | None = None
) -> Iterator[ScratchDatabase]:
    """Scratch files go in the folder `near`, as for `scratch_folder`."""
    with scratch_folder(near, purpose) as folder:
        config: dict[str, Any] = {
            "temp_directory": str(folder / "spill"),
            "threads": min(os.cpu_count() or 1, MAX_THREADS),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                connection.execute("SET memory_limit = ?", [memory_limit])
            except duckdb.Error as error:
                raise PGCLError(f"'{memory_limit}' is not an amount of memory, such as 2GB.") from error
            try:
                yield ScratchDatabase(folder, connection)
            except (RuntimeError, duckdb.InterruptException) as error:
                if "interrupted" in str(error).lower():  # DuckDB's word for Ctrl-C
                    raise KeyboardInterrupt from error
                raise
            except duckdb.OutOfMemoryException as error:
                raise PGCLError(
                    f"The tables need more than {memory_limit} of memory, or more scratch space in "
                    f"{folder.parent}. Raise --memory. ({str(error).splitlines()[0]})"
                ) from error
