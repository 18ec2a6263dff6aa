"""Some columns of the tables that refer to a store's instances, read into memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Texts
from pgcl_dist.tables.ends import find_ends, unknown_id
from pgcl_dist.tables.number_ids import find_ids
from pgcl_dist.tables.output import unescape
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.derived import PART_SPAN, StackedTable
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.sources import Source, each_source, numbered_names, open_table
from pgcl_dist.tables.reading.table import Table


@dataclass(frozen=True)
class Listing:
    """Some columns of one table or more, in memory."""

    table: Table
    ordinals: np.ndarray
    columns: list[Texts]
    is_lacking: np.ndarray
    """`[tables, columns]`: those that a table does not have. Their cells are null."""

    @property
    def table_numbers(self) -> np.ndarray:
        """Which table each row is from."""
        return self.ordinals // PART_SPAN

    def lacks(self, column: int) -> np.ndarray:
        """For each row."""
        return self.is_lacking[self.table_numbers, column]

    def where(self, row: int) -> str:
        return self.table.where(int(self.ordinals[row]))

    def unescaped(self, column: int) -> Texts:
        is_text = np.array([bool(part.separator) for part in self.table.parts])[self.table_numbers]
        return pc.if_else(is_text, unescape(self.columns[column]), self.columns[column])

    def find(self, ids: InstanceIds, column: int) -> np.ndarray:
        index = ids.find(self.unescaped(column))
        # In a file that we did not write, an id may really begin with an apostrophe.
        (missed,) = np.nonzero(index == UNKNOWN)
        if len(missed):
            index[missed] = find_ids(ids, self.columns[column].take(missed))
        return index

    def known_rows(
        self, ids: list[InstanceIds], index: np.ndarray, rows: np.ndarray, drop_unknown: bool
    ) -> np.ndarray:
        """Those of `rows` whose ids are all known. `index` is what `find` gave for each column of ids."""
        is_known = (index[:, rows] != UNKNOWN).all(axis=0)
        if not (is_known.all() or (drop_unknown and is_known.any())):
            row = int(rows[is_known.argmin()])
            column = index[:, row].argmin()
            value, home = self.columns[column][row].as_py(), ids[column].store_name
            raise unknown_id(self.where(row), value, home, is_known.any())
        return rows[is_known]


def read_listing(
    sources: list[Source],
    what: str,
    ids: InstanceIds,
    encoding: str,
    named: tuple[str | None, ...],
    choose: Callable[[Table], Sequence[int | None]],
    may_be_empty: bool = False,
    min_columns: int | None = None,
) -> Listing:
    """`named` is what the user calls each wanted column, and `choose` finds those columns in a table."""

    def holds_id(cells: list[str]) -> bool:
        return bool((ids.find(unescape(pa.array(cells, pa.string()))) != UNKNOWN).any())

    of_types = (name for kind in ids.store.types for name in names.of_type(kind.name))
    given_names = (*(str(name) for name in named if name is not None), *of_types)
    hints = Hints(
        None, encoding, given_names, holds_id, min_columns=min_columns or len(named), allow_short_rows=True
    )
    with open_database() as database:
        tables = [open_table(database, source, name, hints) for source, name in numbered_names(what, sources)]
        chosen = [choose(part) for part in tables]
        titles = ["" if column is None else tables[0].title(column) for column in chosen[0]]
        table = StackedTable(list(zip(tables, chosen, strict=True)), titles)
        if not may_be_empty:
            table.check_has_rows()
        schema = pa.schema([("ordinal", pa.int64()), *((f"c{i}", pa.string()) for i in range(len(titles)))])
        batches = [batch.cast(schema) for batch in table.batches(f"FROM {table.numbered_rows}")]
    ordinals, *columns = pa.Table.from_batches(batches, schema).columns
    return Listing(table, ordinals.to_numpy(), columns, np.equal(np.array(chosen), np.array(None)))


def id_column_of(table: Table, given: str | None, ids: InstanceIds, label: int | None = None) -> int:
    if given is not None:
        return table.named(given, "--id-column")
    # `id` comes first, as the tables that we write may carry the user's `node` or `graph` beside it.
    for usual in ({"id"}, set(map(names.plain, names.of_type(ids.type_name))), names.ID, names.GRAPH):
        if (column := table.usual(usual, "id", "Name it with --id-column.", [label])) is not None:
            return column
    others = [
        c for c in table.used_columns if c != label and names.plain(table.columns[c]) not in names.LABEL
    ]
    # A first column without a name is the row numbers that pandas and R write, if another is named for ids.
    named = [c for c in others if names.ENDS_IN_ID.search(table.columns[c])]
    return named[0] if named and not table.columns[others[0]] else others[0] if others else 0


@dataclass(frozen=True)
class IdRows:
    rows: np.ndarray
    """From `read_ids`, `[n]` distinct instances; from `read_pairs`, `[2, n]`. Both in the table's order."""
    num_dropped: int


def read_ids(
    source: Source,
    ids: InstanceIds,
    *,
    id_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    """`source` may be a list of `Path`s or DataFrames, read as one. A list of strings is a list of ids."""
    sources = [
        each.to_numpy() if hasattr(each, "iloc") and each.ndim == 1 else each for each in each_source(source)
    ]
    listing = read_listing(
        sources, "the id list", ids, encoding, (id_column,), lambda t: [id_column_of(t, id_column, ids)]
    )
    (index,), num_dropped = _known_ids(listing, [ids], drop_unknown)
    return IdRows(index[np.sort(np.unique(index, return_index=True)[1])], num_dropped)


def read_pairs(
    source: Source,
    ids: InstanceIds,
    *,
    target_type: str = "",
    source_column: str | None = None,
    target_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    """`source` may be a list of `Path`s or DataFrames, read as one. `ids` are of the sources' type."""
    named, types = (source_column, target_column), (ids.type_name, target_type)
    listing = read_listing(
        each_source(source), "the pair table", ids, encoding, named, lambda t: find_ends(t, *named, (), types)
    )
    return IdRows(*_known_ids(listing, [ids, ids.of_type(target_type)], drop_unknown))


def _known_ids(listing: Listing, ids: list[InstanceIds], drop_unknown: bool) -> tuple[np.ndarray, int]:
    index = np.stack([listing.find(own, column) for column, own in enumerate(ids)])
    known = listing.known_rows(ids, index, np.arange(index.shape[1]), drop_unknown)
    return index[:, known], index.shape[1] - len(known)
