"""The nodes of one type, as a DuckDB table: their ids, their order in the store, their graphs and labels.

`position` counts the node table's rows of data from 0, and `idx` is the node's place among those of its type.
The two differ only where the rows of one graph of a set were not together.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import UNLABELLED, Labels
from pgcl_dist.tables.classes import MAX_CLASSES, check_classes, class_of_labels, two_labels
from pgcl_dist.tables.ids import SCIENTIFIC, FloatSurvey, as_whole, key_of, rounded_ids, survey_floats
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import OptionError, Table, shown

MAX_LABELS = 10 * MAX_CLASSES  # spellings that are read; with more, there are too many classes anyway


def matches_floats(database: ScratchDatabase, listing: str, survey: FloatSurvey) -> bool:
    """Whether `2.0` and `2` are the same one of these nodes. They are not if the user has listed both."""
    twins = f"SELECT 1 FROM {listing} GROUP BY graph, {as_whole('id')} HAVING min(idx) < max(idx)"
    return not (survey.has_fractions or (survey.has_floats and database.first(twins)))


@dataclass(frozen=True)
class NodeColumns:
    id: int
    label: int | None = None
    graph: int | None = None


class Nodes:
    def __init__(
        self, database: ScratchDatabase, rows: str, home: str, is_set: bool, table: Table | None = None
    ) -> None:
        self.database, self.rows, self.home, self.is_set, self.table = database, rows, home, is_set, table
        self.count: int = database.value(f"SELECT count(*) FROM {rows}")
        self.is_reordered = is_set and bool(database.first(f"SELECT 1 FROM {rows} WHERE idx <> position"))

    def ends(self, start: int) -> str:
        """SQL for the nodes as edges see them, if the first is the store's node `start`."""
        return f"SELECT id, graph, key, idx + {start} AS idx, instance FROM {self.rows}"

    def spelled(self, sql: str) -> str:
        """SQL for an id, in the one spelling by which it is matched with these nodes' ids."""
        return as_whole(sql) if self._matches_floats else sql

    @cached_property
    def _matches_floats(self) -> bool:
        return matches_floats(self.database, self.rows, survey_floats(self.database, self.rows))

    def first_rounded(self) -> str | None:
        return survey_floats(self.database, self.rows, "idx").rounded

    def holds(self, cells: list[str]) -> bool:
        return bool(
            self.database.first(f"SELECT 1 FROM {self.rows} WHERE list_contains(?::VARCHAR[], id)", cells)
        )

    def id_at(self, idx: int) -> str:
        return self.database.value(f"SELECT id FROM {self.rows} WHERE idx = ?", int(idx))

    def sampled_ordinals(self, count: int) -> np.ndarray:
        """Of some rows of the node table. They are chosen by their ids, so the order of rows has no say."""
        return self._array(f"SELECT ordinal FROM {self.rows} ORDER BY hash(key) LIMIT {count}")

    def positions(self) -> np.ndarray | None:
        """For each node of the store, its row in the node table; None if the two orders are the same."""
        return self._array(f"SELECT position FROM {self.rows} ORDER BY idx") if self.is_reordered else None

    def graph_ptr(self) -> np.ndarray:
        return np.append(
            self._array(f"SELECT min(idx) FROM {self.rows} GROUP BY instance ORDER BY 1"), self.count
        )

    def instance_ids(self) -> Iterator[list[pa.Array]]:
        sql = f"SELECT arg_min(graph, idx) FROM {self.rows} GROUP BY instance ORDER BY instance"
        for batch in self.database.batches(sql if self.is_set else f"SELECT id FROM {self.rows}"):
            yield batch.columns

    def labels(self, min_classes: int) -> Labels | None:
        """One for each node, or for each graph of a set; None if the label column is empty."""
        table, database = self.table, self.database
        assert table is not None
        labelled = f"FROM {self.rows} WHERE label IS NOT NULL"
        found = database.run(f"SELECT label, min(ordinal) {labelled} GROUP BY 1 LIMIT {MAX_CLASSES + 1}")
        if not found:
            return None
        class_names = sorted(label for label, _ in found)
        remedy = " Or leave the column out with --ignore."
        check_classes(table, class_names, min(ordinal for _, ordinal in found), min_classes, remedy)
        if self.is_set:
            self._check_one_label_a_graph(table)
        classes = f"SELECT label, row_number() OVER (ORDER BY label) - 1 AS y {labelled} GROUP BY label"
        y = np.full(database.value(f"SELECT max(instance) + 1 FROM {self.rows}"), UNLABELLED, np.int32)
        for batch in database.batches(f"SELECT instance, y FROM {self.rows} JOIN ({classes}) USING (label)"):
            y[batch["instance"].to_numpy()] = batch["y"].to_numpy()
        return Labels(y, class_names)

    def _check_one_label_a_graph(self, table: Table) -> None:
        firsts = (
            "SELECT instance, min(ordinal) AS first_ordinal, arg_min(label, ordinal) AS first_label "
            f"FROM {self.rows} WHERE label IS NOT NULL GROUP BY 1"
        )
        clash = self.database.first(
            f"SELECT graph, first_ordinal, first_label, ordinal, label FROM {self.rows} JOIN ({firsts}) "
            "USING (instance) WHERE label <> first_label ORDER BY ordinal"
        )
        if clash:
            raise two_labels(table, clash[0], clash[1:3], clash[3:5])

    def _array(self, sql: str) -> np.ndarray:
        return np.concatenate([batch[0].to_numpy() for batch in self.database.batches(sql)])


def nodes_from_table(
    table: Table, columns: NodeColumns, ids_within_graph: bool, kept: Collection[str], stored: Sequence[str]
) -> Nodes:
    """The `kept` labels and the `stored` classes are as `class_of_labels` takes them."""
    database, is_set, listed = table.database, columns.graph is not None, table.database.new_name()
    table.check_has_rows()
    label, graph = ("NULL::VARCHAR" if c is None else table.text(c) for c in (columns.label, columns.graph))
    cells = f"SELECT ordinal, {table.text(columns.id)} AS id, {graph} AS graph, {label} AS label"
    with table.reading():
        database.run(
            f"CREATE TABLE {listed} AS SELECT ordinal, row_number() OVER () - 1 AS position, id, graph, "
            f"{key_of('id', 'graph' if ids_within_graph else None)} AS key, "
            f"nfc_normalize(nullif(label, '{values.NULL}')) AS label "
            f"FROM ({cells} FROM {table.numbered_rows})"
        )
    for name, column in (("id", columns.id), ("graph", columns.graph)):
        if column is not None and (
            gap := database.value(f"SELECT min(ordinal) FROM {listed} WHERE {name} IS NULL")
        ):
            raise PGCLError(f"{table.where(gap)}: the {name} in {table.listing([column])} is empty.")
    if rounded := survey_floats(database, listed, "ordinal").rounded:
        row = database.value(f"SELECT min(ordinal) FROM {listed} WHERE id = ?", rounded)
        raise rounded_ids(table.where(row), rounded)
    _check_distinct(table, listed, columns, ids_within_graph)
    if columns.label is not None:
        _settle_classes(table, listed, kept, stored)
    home = f"column {table.listing([columns.id])} of {table.name}"
    return Nodes(database, _in_order(database, listed, is_set), home, is_set, table)


def _settle_classes(table: Table, listed: str, kept: Collection[str], stored: Sequence[str]) -> None:
    """Replaces each label by its class, or by NULL if it means that there is none."""
    database = table.database
    counts = dict(
        database.run(
            f"SELECT label, count(*) FROM {listed} WHERE label NOT NULL GROUP BY 1 LIMIT {MAX_LABELS}"
        )
    )
    changed = {
        label: name for label, name in class_of_labels(table, counts, kept, stored).items() if name != label
    }
    if changed:
        pairs = "SELECT unnest(?::VARCHAR[]) AS typed, unnest(?::VARCHAR[]) AS settled"
        sql = f"UPDATE {listed} SET label = settled FROM ({pairs}) WHERE label = typed"
        database.run(sql, list(changed), list(changed.values()))


def nodes_from_ids(
    database: ScratchDatabase, mentions: str, home: str, is_set: bool, missing: Collection[str]
) -> Nodes:
    """`mentions` is SQL for (id, graph), with repeats and in any order. The `missing` ids are no nodes."""
    ids = database.new_name()
    database.run(f"CREATE TABLE {ids} AS SELECT DISTINCT id, graph FROM ({mentions})")
    database.run(f"DELETE FROM {ids} WHERE list_contains(?::VARCHAR[], id)", list(missing))
    floats, whole = (
        survey_floats(database, ids),
        rf"FROM {ids} WHERE regexp_full_match(id, '-?\d+|{SCIENTIFIC}')",
    )
    # Ids that are all written like 7.0 stay so, as the user's other tables will have them.
    if floats.has_floats and not floats.has_fractions and database.first(whole):
        database.run(f"UPDATE {ids} SET id = {as_whole('id')}")
    distinct = (
        f"SELECT {key_of('id', 'graph' if is_set else None)} AS key, min(id) AS id, min(graph) AS graph "
        f"FROM {ids} WHERE key IS NOT NULL GROUP BY 1"
    )
    # Shorter ids come first, so that whole numbers count up.
    in_order = f"{distinct} ORDER BY length(min(graph)), min(graph), length(key), key"
    listed = database.new_name()
    database.run(f"CREATE TABLE {listed} AS SELECT row_number() OVER () - 1 AS position, * FROM ({in_order})")
    database.run(f"DROP TABLE {ids}")
    return Nodes(database, _in_order(database, listed, is_set), home, is_set)


def _check_distinct(table: Table, listed: str, columns: NodeColumns, ids_within_graph: bool) -> None:
    repeat = table.database.first(
        f"SELECT min(id), min(ordinal, 2) AS ordinals FROM {listed} WHERE key IN "
        f"(SELECT key FROM {listed} GROUP BY key HAVING count(*) > 1) GROUP BY key ORDER BY ordinals[2]"
    )
    if not repeat:
        return
    node, (first, second) = repeat
    remedy = "Keep one row for each node, or name the ids with --id-column."
    if columns.graph is not None and not ids_within_graph:
        remedy = "Ids may repeat from graph to graph only if the edges have a graph column too."
    raise OptionError(
        f"{table.where(second)}: the node id {shown(node)} in {table.listing([columns.id])} is repeated "
        f"from {table.where(first, seen_from=second)}.",
        remedy,
        "Keep one row for each node.",
    )


def _in_order(database: ScratchDatabase, listed: str, is_set: bool) -> str:
    name = database.new_name()
    if not is_set:
        database.run(f"CREATE VIEW {name} AS SELECT *, position AS idx, position AS instance FROM {listed}")
        return name
    graphs = (
        "SELECT nfc_normalize(graph) AS name, row_number() OVER (ORDER BY min(position)) - 1 AS instance "
        f"FROM {listed} GROUP BY 1"
    )
    database.run(
        f"CREATE TABLE {name} AS SELECT {listed}.*, instance, "
        "row_number() OVER (ORDER BY instance, position) - 1 AS idx "
        f"FROM {listed} JOIN ({graphs}) ON nfc_normalize(graph) = name ORDER BY idx"
    )
    return name
