"""`pgcl import`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pgcl_dist.cli.app import Json, app
from pgcl_dist.cli.calling import call
from pgcl_dist.cli.options import DropUnknown, Encoding, KeepLabel, column, columns, files


@app.command("import")
def import_command(
    out: Annotated[str, Option(metavar="DIR", help="The folder of the new store.")],
    edges: Annotated[
        list[Path] | None,
        files("A table (CSV, Parquet, .xlsx, a folder), GraphML, GEXF or .mtx. Types: user:movie=FILE."),
    ] = None,
    nodes: Annotated[
        list[Path] | None, files("The node table: ids, features, perhaps labels. With types: movie=FILE.")
    ] = None,
    features: Annotated[
        list[Path] | None,
        files("A .npy, .npz or .mtx matrix, a JSON map of feature ids, or a table of id,feature,value."),
    ] = None,
    molecules: Annotated[
        list[Path] | None, files("In place of those three: a table of SMILES, or an SDF file.")
    ] = None,
    like: Annotated[
        str | None, Option(metavar="STORE|ENCODER", help="Prepare the features as they were for this one.")
    ] = None,
    append: Annotated[
        str | None,
        Option(metavar="STORE", help="The tables hold what is new; --out gets this store and that."),
    ] = None,
    source_column: Annotated[str | None, column("One end of each edge.")] = None,
    target_column: Annotated[str | None, column("The other end.")] = None,
    weight_column: Annotated[str | None, column("Each edge's weight. Default: one named weight.")] = None,
    relation_column: Annotated[str | None, column("Each edge's relation, as in a table of triples.")] = None,
    edges_format: Annotated[
        str | None,
        Option(metavar="table|adjacency-list|adjacency-matrix", help="Of --edges. Default: as found."),
    ] = None,
    list_separator: Annotated[
        str | None, Option(help="Between several ids in one cell of --edges: ';', '|', ',', space or none.")
    ] = None,
    no_weights: Annotated[bool, Option("--no-weights", help="Every edge counts once, and alike.")] = False,
    undirected: Annotated[bool, Option("--undirected", help="Edges have no direction.")] = False,
    directed: Annotated[bool, Option("--directed", help="Edges have one. Default: told from them.")] = False,
    id_column: Annotated[str | None, column("The ids that the edges refer to.")] = None,
    label_column: Annotated[str | None, column("Kept for scoring, and never a feature.")] = None,
    graph_column: Annotated[str | None, column("Each node's graph; makes a set of graphs.")] = None,
    smiles_column: Annotated[str | None, column("The SMILES in --molecules.")] = None,
    numbers: Annotated[list[str] | None, columns("Read as numbers.")] = None,
    categories: Annotated[list[str] | None, columns("Read as categories.")] = None,
    text: Annotated[list[str] | None, columns("Read as free text.")] = None,
    ignore: Annotated[list[str] | None, columns("Left out.")] = None,
    show: Annotated[list[str] | None, columns("Shown beside the id in tables to fill in.")] = None,
    keep_label: KeepLabel = None,
    text_method: Annotated[str | None, Option(metavar="tfidf|hashing", help="Default: tfidf.")] = None,
    text_features: Annotated[
        int | None, Option(help="Most features of a text column. Default: 8192.")
    ] = None,
    text_model: Annotated[
        str | None,
        Option(
            metavar="NAME|FOLDER", help="Also embed the text columns, with this sentence-embedding model."
        ),
    ] = None,
    workers: Annotated[int, Option(help="Ray workers that share the text model's work.")] = 1,
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the text model runs.")] = "auto",
    edges_header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None,
    nodes_header: Annotated[bool | None, Option(help="The same, for the node table.")] = None,
    separator: Annotated[str | None, Option(help="tab, space, ',', ';' or '|'. Default: as found.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','. Default: as found.")] = None,
    date_order: Annotated[
        str | None, Option(metavar="dmy|mdy", help="Of dates such as 01/02/2024. Default: as found.")
    ] = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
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
    call("import_tables", locals())
