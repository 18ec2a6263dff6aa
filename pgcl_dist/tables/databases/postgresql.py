"""PostgreSQL, in one read-only transaction. The address goes to the driver and nowhere else."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.databases.catalog import Catalog, Declared, SqlCatalog, quoted
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.schema import Reference

FORM = (
    "Write it as postgresql://USER@HOST:PORT/DATABASE, with the password in $PGPASSWORD or ~/.pgpass. Inside "
    "the address, write special characters as codes: %40 for @, %2F for /, %25 for %."
)
# Those on the search path. A partition's rows come with its table.
_TABLES = """
    SELECT c.oid, n.nspname, c.relname, c.relkind NOT IN ('r', 'p')
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname = ANY (current_schemas(false)) AND pg_catalog.pg_table_is_visible(c.oid)
    ORDER BY c.relname
"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({0}) WITH ORDINALITY AS k (number, place)
    JOIN pg_catalog.pg_attribute ON attrelid = {1} AND attnum = number ORDER BY place
)"""
_KEYS = f"""
    SELECT {_NAMES.format("conkey", "conrelid")}, confrelid, {_NAMES.format("confkey", "confrelid")}
    FROM pg_catalog.pg_constraint WHERE conrelid = %s AND contype IN ('p', 'f') ORDER BY conkey, conname
"""
_COLUMNS = """
    SELECT attname, typname, typcategory = 'A'
    FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


class PostgreSQL(SqlCatalog):
    errors = (psycopg.Error,)

    def __init__(self, database: ScratchDatabase, connection: psycopg.Connection) -> None:
        super().__init__(f"the PostgreSQL database '{connection.info.dbname}'", database)
        self._connection = connection
        self._places: dict[str, tuple[int, str]] = {}

    def _declared(self) -> Iterator[Declared]:
        tables = self._connection.execute(_TABLES).fetchall()
        names = {oid: name for oid, _, name, _ in tables}
        for oid, schema, name, is_view in tables:
            self._places[name] = oid, f"{quoted(schema)}.{quoted(name)}"
            found = self._connection.execute(_KEYS, [oid]).fetchall()
            yield Declared(
                name,
                next((own for own, target, _ in found if not target), []),
                [Reference(columns=own, table=names[oid], to=to) for own, oid, to in found if oid in names],
                is_view,
            )

    def _copy(self, table: Declared, path: Path) -> None:
        oid, place = self._places[table.name]
        cells = {
            title: _as_text(quoted(title), kind, is_array)
            for title, kind, is_array in self._connection.execute(_COLUMNS, [oid]).fetchall()
            if kind != "bytea" or table.may_be_key(title)
        }
        with self._connection.cursor("rows") as cursor:  # with a name, the rows wait on the server
            cursor.execute(f"SELECT {', '.join(cells.values()) or 'NULL'} FROM {place}".encode())
            self._write_texts(path, list(cells), cursor.fetchmany)


def _as_text(column: str, kind: str, is_array: bool) -> str:
    if kind == "bytea":
        return f"encode({column}, 'hex')"
    if kind == "money":  # which is written in the server's locale
        return f"{column}::numeric::text"
    return f"to_json({column})::text" if is_array else f"{column}::text"


@contextmanager
def open_postgresql(address: str, database: ScratchDatabase) -> Iterator[Catalog]:
    settings = {"connect_timeout": "30", **_settings(address), "client_encoding": "utf8"}
    try:
        connection = psycopg.connect(**settings)
    except psycopg.Error as error:
        raise PGCLError(f"PostgreSQL cannot be reached: {' '.join(str(error).split())}") from None
    with closing(connection):
        connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'")
        yield PostgreSQL(database, connection)


def _settings(address: str) -> dict:
    """A password with a bare `@` or `/` would be read in part as the host or the database, and be shown."""
    login, _, _ = address.removeprefix("postgresql://").rpartition("@")
    try:
        settings = None if set(login) & set("@/?") else conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):  # its message quotes the address
        settings = None
    if settings is None or str(settings.get("port", "")).strip("0123456789,"):
        raise PGCLError(f"The PostgreSQL address cannot be read. {FORM}")
    return settings
