"""An example that is a database, and not a single table."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SqliteFile:
    statements: str
    """They create the tables."""
    rows: Mapping[str, Sequence[tuple]]

    def write(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.executescript(self.statements)
            for table, rows in self.rows.items():
                connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
