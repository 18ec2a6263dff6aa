"""From the edge table's ids to pairs of node indices, as a streaming join."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.ends import unknown_id
from pgcl_dist.tables.escaping import FORMULA, unescape
from pgcl_dist.tables.nodes import Nodes, key_of
from pgcl_dist.tables.reading.stacked import stack_columns
from pgcl_dist.tables.reading.table import Table, shown

MAX_SEARCHED_COLUMNS = 30


@dataclass(frozen=True)
class Edges:
    table: Table
    source: int
    target: int
    graph: int | None = None

    def cells(self, numbered: bool = False) -> str:
        """SQL for the rows as `source`, `target` and `graph`, all text."""
        table = self.table
        graph = "NULL::VARCHAR" if self.graph is None else table.text(self.graph)
        ends = f"{table.text(self.source)} AS source, {table.text(self.target)} AS target, {graph} AS graph"
        return (
            f"SELECT ordinal, {ends} FROM {table.numbered_rows}"
            if numbered
            else f"SELECT {ends} FROM {table.rows}"
        )

    def roles(self) -> dict[int, str]:
        graph = {} if self.graph is None else {self.graph: "graph"}
        return {self.source: "source", self.target: "target"} | graph

    def mentions(self) -> str:
        return f"SELECT unnest([source, target]) AS id, graph FROM ({self.cells()})"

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
    table = stack_columns([(edges.table, list(edges.roles())) for edges in files])
    return Edges(table, *range(len(table.columns)))


def edge_chunks(edges: Edges, nodes: Nodes, drop_unknown: bool, counts: Counter[str]) -> Iterator[np.ndarray]:
    """`[2, E]` chunks in any order. `counts` grows as they are read."""
    graph_ptr = nodes.graph_ptr() if nodes.is_set and edges.graph is None else None
    sql = f"SELECT coalesce(s.idx, -1)::INTEGER, coalesce(t.idx, -1)::INTEGER FROM {_joined(edges)}"
    bar = progress("Reading edges", edges.table.estimate_rows())
    with nodes.database.joining_in_written_order(), bar as advance:
        batches = edges.table.batches(sql)
        for batch in batches:
            pairs = np.stack([column.to_numpy() for column in batch.columns])
            is_known = (pairs >= 0).all(axis=0)
            if not is_known.all():
                if not drop_unknown:
                    batches.close()
                    raise _first_unknown(edges, nodes)
                pairs = pairs[:, is_known]
            if graph_ptr is not None and np.diff(graph_ptr.searchsorted(pairs, "right"), axis=0).any():
                batches.close()
                raise _first_crossing(edges)
            counts["edge_rows"] += batch.num_rows
            counts["unknown_edges"] += batch.num_rows - pairs.shape[1]
            counts["self_loops"] += int((pairs[0] == pairs[1]).sum())
            advance(batch.num_rows)
            yield pairs
        if counts["unknown_edges"] == counts["edge_rows"] > 0:
            raise _first_unknown(edges, nodes)


def prepare_join(edges: Edges, nodes: Nodes, drop_unknown: bool) -> None:
    """Lists the keys that `edge_chunks` joins on. If the first edges mostly miss them, says so now."""
    _list_keys(edges, nodes)
    if not drop_unknown and 2 * _count_known(edges, nodes) < len(edges.sample_ids()):
        raise _first_unknown(edges, nodes)


def _count_known(edges: Edges, nodes: Nodes) -> int:
    sample = pa.array(edges.sample_ids(), pa.string())
    spellings = "FROM (SELECT unnest(?::VARCHAR[]) AS given, unnest(?::VARCHAR[]) AS unescaped)"
    is_known = (
        f"{key_of(name)} IN (SELECT {key_of('id')} FROM {nodes.ends})" for name in ("given", "unescaped")
    )
    sql = f"SELECT count(*) {spellings} WHERE {' OR '.join(is_known)}"
    return nodes.database.value(sql, sample.to_pylist(), unescape(sample).to_pylist())


def _list_keys(edges: Edges, nodes: Nodes) -> None:
    # Pairs that we wrote as CSV have an apostrophe before any id that starts like a formula.
    escaped = key_of("'''' || id", None if edges.graph is None else "graph")
    found = f"SELECT {escaped} AS key, idx, instance FROM {nodes.ends} WHERE regexp_matches(id, ?)"
    nodes.database.run(f"CREATE TABLE escaped AS {found}", FORMULA)
    nodes.database.run(f"DELETE FROM escaped WHERE key IN (SELECT key FROM {nodes.ends})")
    nodes.database.run(
        f"CREATE VIEW keys AS SELECT key, idx, instance FROM {nodes.ends} UNION ALL FROM escaped"
    )


def _joined(edges: Edges, numbered: bool = False) -> str:
    graph = None if edges.graph is None else "e.graph"
    return (
        f"({edges.cells(numbered)}) e LEFT JOIN keys s ON {key_of('e.source', graph)} = s.key "
        f"LEFT JOIN keys t ON {key_of('e.target', graph)} = t.key"
    )


def _first_unknown(edges: Edges, nodes: Nodes) -> PGCLError:
    with edges.table.reading():
        found = nodes.database.first(
            "SELECT ordinal, CASE WHEN s.idx IS NULL THEN source ELSE target END, graph "
            f"FROM {_joined(edges, numbered=True)} WHERE s.idx IS NULL OR t.idx IS NULL ORDER BY ordinal"
        )
        known = nodes.database.first(f"SELECT 1 FROM {_joined(edges)} WHERE s.idx + t.idx IS NOT NULL")
    assert found is not None
    ordinal, node, graph = found
    home = nodes.home if edges.graph is None else f"graph {shown(graph)} in {nodes.home}"
    hint = _likely_cause(edges, nodes, ordinal, node)
    return unknown_id(edges.table.where(ordinal), node, home, bool(known), hint)


def _likely_cause(edges: Edges, nodes: Nodes, ordinal: int, node: str | None) -> str:
    table, sample = nodes.table, edges.sample_ids()
    if table is not None:
        if table.has_header and table.separator and node in table.columns:
            return f" If {table.name} has no header, say so with --no-nodes-header."
        columns = table.used_columns[:MAX_SEARCHED_COLUMNS]
        known = _count_known(edges, nodes)
        for column, found in zip(columns, table.count_held(columns, sample), strict=True):
            if found == len(sample) > known:
                return f" The edges seem to refer to {table.listing([column])}: name it with --id-column."
    part, row = edges.table.origin(ordinal)
    if row == 1 and not part.has_header:
        return " If that row is a header, say so with --edges-header."
    return ""


def _first_crossing(edges: Edges) -> PGCLError:
    found = edges.table.database.first(
        f"SELECT ordinal, source, target FROM {_joined(edges, numbered=True)} "
        "WHERE s.instance <> t.instance ORDER BY ordinal"
    )
    assert found is not None
    return PGCLError(
        f"{edges.table.where(found[0])}: {shown(found[1])} and {shown(found[2])} are in different graphs. "
        "No edge may leave its graph; if this is one graph, leave the graph column out with --ignore."
    )
