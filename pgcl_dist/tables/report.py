"""What an import took each column for, and what it merged or dropped."""

import shlex
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from pgcl_dist.console import counted
from pgcl_dist.graph.relations import Relation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.features.block import ColumnBlock, FeatureFile
from pgcl_dist.tables.features.preparation import FittedFeatures
from pgcl_dist.tables.node_columns import FEATURES, IDENTIFYING, IGNORED, NAMELESS, UNLISTED, Roles
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.raw_columns import RawColumns
from pgcl_dist.tables.reading import dates, names
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.time_columns import TimeColumn

COUNTS = {
    "edge_rows": "edge rows read",
    "repeated_edges": "rows that join the same two nodes as an earlier row",
    "self_loops": "self-loops dropped (edges from a node to itself)",
    "zero_weights": "edges dropped because their weight is 0",
    "missing_weights": "empty weights read as 1",
    "missing_times": "empty times set to the graph's latest time",
    "missing_edge_values": "missing values in the edges' other columns",
    "moved_events": "edges dated before one of their nodes existed, and moved to that node's time",
    "unknown_edges": "edges dropped because an id is unknown or empty",
    "unknown_feature_rows": "entries of the feature map dropped because their id is unknown",
    "isolated_nodes": "nodes kept although they have no edges",
    "nodes_without_feature_ids": "nodes that the feature map does not list",
    "missing_values": "missing feature values filled in",
    "unseen_categories": "values ignored because their category is rare or new",
    "unseen_feature_ids": "feature ids dropped because the first import did not have them",
    "far_numbers": "numbers kept although they are far outside the range of the first import",
    "clipped_numbers": "extreme outliers clipped",
    "unparsed_molecules": "rows dropped because they are not valid molecules",
}
NOTATIONS = {",": ", decimal comma"} | dict.fromkeys((dates.LOOSE_ISO, *dates.NOTATIONS), ", from a date")
NOTATIONS |= {order: f", from a date, {order}" for order in dates.ORDERS.values()}
PLAIN = (IGNORED, UNLISTED, NAMELESS)  # of an edge table's column, "left out" says enough
MAX_LISTED = 6
OTHER_SHAPES = (
    " If a column names relations, pass --relation-column with its position; "
    "if the rows list neighbours, --edges-format adjacency-list."
)


@dataclass
class Report:
    columns: list[dict[str, str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    reshapings: set[str] = field(default_factory=set)
    """Those of `notes` that say a table was not read row by row."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a relation was taken for directed or not, where nobody had said."""

    def count_edges(self, store: GraphStore, old: GraphStore | None) -> None:
        """Of the written `store`, less what the `old` one that it extends had."""
        dropped = sum(self.counts[name] for name in ("unknown_edges", "self_loops", "zero_weights"))
        num_pairs, first = (store.num_pairs - old.num_pairs, old.num_nodes) if old else (store.num_pairs, 0)
        self.counts["repeated_edges"] = self.counts["edge_rows"] - dropped - num_pairs
        self.counts["isolated_nodes"] = int((~store.stored_relations.has_edges()[first:]).sum())

    def note_totals_row(self, nodes: Nodes, edges: Edges) -> None:
        last = "" if nodes.table is None else nodes.id_at(nodes.count - 1)
        if (
            nodes.table is not None
            and names.plain(last) in names.TOTALS
            and edges.first_mention(last) is None
        ):
            self.notes.append(
                f"{nodes.table.name}: the last row, {shown(last)}, became a node. "
                "If it is a totals row, delete it."
            )

    def note_unread_weights(self, edges: Edges, raw: RawColumns) -> None:
        table, used = edges.table, [*edges.roles(), raw.time and raw.time.column]
        for column in table.used_columns if edges.weight is None else ():
            name, is_third = names.plain(table.columns[column]), column == 2 and not any(table.columns)
            if column not in used and (name in names.STRENGTH or is_third):
                named = column + 1 if is_third else shlex.quote(table.title(column))
                fate = "is not used as a weight" if column in raw.kept else "was left out"
                self._note(
                    f"{table.name}: {table.listing([column])} {fate}, so every row is an edge, even if "
                    "its value is 0 or negative. If the column holds the edges' weights, pass "
                    f"--weight-column {named}.{OTHER_SHAPES * is_third}"
                )
                return

    def add_edges(self, edges: Edges, relation: Relation, raw: RawColumns, header_is_guess: bool) -> None:
        table, roles = edges.table, _of_edge_columns(raw) | edges.roles()
        if relation.title:
            roles |= {edges.source: f"source: {relation.source}", edges.target: f"target: {relation.target}"}
        if table.relation_column is not None:
            roles[table.relation_column] = (
                "relation" if relation.name else "left out: all edges are of one relation"
            )
        before = len(self.columns)
        self._add_table(table, dict.fromkeys(table.used_columns, "left out") | roles)
        # The relations of one file would each repeat it.
        self.columns[before:] = [row for row in self.columns[before:] if row not in self.columns[:before]]
        ends = [table.columns[end] for end in (edges.source, edges.target)]
        is_unusual = any(ends) and not names.HEADER_WORDS.intersection(map(names.plain, ends))
        if header_is_guess and table.separator and is_unusual and table.relation_column is None:
            self.notes.append(
                f"{table.where(0)} was taken for a header. If it is an edge, pass --no-edges-header."
            )

    def add_nodes(
        self,
        type_name: str,
        roles: Roles | None,
        time: TimeColumn | None,
        file: FeatureFile | None,
        fitted: FittedFeatures,
        is_first: bool,
    ) -> None:
        if roles is not None:
            words = _roles_in_words(roles, fitted)
            if time is not None:
                is_feature = roles.of.get(time.column) in FEATURES
                words[time.column] = time.in_words + ", and also a feature" * is_feature
            self._add_table(roles.table, words)
        whose = f" of {type_name}" if type_name else ""
        if is_first and roles and fitted.roles and not roles.columns("label"):
            self.notes.append(
                f"No column{whose} was read as labels. If one holds labels, name it with --label-column, "
                "so that it does not become a feature."
            )
        if file is not None:
            self._add_column(file.name, counted(fitted.blocks[-1].width, "feature"), file.description)
        if not fitted.blocks:
            self.notes.append(
                f"The nodes{whose} have no features, so they get structural features, made from the edges."
            )

    def add_molecules(self, roles: Roles) -> None:
        words = dict.fromkeys(roles.table.used_columns, "left out") | roles.of
        words |= dict.fromkeys(roles.shown, "not a feature: identifies the molecule")
        self._add_table(roles.table, words)
        if not roles.columns("id"):
            self.notes.append(
                "No column was read as ids, so the molecules are numbered from 1. "
                "If one holds ids, name it with --id-column."
            )
        if not roles.columns("label") and "left out" in words.values():
            self.notes.append(
                "No column was read as labels. If one holds labels, name it with --label-column."
            )

    def _add_table(self, table: Table, roles: dict[int, str]) -> None:
        for role, run in groupby(sorted(roles), key=roles.__getitem__):
            titles = [table.title(column) for column in run]
            if len(titles) > MAX_LISTED:
                titles = [f"{titles[0]} to {titles[-1]} ({len(titles):,} columns)"]
            for title in titles:
                self._add_column(table.name, title, role)
        files = [file for part in table.parts for file in part.parts]  # a part may be a folder
        for part in files:
            if part.title_rows:
                self._note(f"{part.name}: skipped {counted(part.title_rows, 'row')} of text above the table.")
        bare = [part.name for part in files if not part.has_header]
        for name in bare if len(bare) <= MAX_LISTED else [f"{len(bare):,} parts of {table.name}"]:
            self._note(f"{name}: no header was found, so the first row was read as data.")
        for note in (note for each in (table, *table.parts, *files) for note in each.notes):
            self._note(note)
            self.reshapings.add(note)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _add_column(self, source: str, column: str, role: str) -> None:
        self.columns.append({"file": source, "column": column, "role": role})


def _of_edge_columns(raw: RawColumns) -> dict[int, str]:
    if (roles := raw.roles) is None:
        return {}
    words = {
        column: role
        for column, role in roles.of.items()
        if role.startswith("left out: ") and role not in PLAIN
    }
    words |= dict.fromkeys(roles.columns(IDENTIFYING), "left out: ids or names")
    words |= {c: roles.of[c] + NOTATIONS.get(roles.notations.get(c, ""), "") for c in raw.kept}
    return words if raw.time is None else words | {raw.time.column: raw.time.in_words}


def _roles_in_words(roles: Roles, fitted: FittedFeatures) -> dict[int, str]:
    table = roles.table
    words = {
        column: role for column, role in roles.of.items() if column not in table.added_columns or role == "id"
    }
    for block in fitted.blocks:
        if isinstance(block, ColumnBlock):
            for title, detail in zip(block.titles, block.describe(), strict=True):
                column = table.titled(title)
                assert column is not None
                words[column] = block.role + detail + NOTATIONS.get(roles.notations.get(column, ""), "")
    return words
