"""From an edge table's ids to pairs of node indices, with their times and columns, as a streaming join."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import MISSING, EventRows
from pgcl_dist.graph.relations import MAX_WEIGHT
from pgcl_dist.storage.arrays import CHUNK_VALUES
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.ids import FLOAT_MARKS, survey_floats, unknown_id
from pgcl_dist.tables.nodes import Nodes, key_of, matches_floats
from pgcl_dist.tables.output import FORMULA, unescape
from pgcl_dist.tables.raw_columns import RawColumns, with_weights
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.values import as_numbers

MAX_SEARCHED_COLUMNS = 30


class Ends:
    """The nodes that one end of an edge may name. `listing` is SQL for them, and `home` their place."""

    def __init__(self, nodes: Nodes, listing: str, home: str, by_graph: bool) -> None:
        database = nodes.database
        self.nodes, self.listing, self.home, self.keys = nodes, f"({listing})", home, database.new_name()
        floats = survey_floats(database, self.listing)
        self._has_floats, self._matches_floats = (
            floats.has_floats,
            matches_floats(database, self.listing, floats),
        )
        own = f"SELECT key, idx, instance FROM {self.listing}"
        if self._matches_floats and self._has_floats:
            whole = self.key("id", True, "graph" if by_graph else None)
            own = f"SELECT DISTINCT {whole} AS key, idx, instance FROM {self.listing}"
        # Pairs that we wrote as CSV have an apostrophe before any id that starts like a formula.
        escaped, key = database.new_name(), key_of("'''' || id", "graph" if by_graph else None)
        found = f"SELECT {key} AS key, idx, instance FROM {self.listing} WHERE regexp_matches(id, ?)"
        database.run(f"CREATE TABLE {escaped} AS {found}", FORMULA)
        database.run(f"DELETE FROM {escaped} WHERE key IN (SELECT key FROM {self.listing})")
        database.run(f"CREATE VIEW {self.keys} AS {own} UNION ALL FROM {escaped}")

    def key(self, node: str, may_be_float: bool, graph: str | None = None) -> str:
        return key_of(node, graph, may_be_float and self._matches_floats)

    def count_known(self, ids: list[str]) -> int:
        spellings = "FROM (SELECT unnest(?::VARCHAR[]) AS given, unnest(?::VARCHAR[]) AS unescaped)"
        may_be_floats = not set(FLOAT_MARKS).isdisjoint("".join(ids))
        known = f"SELECT {self.key('id', self._has_floats)} FROM {self.listing}"
        is_known = (f"{self.key(name, may_be_floats)} IN ({known})" for name in ("given", "unescaped"))
        sql = f"SELECT count(*) {spellings} WHERE {' OR '.join(is_known)}"
        return self.nodes.database.value(sql, ids, unescape(pa.array(ids, pa.string())).to_pylist())


@dataclass(frozen=True)
class Join:
    """One edge table of a relation."""

    edges: Edges
    sources: Ends
    targets: Ends
    has_options: bool
    """Whether a message may advise the options of `pgcl import`."""
    raw: RawColumns
    weight_title: str | None

    def check_first_rows(self) -> None:
        """If they mostly miss the nodes, says so before the whole table is read."""
        for ends in (self.sources, self.targets):
            sample = self._sample_ids(ends)
            if 2 * ends.count_known(sample) < len(sample):
                raise self.first_unknown()
        self._check_listed_ids()

    def _check_listed_ids(self) -> None:
        """A matrix that counts from 1 must not be laid on nodes that count from 0."""
        table = self.edges.table
        for ends, column in ((self.sources, self.edges.source), (self.targets, self.edges.target)):
            if column in table.listed_ids:
                is_unknown = f"{ends.key('id', True)} NOT IN (SELECT key FROM {ends.keys})"
                sql = f"SELECT id FROM ({table.listed_ids[column]}) WHERE {is_unknown}"
                if unknown := table.database.first(sql):
                    raise unknown_id(table.name, unknown[0], ends.home, any_known=True)

    def chunks(self, drop_unknown: bool, counts: Counter[str]) -> Iterator[EventRows]:
        """In any order. `counts` grows as they are read."""
        edges, nodes = self.edges, self.sources.nodes
        graph_ptr = nodes.graph_ptr() if nodes.is_set and edges.graph is None else None
        others = [*self.raw.kept, *([self.raw.time.column] if self.raw.time else [])]
        cells = ["coalesce(s.idx, -1)::INTEGER", "coalesce(t.idx, -1)::INTEGER", *(f"c{c}" for c in others)]
        cells += ["weight"] * (edges.weight is not None)
        sql = f"SELECT {', '.join(cells)} FROM {self._joined(others=others)}"
        bar = progress("Reading edges", edges.table.estimate_rows())
        with nodes.database.joining_in_written_order(), bar as advance:
            batches = edges.table.batches(sql, CHUNK_VALUES // max(len(cells), 4))
            for batch in batches:
                pairs = np.stack([column.to_numpy() for column in batch.columns[:2]])
                is_known = (pairs >= 0).all(axis=0)
                if not is_known.all():
                    if not drop_unknown:
                        batches.close()
                        raise self.first_unknown()
                    pairs = pairs[:, is_known]
                if graph_ptr is not None and np.diff(graph_ptr.searchsorted(pairs, "right"), axis=0).any():
                    batches.close()
                    raise self._first_crossing()
                counts["edge_rows"] += batch.num_rows
                counts["unknown_edges"] += batch.num_rows - pairs.shape[1]
                counts["self_loops"] += int((pairs[0] == pairs[1]).sum())
                advance(batch.num_rows)
                yield self._rows(pairs, batch if is_known.all() else batch.filter(is_known), others, counts)

    def _rows(
        self, pairs: np.ndarray, batch: pa.RecordBatch, others: list[int], counts: Counter[str]
    ) -> EventRows:
        cells = dict(zip(others, batch.columns[2:], strict=False))
        times, columns = self.raw.times(cells, len(batch), counts), self.raw.read(cells, len(batch))
        counts["missing_edge_values"] += int(
            np.isnan(columns.numbers).sum() + (columns.codes == MISSING).sum()
        )
        if self.weight_title and self.edges.weight is not None:
            columns = with_weights(columns, self.weight_title, self._weights(pairs, batch["weight"], counts))
        return EventRows(pairs[0], pairs[1], times, columns)

    def _weights(self, pairs: np.ndarray, cells: pa.Array, counts: Counter[str]) -> np.ndarray:
        weights, _ = as_numbers(cells, self.edges.notation)
        for row in np.flatnonzero(np.abs(weights) > MAX_WEIGHT)[:1]:
            raise PGCLError(
                f"{self.edges.table.name}: the weight {shown(cells[row].as_py())} is too large; "
                f"the limit is {MAX_WEIGHT:g}."
            )
        counts["missing_weights"] += int(np.isnan(weights).sum())
        weights = weights.astype(np.float32)
        counts["zero_weights"] += int(((weights == 0) & (pairs[0] != pairs[1])).sum())
        return weights

    def first_unknown(self) -> PGCLError:
        edges, database = self.edges, self.edges.table.database
        with edges.table.reading():
            found = database.first(
                "SELECT ordinal, s.idx IS NULL, source, target, graph "
                f"FROM {self._joined(numbered=True)} WHERE s.idx IS NULL OR t.idx IS NULL ORDER BY ordinal"
            )
            known = database.first(f"SELECT 1 FROM {self._joined()} WHERE s.idx + t.idx IS NOT NULL")
        assert found is not None
        ordinal, is_source, source, target, graph = found
        ends, node = (self.sources, source) if is_source else (self.targets, target)
        home = ends.home if edges.graph is None else f"graph {shown(graph)} in {ends.home}"
        hint = self._likely_cause(ends, ordinal, node)
        return unknown_id(edges.table.where(ordinal), node, home, bool(known), hint)

    def _sample_ids(self, ends: Ends) -> list[str]:
        return self.edges.keeping(ends is self.sources, ends is self.targets).sample_ids()

    def _joined(self, numbered: bool = False, others: Sequence[int] = ()) -> str:
        edges, graph = self.edges, None if self.edges.graph is None else "e.graph"
        source = self.sources.key("e.source", edges.table.may_hold(edges.source, FLOAT_MARKS), graph)
        target = self.targets.key("e.target", edges.table.may_hold(edges.target, FLOAT_MARKS), graph)
        return (
            f"({edges.cells(numbered, others)}) e "
            f"LEFT JOIN {self.sources.keys} s ON {source} = s.key "
            f"LEFT JOIN {self.targets.keys} t ON {target} = t.key"
        )

    def _likely_cause(self, ends: Ends, ordinal: int, node: str | None) -> str:
        table, sample = ends.nodes.table, self._sample_ids(ends)
        known = ends.count_known(sample)
        if table is not None:
            if table.has_header and table.separator and node in table.columns:
                remedy = "say so with --no-nodes-header" if self.has_options else "give it one"
                return f" If {table.name} has no header, {remedy}."
            columns = table.used_columns[:MAX_SEARCHED_COLUMNS]
            for column, found in zip(columns, table.count_held(columns, sample), strict=True):
                if found == len(sample) > known:
                    remedy = (
                        "name it with --id-column" if self.has_options else "name it as the ids were named"
                    )
                    return f" The edges seem to refer to {table.listing([column])}: {remedy}."
        other = self._sample_ids(self.targets if ends is self.sources else self.sources)
        if ends.count_known(other) == len(other) and known < len(sample) and other != sample:
            return " In a:b=FILE, a is the source's type and b the target's. Are they the other way round?"
        if ordinal == 1 and not self.edges.table.has_header:
            remedy = "say so with --edges-header" if self.has_options else "use the import's column names"
            return f" If that row is a header, {remedy}."
        return ""

    def _first_crossing(self) -> PGCLError:
        found = self.edges.table.database.first(
            f"SELECT ordinal, source, target FROM {self._joined(numbered=True)} "
            "WHERE s.instance <> t.instance ORDER BY ordinal"
        )
        assert found is not None
        return PGCLError(
            f"{self.edges.table.where(found[0])}: {shown(found[1])} and {shown(found[2])} are in different "
            "graphs. No edge may leave its graph; if this is one graph, "
            "leave the graph column out with --ignore."
        )


def relation_rows(joins: list[Join], drop_unknown: bool, counts: Counter[str]) -> Iterator[EventRows]:
    """Of one relation. It is an error if it would lose every edge, even with `drop_unknown`."""
    found = Counter[str]()
    for join in joins:
        yield from join.chunks(drop_unknown, found)
    if found["unknown_edges"] == found["edge_rows"] > 0:
        raise next(join for join in joins if join.edges.table.sample).first_unknown()
    counts.update(found)
