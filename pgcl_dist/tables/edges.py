"""An edge table, and which of its columns are the two ends."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.ids import counts_rows, is_row_counter
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.derived import StackedTable
from pgcl_dist.tables.reading.table import OptionError, Table, shown

_SIDES = names.SOURCE | names.TARGET | names.ID | {"start", "end", "left", "right", "name", "index", "idx"}
_REMEDY = "Name them with --source-column and --target-column."
RENAME_ENDS = "Give the table a header that calls them 'source' and 'target'."
MIN_COUNTED_ROWS = 10


@dataclass(frozen=True)
class Edges:
    table: Table
    source: int
    target: int
    graph: int | None = None
    weight: int | None = None
    notation: str = "."
    """How the weights are written."""

    @property
    def columns(self) -> dict[str, int | None]:
        return {"source": self.source, "target": self.target, "graph": self.graph, "weight": self.weight}

    def cells(self, numbered: bool = False, others: Collection[int] = ()) -> str:
        """SQL for the rows as `columns`, all text; and for the `others` as the table has them."""
        table = self.table
        cells = ", ".join(
            f"{'NULL::VARCHAR' if column is None else table.text(column)} AS {role}"
            for role, column in self.columns.items()
        ) + "".join(f", c{column}" for column in others)
        return (
            f"SELECT ordinal, {cells} FROM {table.numbered_rows}"
            if numbered
            else f"SELECT {cells} FROM {table.rows}"
        )

    def roles(self) -> dict[int, str]:
        return {column: role for role, column in self.columns.items() if column is not None}

    @property
    def listed_ids(self) -> list[str]:
        """SQL for the ids that the file has as nodes, with or without an edge."""
        return [self.table.listed_ids[end] for end in {self.source, self.target} & set(self.table.listed_ids)]

    def keeping(self, source: bool, target: bool) -> "Edges":
        """For listing the nodes of one type: an end that is not kept repeats the other."""
        ends = self.source if source else self.target, self.target if target else self.source
        return Edges(self.table, *ends, self.graph)

    def mentions(self) -> str:
        listed = "".join(f" UNION ALL SELECT id, NULL FROM ({ids})" for ids in self.listed_ids)
        return f"SELECT * FROM (SELECT unnest([source, target]) AS id, graph FROM ({self.cells()}){listed})"

    def first_mention(self, node: str) -> int | None:
        """The ordinal of the first row with this id."""
        sql = f"SELECT min(ordinal) FROM ({self.cells(numbered=True)}) WHERE ? IN (source, target)"
        with self.table.reading():
            return self.table.database.value(sql, node)

    def sample_ids(self) -> list[str]:
        return sorted({row[end] for row in self.table.sample for end in (self.source, self.target)} - {""})


def stack_edges(files: list[Edges]) -> Edges:
    """The edges of several tables as one."""
    first = files[0]
    for other in files:
        if (other.graph is None) != (first.graph is None):
            raise PGCLError(
                f"Only one of {first.table.name} and {other.table.name} has a graph column. "
                "Give it to both, or leave it out with --ignore."
            )
    if len(files) == 1:
        return first
    titles = ["" if column is None else first.table.title(column) for column in first.columns.values()]
    table = StackedTable([(edges.table, list(edges.columns.values())) for edges in files], titles)
    return Edges(table, 0, 1, None if first.graph is None else 2)


def find_ends(
    table: Table,
    source_column: str | None,
    target_column: str | None,
    taken: Collection[int | None] = (),
    types: tuple[str, str] = ("", ""),
) -> tuple[int, int]:
    """`taken` columns have another use. Ends with `types` go by those names too, or else by their order."""
    source = None if source_column is None else table.named(source_column, "--source-column")
    target = None if target_column is None else table.named(target_column, "--target-column")
    if source is not None and source == target:
        raise PGCLError(f"{table.name}: the source and the target are both {table.listing([source])}.")
    columns = [column for column in table.used_columns if column not in taken]
    if len(columns) < 2:
        first = f" Its first value is {shown(table.sample[0][0])}." if table.sample else ""
        raise PGCLError(f"{table.name} has one column, and needs a source and a target.{first}")
    has_names = any(table.columns)
    unnumbered = [column for column in columns if not is_row_counter(table, column)]
    columns = unnumbered if len(unnumbered) > 1 else columns
    stated = {role: column for column, role in table.stated.items()}
    if source is target is None:
        source, target = stated.get("source"), stated.get("target")
    if types[0] != types[1]:
        source = _of_type(table, types[0], [target]) if source is None else source
        target = _of_type(table, types[1], [source]) if target is None else target
    if source is None:
        source = table.find_by_names(names.SOURCE, "source", _REMEDY, [target]) if len(columns) > 2 else None
    if target is None:
        target = table.find_by_names(names.TARGET, "target", _REMEDY, [source]) if len(columns) > 2 else None
    if source is target is None and table.relation_column is not None:
        source, target = table.titled("subject"), table.titled("object")
    if source is not None and target is not None:
        return source, target
    has_own_id = columns[0] not in (source, target) and _begins_with_own_id(table, columns)
    if len(columns) > 2 and has_names and (has_own_id or not all(types)):
        advice = "" if all(types) else advice_on_types(table, *columns[has_own_id:][:2])
        raise OptionError(
            f"{table.where(0)}: the columns are ambiguous; which of {table.listing()} are the source and "
            "the target?",
            f"{_REMEDY} {advice}".strip(),
            RENAME_ENDS,
        )
    if not has_names and source is target is None and _may_begin_with_counter(table, columns):
        raise OptionError(
            f"{table.name} has no header, and its first column counts the rows. The ends may be columns "
            "1 and 2, or 2 and 3.",
            _REMEDY,
            RENAME_ENDS,
        )
    free = (column for column in columns if column not in (source, target))
    ends = next(free) if source is None else source, next(free) if target is None else target
    is_reversed = names.plain(table.columns[ends[0]]) in names.TARGET and source is target is None
    return (ends[1], ends[0]) if is_reversed else ends


def _begins_with_own_id(table: Table, columns: list[int]) -> bool:
    """Whether the first column differs in every row, beside two others that are named like ids or ends."""
    titles = [table.columns[column] for column in columns[1:]]
    num_ids = sum(bool(names.ENDS_IN_ID.search(own)) or names.plain(own) in names.ROLES for own in titles)
    return num_ids > 1 and len({row[columns[0]] for row in table.sample}) == len(table.sample) > 2


def _may_begin_with_counter(table: Table, columns: list[int]) -> bool:
    """Whether the second and third columns hold each other's ids, while the first only counts."""
    if len(columns) < 3 or len(table.sample) < MIN_COUNTED_ROWS or not counts_rows(table, columns[0]):
        return False
    second, third = ({row[column] for row in table.sample} for column in columns[1:3])
    are_numbers = all(map(str.isdecimal, second))
    return not are_numbers or (all(map(str.isdecimal, third)) and 4 * len(third) > len(second))


def _of_type(table: Table, name: str, taken: list[int | None]) -> int | None:
    return table.find_by_names(set(map(names.plain, names.of_type(name))), name, _REMEDY, taken)


def check_one_kind(parts: list[Edges], is_vouched_for: bool) -> None:
    """Refuses ends that are named like two kinds of node and share an id, which would merge two nodes.

    `parts` are one table's edges, by relation. A node table, or an option that names the ends, vouches that
    they are of one kind.
    """
    table = parts[0].table
    advice = min((advice_on_types(edges.table, edges.source, edges.target) for edges in parts), key=len)
    if is_vouched_for or not advice:
        return
    cells = " UNION ALL ".join(edges.cells() for edges in parts)
    with table.reading():
        shared = table.database.first(
            f"SELECT source FROM ({cells}) WHERE source IN (SELECT target FROM ({cells}))"
        )
    if shared:
        raise PGCLError(
            f"In {table.name}, {advice}. If they are of one kind, say so by naming them with "
            "--source-column and --target-column."
        )
    say(f"In {table.name}, {advice}")


def advice_on_types(table: Table, source: int, target: int) -> str:
    """Empty unless the two columns are named like two kinds of thing, and share no name among their ids."""
    first, second = kinds = [_kind(table.columns[end]) for end in (source, target)]
    sources, targets = ({row[end] for row in table.sample} for end in (source, target))
    shares_name = any(not cell.isdecimal() for cell in sources & targets)
    if not all(kinds) or first[:4] == second[:4] or shares_name or names.ROLES.intersection(kinds):
        return ""
    file = table.name if Path(table.name).suffix else "FILE"
    return (
        f"{table.listing([source])} and {table.listing([target])} look like two kinds of node. "
        f"Without types, {first} 1 and {second} 1 would be one node. To keep them apart: "
        f"pgcl import --edges {shlex.quote(f'{first}:{second}={file}')}"
    )


def _kind(title: str) -> str:
    if names.plain(title) in names.SOURCE | names.TARGET | names.TRIPLE_ENDS:
        return ""
    words = [word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+", title)]
    return "_".join(word for word in words if len(word) > 1 and word not in _SIDES)
