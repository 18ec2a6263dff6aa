"""What every source of tables offers: their names, the keys that they declare, and their rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.databases.key_names import is_id
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.reading.typed import parquet_table
from pgcl_dist.tables.schema import Reference


@dataclass(frozen=True)
class Declared:
    name: str
    key: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    is_view: bool = False
    """A view repeats other tables, so it is read only if the user names it."""

    def may_be_key(self, title: str) -> bool:
        """A column of bytes is read only then."""
        return is_id(title) or title in self.key or any(title in each.columns for each in self.references)


class Catalog(ABC):
    name: str
    """For messages. It holds no password."""

    @abstractmethod
    def declared(self) -> list[Declared]: ...

    @abstractmethod
    def read(self, table: Declared) -> Table | None:
        """None if it has not even columns."""


class SqlCatalog(Catalog):
    """Each table is copied to a Parquet file in the scratch folder, and read from there like any other."""

    BATCH_ROWS = 1 << 15
    errors: tuple[type[Exception], ...]
    """Those of the driver."""

    def __init__(self, name: str, database: ScratchDatabase) -> None:
        self.name, self._database = name, database

    @abstractmethod
    def _declared(self) -> Iterator[Declared]: ...

    @abstractmethod
    def _copy(self, table: Declared, path: Path) -> None: ...

    def declared(self) -> list[Declared]:
        with self._reading(self.name):
            return list(self._declared())

    def read(self, table: Declared) -> Table | None:
        path = self._database.folder / f"{self._database.new_name()}.parquet"
        with self._reading(f"The table {shown(table.name)} of {self.name}"):
            self._copy(table, path)
        copy = parquet_table(self._database, path, with_index=False)
        copy.name = table.name
        return copy

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise PGCLError(f"{what} cannot be read: {str(error).splitlines()[0]}") from error

    def _write_texts(self, path: Path, titles: list[str], fetch: Callable[[int], Sequence[tuple]]) -> None:
        """`fetch` gives up to so many further rows, whose cells are text or None."""
        schema = pa.schema((title, pa.string()) for title in titles or [""])

        def batches() -> Iterator[pa.RecordBatch]:
            while rows := fetch(self.BATCH_ROWS):
                yield pa.record_batch(list(zip(*rows, strict=True)), schema=schema)

        self._write(path, schema, batches())

    def _write(self, path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with pq.ParquetWriter(path, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def quoted(name: str) -> str:
    """A name as standard SQL writes it, whatever characters it holds."""
    return '"' + name.replace('"', '""') + '"'
