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
        str | Sequence[str], Option("Of --database: only these. Default: all but views.", "NAMES", list[str])
    ] = ()
    skip_tables: Annotated[
        str | Sequence[str], Option("Of --database: not these, such as 'task_*'.", "NAMES", list[str])
    ] = ()
    source_column: Annotated[str | None, column("One end of each edge.")] = None
    target_column: Annotated[str | None, column("The other end.")] = None
    weight_column: Annotated[str | None, column("Each edge's weight. Default: one named weight.")] = None
    relation_column: Annotated[str | None, column("Each edge's relation, as in a table of triples.")] = None
    time_column: Annotated[
        Columns, _columns("When each edge or node appeared. Default: one named time, date or timestamp.")
    ] = ()
    edges_format: Annotated[str | None, _choice("edges_format", "Of --edges. Default: as found.")] = None
    list_separator: Annotated[
        str | None, Option("Between several ids in one cell of --edges: ';', '|', ',', space or none.")
    ] = None
    no_weights: Annotated[bool, Option("Every edge counts once, and alike.")] = False
    undirected: Annotated[bool, Option("Edges have no direction.")] = False
    directed: Annotated[bool, Option("Edges have one. Default: told from them.")] = False
    id_column: Annotated[str | None, column("The ids that the edges refer to.")] = None
    label_column: Annotated[str | None, column("Kept for scoring, and never a feature.")] = None
    graph_column: Annotated[str | None, column("Each node's graph; makes a set of graphs.")] = None
    smiles_column: Annotated[str | None, column("The SMILES in --molecules.")] = None
    numbers: Annotated[Columns, _columns("Read as numbers.")] = ()
    categories: Annotated[Columns, _columns("Read as categories.")] = ()
    text: Annotated[Columns, _columns("Read as free text.")] = ()
    ignore: Annotated[Columns, _columns("Left out.")] = ()
    show: Annotated[Columns, _columns("Shown beside the id in tables to fill in.")] = ()
    keep_label: Annotated[
        str | Sequence[str],
        Option("A label such as NA that is a class. May be repeated.", "LABEL", list[str]),
    ] = ()
    text_method: Annotated[str, _choice("text_method", "How words become features.")] = "tfidf"
    text_features: Annotated[int, Option("The most features of a text column.")] = TEXT_FEATURES
    text_model: Annotated[
        str | os.PathLike[str] | None,
        Option("Also embed the text columns, with this sentence-embedding model.", "NAME|FOLDER"),
    ] = None
    edges_header: Annotated[bool | None, Option("Whether the first row names the columns.")] = None
    nodes_header: Annotated[bool | None, Option("The same, for the node table.")] = None
    separator: Annotated[str | None, Option("tab, space, ',', ';' or '|'. Default: as found.")] = None
    decimal: Annotated[str | None, Option("The decimal mark, '.' or ','. Default: as found.")] = None
    date_order: Annotated[
        str | None, _choice("date_order", "Of dates such as 01/02/2024. Default: as found.")
    ] = None
    encoding: Annotated[str, Option("Of the text files, such as cp1252 or utf-16.", "NAME")] = "utf-8"
    drop_unknown: Annotated[bool, Option("Drop and count rows with an unknown id.")] = False
    memory: Annotated[str, Option("DuckDB's share; the rest spills to disk.", "SIZE")] = "2GB"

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
            raise PGCLError(f"--text-features is from 1 to {MAX_FEATURES:,}, not {self.text_features:,}.")
        if self._separator not in (None, *"\t ,;|"):
            raise PGCLError(f"--separator is tab, space, ',', ';' or '|', not {self.separator!r}.")
        for name, allowed in CHOICES.items():
            if (given := getattr(self, name)) not in (None, *allowed):
                raise PGCLError(
                    f"--{name.replace('_', '-')} is {' or '.join(map(repr, allowed))}, not {given!r}."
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
