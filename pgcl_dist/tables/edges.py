"""An edge table, and what each of its columns is for."""

from dataclasses import dataclass

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.derived import StackedTable
from pgcl_dist.tables.reading.table import Table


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

    def cells(self, numbered: bool = False) -> str:
        """SQL for the rows as `columns`, all text."""
        table = self.table
        cells = ", ".join(
            f"{'NULL::VARCHAR' if column is None else table.text(column)} AS {role}"
            for role, column in self.columns.items()
        )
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
