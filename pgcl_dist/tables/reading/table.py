"""One view of a user's table, whatever it came as. `text_files.py` and `typed.py` supply the rows."""

import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import MappingProxyType
from xml.etree.ElementTree import ParseError

import duckdb
import numpy as np
import pyarrow as pa

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.storage.arrays import CHUNK_VALUES
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.names import HEADER_WORDS, plain

MAX_COLUMNS = 10_000
SAMPLE_ROWS = 200
MAX_BATCH_ROWS = 1 << 16
SPACES = " \t\n\r\u00a0\u2007\u2009\u202f\u3000\u200b\ufeff\0"
IF_A_TABLE = " If it is not, pass --edges-format table."  # ends the note on a file of another shape
_OF_BAD_FILES = (ValueError, TypeError, LookupError, OverflowError, OSError, EOFError, ParseError, zlib.error)


def trimmed(sql: str) -> str:
    """SQL for a text less its surrounding spaces, and NULL if that leaves nothing."""
    spaces = " || ".join(f"chr({ord(space)})" for space in SPACES)
    # Trimming a set of characters is slow, and few cells need it.
    is_bare = f"ascii({sql}) BETWEEN 33 AND 126 AND ascii({sql}[-1]) BETWEEN 33 AND 126"
    return f"CASE WHEN {is_bare} THEN {sql} ELSE nullif(trim({sql}, {spaces}), '') END"


def shown(value: object, limit: int = 60) -> str:
    """A user's value, quoted for a message: short, and with no control characters."""
    text = "" if value is None else str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


class OptionError(PGCLError):
    """A problem that an option of `pgcl import` solves. Other commands advise a change to the table."""

    def __init__(self, problem: str, by_option: str, by_hand: str) -> None:
        super().__init__(problem, by_option, by_hand)

    def __str__(self) -> str:
        return " ".join(self.args[:2])

    def without_options(self) -> PGCLError:
        return PGCLError(" ".join(self.args[::2]))


class Table(ABC):
    """In SQL the columns are `c0`, `c1`, ...; `ordinal` numbers the rows, and `where` puts that in words."""

    has_header = True
    title_rows = 0
    separator: str | None = None
    added_columns: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    """What the import's summary says of how it was read."""
    stated: Mapping[int, str] = MappingProxyType({})
    """What the file itself says of a column: source, target, weight, time, identifying or ignore."""
    states_time = False
    """Whether it has no time unless `stated` says so."""
    _left_out = "false"

    # What a file of edges may say beside its rows.
    is_directed: bool | None = None
    relation_column: int | None = None
    listed_ids: Mapping[int, str] = MappingProxyType({})
    """For a column of ends, SQL for each `id` that is a node even if no row has it."""

    def __init__(self, database: ScratchDatabase, name: str, columns: list[str]) -> None:
        if len(columns) > MAX_COLUMNS:
            raise PGCLError(
                f"{name} has {len(columns):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Give wide features as a .npy matrix or a JSON map, apart from the table."
            )
        self.database, self.name, self.columns = database, name, columns

    @property
    @abstractmethod
    def scan(self) -> str:
        """What follows FROM to give the rows, in order."""

    @property
    @abstractmethod
    def sample(self) -> list[list[str]]:
        """The first rows of data, as text."""

    @property
    @abstractmethod
    def is_filled(self) -> str:
        """SQL that is false for a blank row."""

    @abstractmethod
    def text(self, column: int) -> str:
        """SQL for a column as trimmed text, NULL where it is empty."""

    def last_row(self) -> list[str]:
        """As text, unless the table is one that can have no totals."""
        return []

    def may_hold(self, column: int, marks: str) -> bool:
        """False if it is known, without a pass over the rows, that no cell has any of these characters."""
        return True

    def leave_out(self, column: int, text: str) -> None:
        """From now on, the rows with this cell are passed over like blank ones."""
        self._left_out = f"{self.text(column)} = {self.database.constant(text)}"
        self.sample[:] = [row for row in self.sample if row[column] != text]

    @property
    def has_usual_names(self) -> bool:
        return not HEADER_WORDS.isdisjoint(map(plain, self.columns))

    def check_has_rows(self) -> None:
        for part in self.parts:
            if not part.sample:
                raise PGCLError(f"{part.name} is empty: it has no rows of data.")

    def estimate_rows(self) -> int:
        """For progress bars."""
        with self.reading():
            return self.database.value(f"SELECT count(*) FROM {self.scan}")

    def row_number(self, ordinal: int) -> int:
        return ordinal

    def explain(self, error: Exception) -> PGCLError:
        return PGCLError(f"{self.name} could not be read: {str(error).splitlines()[0]}")

    @property
    def rows(self) -> str:
        return f"(SELECT * FROM {self.scan} WHERE {self._is_kept})"

    @property
    def _is_kept(self) -> str:
        return f"CASE WHEN {self._left_out} THEN false ELSE {self.is_filled} END"

    @property
    def numbered_rows(self) -> str:
        """As `rows`, with `ordinal`. Slower, as one thread must count."""
        numbered = f"SELECT row_number() OVER () AS ordinal, * FROM {self.scan}"
        return f"(SELECT * FROM ({numbered}) WHERE {self._is_kept})"

    @property
    def parts(self) -> list["Table"]:
        """The tables as the user gave them."""
        return [self]

    def columns_by_part(self, columns: Sequence[int]) -> list[tuple["Table", list[int]]]:
        """Where each part has these columns."""
        return [(self, list(columns))]

    def origin(self, ordinal: int) -> tuple["Table", int]:
        """The part that a row is from, and its ordinal there."""
        return self, ordinal

    def where(self, ordinal: int, seen_from: int | None = None) -> str:
        """Ordinal 0 is the header. The file goes unnamed if the row `seen_from` is in it too."""
        part, own = self.origin(ordinal)
        number = part.row_number(own)
        if seen_from is not None and self.origin(seen_from)[0] is part:
            return f"row {number}"
        return f"{part.name}, row {number}" if number else part.name

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Queries on this table run inside this, which words their failures for the user."""
        try:
            yield
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
            raise self.explain(error) from error

    def batches(self, sql: str, rows: int = 1 << 20) -> Generator[pa.RecordBatch, None, None]:
        with self.reading():
            try:
                yield from self.database.batches(sql, rows)
            except (OSError, pa.ArrowInvalid) as error:  # how DuckDB's errors arrive through Arrow
                if "Out of Memory" in str(error):
                    raise duckdb.OutOfMemoryException(str(error)) from error
                raise self.explain(error) from error

    def read(
        self, columns: Sequence[int], doing: str, order: str = ""
    ) -> Generator[tuple[np.ndarray, dict[int, pa.Array]], None, None]:
        """Batches of a few million cells as they were given, with their rows' ordinals."""
        if not columns:
            return
        cells = ", ".join(f"c{column}" for column in columns)
        sql = f"SELECT ordinal, {cells} FROM {self.numbered_rows} {order}"
        with progress(doing, self.estimate_rows()) as advance:
            for batch in self.batches(sql, min(CHUNK_VALUES // len(columns), MAX_BATCH_ROWS)):
                yield batch[0].to_numpy(), dict(zip(columns, batch.columns[1:], strict=True))
                advance(batch.num_rows)

    def count_held(self, columns: Sequence[int], texts: list[str]) -> tuple[int, ...]:
        """How many of these texts each column holds."""
        held = (f"count(DISTINCT {self.text(c)}) FILTER ({self.text(c)} IN (FROM wanted))" for c in columns)
        sql = f"WITH wanted AS (SELECT unnest(?::VARCHAR[])) SELECT {', '.join(held)} FROM {self.rows}"
        with self.reading():
            return self.database.run(sql, texts)[0]

    @cached_property
    def used_columns(self) -> list[int]:
        """All but those with neither a name nor an early value, which a trailing separator leaves."""
        return [c for c, name in enumerate(self.columns) if name or any(row[c] for row in self.sample)]

    def title(self, column: int) -> str:
        """What a column is called in messages and in a preparation. No two are the same."""
        return self._titles[column]

    def titled(self, title: str) -> int | None:
        """The column with this title, or the only one that differs from it in letter case or punctuation."""
        if title in self._by_title:
            return self._by_title[title]
        matches = [column for column, own in enumerate(self._titles) if plain(own) == plain(title)]
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _titles(self) -> list[str]:
        uses = Counter(self.columns)
        return [
            "the index"
            if c in self.added_columns
            else name
            if name and uses[name] == 1
            else f"{name or 'column'} {c + 1}"
            for c, name in enumerate(self.columns)
        ]

    @cached_property
    def _by_title(self) -> dict[str, int]:
        return {title: column for column, title in enumerate(self._titles)}

    def listing(self, columns: Sequence[int] | None = None, limit: int = 8) -> str:
        columns = self.used_columns if columns is None else columns
        more = f" and {len(columns) - limit:,} more" if len(columns) > limit else ""
        return ", ".join(shown(self.title(column)) for column in columns[:limit]) + more

    def named(self, wanted: str | int, option: str) -> int:
        """The column with this name, or at this position: 1 is the first, and -1 the last."""
        wanted = str(wanted).strip()
        matches = [c for c, name in enumerate(self.columns) if name == wanted]
        matches = matches or [
            c for c, name in enumerate(self.columns) if name and plain(name) == plain(wanted)
        ]
        if len(matches) > 1:
            places = " and ".join(str(column + 1) for column in matches)
            raise PGCLError(
                f"{self.name}: columns {places} are all {shown(wanted)}. Give {option} a position."
            )
        if matches or wanted in self._by_title:
            return matches[0] if matches else self._by_title[wanted]
        position = int(wanted) if re.fullmatch(r"-?[0-9]{1,9}", wanted) else 0
        own = [column for column in self.used_columns if column not in self.added_columns]
        if 0 < position <= len(self.columns):
            return position - 1
        if 0 < -position <= len(own):
            return own[position]
        known = self.listing() if self.has_header else f"1 to {len(self.columns)}, with no header"
        raise PGCLError(
            f"{self.name} has no column {shown(wanted)} for {option}.{did_you_mean(wanted, self.columns)} "
            f"Its columns are {known}."
        )

    def find_by_names(
        self, names: Collection[str], role: str, remedy: str, taken: Collection[int | None] = ()
    ) -> int | None:
        """The one column with a usual name for this role, if there is one."""
        matches = [c for c, name in enumerate(self.columns) if plain(name) in names and c not in taken]
        if len(matches) > 1:
            raise OptionError(
                f"{self.where(0)}: the columns are ambiguous; any of {self.listing(matches)} "
                f"could be the {role}.",
                remedy,
                "Rename or delete the others.",
            )
        return matches[0] if matches else None


@contextmanager
def naming_damage(problem: str, *own_errors: type[Exception]) -> Iterator[None]:
    """Turns the many errors of a library's file reader into one message."""
    caught: tuple[type[Exception], ...] = (*_OF_BAD_FILES, *own_errors)
    try:
        yield
    except PGCLError:
        raise
    except caught as error:
        cause = f"{error} is missing or not known" if isinstance(error, KeyError) else error
        raise PGCLError(f"{problem}: {cause}") from error
