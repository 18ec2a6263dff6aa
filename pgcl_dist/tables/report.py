"""What an import took each column for, and what it merged or dropped."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from pgcl_dist.tables.reading.table import Table

COUNTS = {
    "edge_rows": "rows of edges read",
    "repeated_edges": "repeated or reversed edges merged",
    "self_loops": "self-loops dropped",
    "unknown_edges": "edges with an unknown or empty id dropped",
    "unknown_feature_rows": "entries of the feature map with an unknown id dropped",
    "isolated_nodes": "nodes with no edge kept",
    "nodes_without_feature_ids": "nodes that the feature map does not list",
    "missing_values": "missing feature values filled in",
    "unseen_categories": "categories that the preparation had not seen, left as zeros",
    "unseen_feature_ids": "feature ids that the preparation had not seen, dropped",
}
MAX_LISTED = 6


@dataclass
class Report:
    columns: list[dict[str, str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add_table(self, table: Table, roles: dict[int, str]) -> None:
        for role, run in groupby(sorted(roles), key=roles.__getitem__):
            titles = [table.title(column) for column in run]
            if len(titles) > MAX_LISTED:
                titles = [f"{titles[0]} to {titles[-1]} ({len(titles):,} columns)"]
            for title in titles:
                self.add_column(table.name, title, role)
        if table.title_rows:
            self.notes.append(f"{table.name}: passed over {table.title_rows} row(s) of text above the table.")
        if not table.has_header:
            self.notes.append(f"{table.name}: no header; the first row is data.")

    def add_column(self, source: str, column: str, role: str) -> None:
        self.columns.append({"file": source, "column": column, "role": role})
