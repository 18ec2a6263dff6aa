"""Where a database's tables come from: a folder of files, a SQLite or DuckDB file, or PostgreSQL.

Each is only read, and each table only once, in batches.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import is_store
from pgcl_dist.tables.databases.catalog import Catalog, Declared, SqlCatalog, quoted
from pgcl_dist.tables.extras import needing_extra
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import find_parts, format_of, open_table
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import EmptyFileError
from pgcl_dist.tables.schema import Reference

TABLE_SUFFIXES = {".csv", ".tsv", *PARQUET_SUFFIXES}
KINDS = "--database takes a SQLite or DuckDB file, a folder of CSV or Parquet tables, or postgresql://..."
_POSTGRESQL = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)


@contextmanager
def open_catalog(
    source: str | os.PathLike[str], database: ScratchDatabase, options: ImportOptions
) -> Iterator[Catalog]:
    if not isinstance(source, str | os.PathLike):
        raise PGCLError(f"{KINDS}, and not a {type(source).__name__}.")
    if found := _POSTGRESQL.match(text := os.fspath(source)):
        with needing_extra("postgresql", "Reading PostgreSQL"):
            from pgcl_dist.tables.databases.postgresql import open_postgresql
        with open_postgresql(f"postgresql://{text[found.end() :]}", database) as catalog:
            yield catalog
        return
    path = Path(text.removeprefix("sqlite:///").removeprefix("duckdb:///")).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (false, not an error, if too long)
        may_hold_password = re.search(r"[@=]|:/", text)
        raise PGCLError(KINDS if may_hold_password else f"There is no file or folder {path}. {KINDS}")
    if path.is_dir():
        yield Folder(path, database, options)
        return
    with path.open("rb") as file:
        start = file.read(16)
    if start != b"SQLite format 3\0" and start[8:12] != b"DUCK":
        raise PGCLError(f"{path} is not a database. {KINDS}")
    with (_open_duckdb if start[8:12] == b"DUCK" else _open_sqlite)(path, database) as catalog:
        yield catalog


class Folder(Catalog):
    """A table is a file, or a folder of parts. Other files are passed over."""

    def __init__(self, path: Path, database: ScratchDatabase, options: ImportOptions) -> None:
        self.name, self._database, self._hints = str(path), database, options.hints(header=True)
        self._paths: dict[str, Path] = {}
        for entry in sorted(path.iterdir()):
            if entry.name[0] in "._" or is_store(entry):
                continue
            if not TABLE_SUFFIXES.isdisjoint(map(format_of, find_parts(entry) or [entry])):
                name = re.sub(r"(?i)\.(csv|tsv|parquet|pq)(\.gz)?$", "", entry.name)
                if (other := self._paths.setdefault(name, entry)) != entry:
                    raise PGCLError(f"{other} and {entry.name} are both the table '{name}'. Keep one there.")

    def declared(self) -> list[Declared]:
        return [Declared(name) for name in self._paths]

    def read(self, table: Declared) -> Table | None:
        try:
            return open_table(self._database, self._paths[table.name], table.name, self._hints)
        except EmptyFileError:
            return None


class Sqlite(SqlCatalog):
    errors = (sqlite3.Error,)

    def __init__(self, name: str, database: ScratchDatabase, connection: sqlite3.Connection) -> None:
        super().__init__(name, database)
        self._connection = connection

    def _declared(self) -> Iterator[Declared]:
        listing = (
            "SELECT name, rootpage = 0 FROM sqlite_master WHERE type IN ('table', 'view') "
            r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"
        )
        tables = self._connection.execute(listing).fetchall()
        spelling = {name.lower(): name for name, _ in tables}  # a key may spell its table in another case
        for name, is_view in tables:
            if is_view:
                yield Declared(name, is_view=True)
                continue
            key = self._ask("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", name)
            pairs: dict[tuple[int, str], list[tuple[str, str | None]]] = {}
            sql = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
            for number, target, own, other in self._ask(sql, name):
                pairs.setdefault((number, spelling.get(target.lower(), target)), []).append((own, other))
            references = [
                Reference(columns=[own for own, _ in each], table=target, to=[to for _, to in each if to])
                for (_, target), each in pairs.items()
            ]
            yield Declared(name, [title for (title,) in key], references)

    def _copy(self, table: Declared, path: Path) -> None:
        listed = self._ask("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1", table.name)
        titles = [title for title, kind in listed if "BLOB" not in kind.upper() or table.may_be_key(title)]
        # Any cell may hold any type, whatever its column's.
        cells = (
            f"CASE typeof({c}) WHEN 'blob' THEN lower(hex({c})) ELSE CAST({c} AS TEXT) END"
            for c in map(quoted, titles)
        )
        cursor = self._connection.execute(f"SELECT {', '.join(cells) or 'NULL'} FROM {quoted(table.name)}")
        self._write_texts(path, titles, cursor.fetchmany)

    def _ask(self, sql: str, name: str) -> list[tuple]:
        return self._connection.execute(sql, [name]).fetchall()


@contextmanager
def _open_sqlite(path: Path, database: ScratchDatabase) -> Iterator[Catalog]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        connection.execute("BEGIN")  # so that all tables are of one moment
        yield Sqlite(str(path), database, connection)


class DuckDB(SqlCatalog):
    errors = (duckdb.Error, OSError)
    _AS_THEY_ARE = re.compile(r"(U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE)(\[\d*\])?")

    def __init__(self, name: str, database: ScratchDatabase, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__(name, database)
        self._connection = connection
        self._places: dict[str, tuple[str, str]] = {}

    def _declared(self) -> Iterator[Declared]:
        listing = (
            "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE table_catalog = current_database() ORDER BY ALL"
        )
        keys = (
            "SELECT constraint_column_names, referenced_table, referenced_column_names "
            "FROM duckdb_constraints() WHERE database_name = current_database() AND schema_name = ? "
            "AND table_name = ? AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') "
            "ORDER BY constraint_index"
        )
        for schema, table, is_view in self._connection.execute(listing).fetchall():
            prefix = "" if schema == "main" else f"{schema}."  # a key never leaves its schema
            found = self._connection.execute(keys, [schema, table]).fetchall()
            self._places[prefix + table] = schema, table
            yield Declared(
                prefix + table,
                next((own for own, target, _ in found if not target), []),
                [Reference(columns=own, table=prefix + target, to=to) for own, target, to in found if target],
                is_view,
            )

    def _copy(self, table: Declared, path: Path) -> None:
        rows = self._connection.sql(f"FROM {'.'.join(map(quoted, self._places[table.name]))}")
        cells = [
            f"{self._cell(quoted(title), kind)} AS {quoted(title)}"
            for title, kind in zip(rows.columns, map(str, rows.types), strict=True)
            if kind != "BLOB" or table.may_be_key(title)
        ]
        with rows.project(", ".join(cells) or "NULL::VARCHAR").to_arrow_reader(self.BATCH_ROWS) as batches:
            self._write(path, batches.schema, batches)

    def _cell(self, column: str, kind: str) -> str:
        if kind == "BLOB":
            return f"lower(hex({column}))"
        if self._AS_THEY_ARE.fullmatch(kind):
            return column
        return f"CAST({f'to_json({column})' if kind.endswith(']') else column} AS VARCHAR)"


@contextmanager
def _open_duckdb(path: Path, database: ScratchDatabase) -> Iterator[Catalog]:
    # A view in the file can then neither read another file nor fetch an extension.
    config = {
        "enable_external_access": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": database.value("SELECT current_setting('memory_limit')"),
        "temp_directory": "",  # by default a folder beside the file
    }
    try:
        connection = duckdb.connect(path, read_only=True, config=config)
    except duckdb.Error as error:
        raise PGCLError(
            f"{path} cannot be opened. If a program has it open, close it there. "
            f"({str(error).splitlines()[0]})"
        ) from error
    with connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield DuckDB(str(path), database, connection)
