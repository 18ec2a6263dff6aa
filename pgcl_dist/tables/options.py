"""What a user may say about their tables. `pgcl import` has one option for each field."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import Relation
from pgcl_dist.tables.reading import dates, names
from pgcl_dist.tables.reading.database import MEMORY_LIMIT
from pgcl_dist.tables.reading.layout import SEPARATORS, Hints

MAX_FEATURES = 200_000
TEXT_FEATURES = 8192
EDGES_FORMATS = ("table", "adjacency-list", "adjacency-matrix")
LIST_SEPARATORS = (";", "|", ",", "space", "none")

Columns = str | Sequence[str]
"""Names or positions: a list, or one text with commas. `first:last` is a range."""


@dataclass(frozen=True)
class ImportOptions:
    source_column: str | None = None
    target_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    graph_column: str | None = None
    numbers: Columns = ()
    categories: Columns = ()
    text: Columns = ()
    ignore: Columns = ()
    show: Columns = ()
    keep_label: str | Sequence[str] = ()
    text_method: Literal["tfidf", "hashing"] = "tfidf"
    text_features: int = TEXT_FEATURES
    edges_header: bool | None = None
    nodes_header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    drop_unknown: bool = False
    memory: str = MEMORY_LIMIT
    weight_column: str | None = None
    no_weights: bool = False
    undirected: bool = False
    directed: bool = False
    edges_format: str | None = None
    relation_column: str | None = None
    list_separator: str | None = None
    date_order: str | None = None
    text_model: str | os.PathLike[str] | None = None
    usual_relation_columns: tuple[str, ...] = ()
    """From a schema: a table that has one of these takes it for its relation column."""
    option_prefix: str = "--"
    """What messages put before `nodes`, `edges` and `features`, such as `--new-`."""

    def __post_init__(self) -> None:
        if self.undirected and self.directed:
            raise PGCLError("Give --directed or --undirected, not both.")
        if self.no_weights and self.weight_column is not None:
            raise PGCLError("Give --weight-column or --no-weights, not both.")
        if self.text_method not in ("tfidf", "hashing"):
            raise PGCLError(f"--text-method is tfidf or hashing, not {self.text_method!r}.")
        if not 0 < self.text_features <= MAX_FEATURES:
            raise PGCLError(f"--text-features is from 1 to {MAX_FEATURES:,}, not {self.text_features:,}.")
        if self.decimal not in (None, ".", ","):
            raise PGCLError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self._separator not in (None, *SEPARATORS, " "):
            raise PGCLError(f"--separator is tab, space, ',', ';' or '|', not {self.separator!r}.")
        choices = {
            "edges_format": EDGES_FORMATS,
            "list_separator": LIST_SEPARATORS,
            "date_order": tuple(dates.ORDERS),
        }
        for name, allowed in choices.items():
            if (given := getattr(self, name)) not in (None, *allowed):
                raise PGCLError(
                    f"--{name.replace('_', '-')} is {' or '.join(map(repr, allowed))}, not {given!r}."
                )

    def flag(self, table: str) -> str:
        """The option by which the user gives `nodes`, `edges` or `features`."""
        return self.option_prefix + table

    @property
    def names_edge_columns(self) -> bool:
        return any(name is not None for name in (*self._edge_columns, self.graph_column))

    @property
    def _edge_columns(self) -> tuple[str | None, ...]:
        return self.source_column, self.target_column, self.weight_column, self.relation_column

    @property
    def _separator(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)

    def hints(self, header: bool | None, *column_names: str | None) -> Hints:
        given = tuple(str(name) for name in column_names if name is not None)
        return Hints(header, self.encoding, given, separator=self._separator)

    def edge_hints(self, relation: Relation) -> Hints:
        of_types = (*names.of_type(relation.source), *names.of_type(relation.target))
        hints = self.hints(self.edges_header, *self._edge_columns, *of_types)
        return replace(hints, min_columns=2, allow_short_rows=True)


def as_list(columns: Columns) -> list[str]:
    return [str(columns)] if isinstance(columns, str | int) else [str(column) for column in columns]
