"""`pgcl import`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from pgcl_dist.cli.app import Json, app, report


def _column(help_text: str) -> object:
    return Option(metavar="COLUMN", help=help_text)


def _columns(help_text: str) -> object:
    return Option(metavar="COLUMNS", help=help_text)


@app.command("import")
def import_command(
    context: Context,
    edges: Annotated[Path, Option(help="The edge table: CSV, TSV, either gzipped, or Parquet.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder of the new store.")],
    nodes: Annotated[Path | None, Option(help="The node table: ids, features, perhaps labels.")] = None,
    features: Annotated[
        Path | None, Option(help="A .npy or .npz matrix, or a JSON map from id to feature ids.")
    ] = None,
    like: Annotated[
        str | None, Option(metavar="STORE|ENCODER", help="Prepare the features as they were for this one.")
    ] = None,
    source_column: Annotated[str | None, _column("One end of each edge.")] = None,
    target_column: Annotated[str | None, _column("The other end.")] = None,
    id_column: Annotated[str | None, _column("The ids that the edges refer to.")] = None,
    label_column: Annotated[str | None, _column("Kept for scoring, and never a feature.")] = None,
    graph_column: Annotated[str | None, _column("Each node's graph; makes a set of graphs.")] = None,
    numbers: Annotated[list[str] | None, _columns("Read as numbers.")] = None,
    categories: Annotated[list[str] | None, _columns("Read as categories.")] = None,
    text: Annotated[list[str] | None, _columns("Read as free text.")] = None,
    ignore: Annotated[list[str] | None, _columns("Left out.")] = None,
    show: Annotated[list[str] | None, _columns("Shown beside the id in tables to fill in.")] = None,
    text_method: Annotated[str | None, Option(metavar="tfidf|hashing", help="Default: tfidf.")] = None,
    text_features: Annotated[
        int | None, Option(help="Most features of a text column. Default: 8192.")
    ] = None,
    edges_header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None,
    nodes_header: Annotated[bool | None, Option(help="The same, for the node table.")] = None,
    separator: Annotated[str | None, Option(help="tab, space, ',', ';' or '|'. Default: as found.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','. Default: as found.")] = None,
    encoding: Annotated[str, Option(help="Of the text files, such as cp1252 or utf-16.")] = "utf-8",
    drop_unknown: Annotated[
        bool, Option("--drop-unknown", help="Drop and count rows with an unknown id.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the store at --out.")] = False,
    memory: Annotated[
        str | None, Option(help="DuckDB's share; the rest spills to disk. Default: 2GB.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn your own tables into a graph store.

    Usual column names need no option. A COLUMN is a name or a position (1 is the first, -1 the last).
    COLUMNS are several, with commas between them, or a range as FIRST:LAST.
    """
    from pgcl_dist.api.importing import import_tables

    arguments = {name: value for name, value in context.params.items() if name != "as_json"}
    report(lambda: import_tables(**arguments), as_json)
