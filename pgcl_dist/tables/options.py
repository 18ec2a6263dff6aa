"""What a user may say about their tables. Each field is declared here as an option of `pgcl import`.

`pgcl --help` reads this file, so it loads no large library.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, column
from pgcl_dist.tables.reading import names

if TYPE_CHECKING:
    from pgcl_dist.graph.relations import Relation
    from pgcl_dist.tables.reading.layout import Hints

MAX_FEATURES = 200_000
TEXT_FEATURES = 8192
CHOICES = {
    "edges_format": ("table", "adjacency-list", "adjacency-matrix"),
    "list_separator": (";", "|", ",", "space", "none"),
    "date_order": ("dmy", "mdy"),
    "decimal": (".", ","),
    "text_method": ("tfidf", "hashing"),
}
KIND_OPTIONS = {"numbers": "number", "categories": "category", "text": "text"}

Columns = str | Sequence[str]
"""Names or positions: a list, or one text with commas. `first:last` is a range."""


def _columns(help: str) -> Option:
    return Option(help, "COLUMNS", list[str])


def _choice(name: str, help: str) -> Option:
    return Option(help, "|".join(CHOICES[name]))


@dataclass(frozen=True)
class ImportOptions:
    """Those about columns, direction and number formats overrule the schema, and end up in the store's."""

    tables: Annotated[
        str | Sequence[str],
        Option("Import only these tables of --database. Default: all, but no views.", "NAMES", list[str]),
    ] = ()
    skip_tables: Annotated[
        str | Sequence[str],
        Option("Leave out these tables of --database, such as 'task_*'.", "NAMES", list[str]),
    ] = ()
    source_column: Annotated[str | None, column("The id of the node where each edge starts.")] = None
    target_column: Annotated[str | None, column("The id of the node where each edge ends.")] = None
    weight_column: Annotated[str | None, column("Each edge's weight. Default: one named weight.")] = None
    relation_column: Annotated[str | None, column("Each edge's relation, as in a table of triples.")] = None
    time_column: Annotated[
        Columns, _columns("When each edge or node appeared. Default: one named time, date or timestamp.")
    ] = ()
    edges_format: Annotated[
        str | None, _choice("edges_format", "The layout of --edges. Default: detected.")
    ] = None
    list_separator: Annotated[
        str | None, Option("What separates several ids in one cell of --edges: ';', '|', ',', space or none.")
    ] = None
    no_weights: Annotated[bool, Option("Give all edges the same weight, even repeated ones.")] = False
    undirected: Annotated[bool, Option("Read the edges as undirected.")] = False
    directed: Annotated[bool, Option("Read the edges as directed. Default: detected from the edges.")] = False
    id_column: Annotated[str | None, column("The node ids, which the edges refer to.")] = None
    label_column: Annotated[
        str | None, column("The labels. They are kept for scoring, and are never a feature.")
    ] = None
    graph_column: Annotated[
        str | None, column("The graph that each node belongs to, in a set of graphs.")
    ] = None
    smiles_column: Annotated[str | None, column("The SMILES in --molecules.")] = None
    numbers: Annotated[Columns, _columns("Read these columns as numbers.")] = ()
    categories: Annotated[Columns, _columns("Read these columns as categories.")] = ()
    text: Annotated[Columns, _columns("Read these columns as free text.")] = ()
    ignore: Annotated[Columns, _columns("Leave these columns out.")] = ()
    show: Annotated[Columns, _columns("Show these columns beside the id in tables that you label.")] = ()
    keep_label: Annotated[
        str | Sequence[str],
        Option("Keep a label such as NA as a class, not as missing. May be repeated.", "LABEL", list[str]),
    ] = ()
    text_method: Annotated[str, _choice("text_method", "How words become features.")] = "tfidf"
    text_features: Annotated[int, Option("The largest number of features for one text column.")] = (
        TEXT_FEATURES
    )
    text_model: Annotated[
        str | os.PathLike[str] | None,
        Option("Also embed the text columns, with this sentence-embedding model.", "NAME|FOLDER"),
    ] = None
    edges_header: Annotated[
        bool | None, Option("Whether the edge table has a header. Default: detected.")
    ] = None
    nodes_header: Annotated[
        bool | None, Option("Whether the node table has a header. Default: detected.")
    ] = None
    separator: Annotated[
        str | None, Option("What separates the columns: tab, space, ',', ';' or '|'. Default: detected.")
    ] = None
    decimal: Annotated[str | None, Option("The decimal mark, '.' or ','. Default: detected.")] = None
    date_order: Annotated[
        str | None, _choice("date_order", "Whether day or month is first in 01/02/2024. Default: detected.")
    ] = None
    encoding: Annotated[str, Option("The encoding of text files, such as cp1252 or utf-16.", "NAME")] = (
        "utf-8"
    )
    drop_unknown: Annotated[bool, Option("Drop and count rows with an unknown id.")] = False
    memory: Annotated[str, Option("Memory for reading the tables. Beyond it, the disk is used.", "SIZE")] = (
        "2GB"
    )

    usual_relation_columns: tuple[str, ...] = ()
    """From a schema: a table that has one of these takes it for its relation column."""
    infers_unlisted: bool = False
    """Whether the columns that a schema does not list get their kinds inferred, instead of being left out."""
    option_prefix: str = "--"
    """What messages put before `nodes`, `edges` and `features`, such as `--new-`."""

    def __post_init__(self) -> None:
        if self.undirected and self.directed:
            raise PGCLError("Give --directed or --undirected, not both.")
        if self.no_weights and self.weight_column is not None:
            raise PGCLError("Give --weight-column or --no-weights, not both.")
        if not 0 < self.text_features <= MAX_FEATURES:
            raise PGCLError(
                f"--text-features must be from 1 to {MAX_FEATURES:,}, not {self.text_features:,}."
            )
        if self._separator not in (None, *"\t ,;|"):
            raise PGCLError(f"--separator must be tab, space, ',', ';' or '|', not {self.separator!r}.")
        for name, allowed in CHOICES.items():
            if (given := getattr(self, name)) not in (None, *allowed):
                raise PGCLError(
                    f"--{name.replace('_', '-')} must be {' or '.join(map(repr, allowed))}, not {given!r}."
                )

    def flag(self, table: str) -> str:
        """The option by which the user gives `nodes`, `edges` or `features`."""
        return self.option_prefix + table

    @property
    def is_import(self) -> bool:
        """False for the new tables of a prediction: their labels are not read, and they take few options."""
        return self.option_prefix == "--"

    def first_given(self, *fields: str) -> str | None:
        """The option of the first of these fields that the user has set."""
        given = (name for name in fields if getattr(self, name) not in (getattr(ImportOptions, name), []))
        return next((f"--{name.replace('_', '-')}" for name in given), None)

    @property
    def names_edge_columns(self) -> bool:
        return any(name is not None for name in (*self._edge_columns, self.graph_column, self.time_position))

    @property
    def time_position(self) -> str | None:
        """`time_column`, if it is a position. That is one in the edge tables."""
        return next((item for item in as_list(self.time_column) if item.lstrip("-").isdecimal()), None)

    @property
    def _edge_columns(self) -> tuple[str | None, ...]:
        return self.source_column, self.target_column, self.weight_column, self.relation_column

    @property
    def _separator(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)

    def hints(self, header: bool | None, *column_names: str | None) -> "Hints":
        from pgcl_dist.tables.reading.layout import Hints

        given = tuple(str(name) for name in column_names if name is not None)
        return Hints(header, self.encoding, given, separator=self._separator)

    def edge_hints(self, relation: "Relation") -> "Hints":
        of_types = (*names.of_type(relation.source), *names.of_type(relation.target))
        hints = self.hints(self.edges_header, *self._edge_columns, *as_list(self.time_column), *of_types)
        return replace(hints, min_columns=2, allow_short_rows=True)


def as_list(columns: Columns) -> list[str]:
    return [str(columns)] if isinstance(columns, str | int) else [str(column) for column in columns]
