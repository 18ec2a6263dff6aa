"""`import`: a user's own tables as a graph store."""

from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from pgcl_dist.commands.shared_options import FilePath
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.options import FieldsOf, Option, command, files
from pgcl_dist.tables.options import ImportOptions

if TYPE_CHECKING:
    from pgcl_dist.config import Config
    from pgcl_dist.ops.rows import RowMapper
    from pgcl_dist.tables.graph_reader import ImportContext


Edges = Annotated[
    Any,
    files(
        "The edges: CSV, Parquet, .xlsx, a folder, GraphML, GEXF or .mtx. With types: user:movie=FILE.",
        "It may also be a DataFrame, or a NetworkX graph, or a list of graphs as a set. With types, it is a "
        'dict from `"user:movie"` or `("user", "rates", "movie")` to tables.',
    ),
]
Nodes = Annotated[
    Any,
    files(
        "The node table: ids, features, perhaps labels. With types: movie=FILE.",
        "It may also be a DataFrame. Several are a list of `Path`s or DataFrames, since strings are ids. "
        "With types, it is a dict from a type's name to these.",
    ),
]
Features = Annotated[
    Any,
    files(
        "Node features: a .npy, .npz or .mtx matrix, a JSON map of feature ids, or rows of id,feature,value.",
        "It may also be an array, a dict or a DataFrame; with types, a dict from a type's name to these.",
    ),
]


@command("import")
def import_tables(
    edges: Edges = None,
    nodes: Nodes = None,
    features: Features = None,
    *,
    database: Annotated[
        FilePath | None,
        Option(
            "Import a whole database instead: a SQLite or DuckDB file, a folder of CSV or Parquet tables, or "
            "postgresql://USER@HOST/NAME.",
            "SOURCE",
        ),
    ] = None,
    molecules: Annotated[Any, files("Import molecules instead: a table of SMILES, or an SDF file.")] = None,
    out: Annotated[
        FilePath | None, Option("The folder of the new store. Default: one in the cache.", "DIR")
    ] = None,
    schema: Annotated[
        FilePath | None,
        Option("A file that says what each column is for. --dry-run prints one to edit.", "FILE.yaml", Path),
    ] = None,
    dry_run: Annotated[bool, Option("Check the tables, print their schema, and write nothing.")] = False,
    like: Annotated[
        Any, Option("Read the tables and make the features as for this store or encoder.", "STORE|ENCODER")
    ] = None,
    append: Annotated[
        Any, Option("Add the tables' rows to a copy of this store, written to --out.", "STORE")
    ] = None,
    overwrite: Annotated[bool, Option("Replace the store at --out.")] = False,
    workers: Annotated[int, Option("How many Ray workers run --text-model.")] = 1,
    device: Annotated[str, Option("Where --text-model runs.", "auto|cpu|cuda")] = "auto",
    **options: Annotated[Any, FieldsOf(ImportOptions)],
) -> Any:
    """Turn your own tables into a graph store.

    Columns with usual names, such as source, target, id and label, need no option. A COLUMN is a name or
    a position (1 is the first, -1 the last). COLUMNS are several with commas between them, or FIRST:LAST.

    Returns:
        An `ImportResult`, with the `store`, its `schema` and a `report`. A `DryRun` has only the last two.

    Example:
        >>> january = pgcl_dist.import_tables("follows.csv", "users.csv", out="january")
        >>> june = pgcl_dist.import_tables(["a.csv", "b.csv"], "june.csv", like=january, out="june")
        >>> june.store.num_features == january.store.num_features
        True
        >>> films = pgcl_dist.import_tables({"user:movie": "ratings.csv"}, {"movie": "movies.csv"})
        >>> shop = pgcl_dist.import_tables(database="shop.db", out="graph")
    """
    from pgcl_dist.config import load_config
    from pgcl_dist.tables.import_job import check_out, run_import

    settings, config = _settings(options), load_config(workers=workers, device=device)
    path = None if out is None or dry_run else check_out(out, overwrite)
    if molecules is not None and not (edges is nodes is features is append is None):
        raise PGCLError(
            "--molecules is imported on its own: leave out --edges, --nodes, --features and --append."
        )
    if molecules is None and settings.smiles_column is not None:
        raise PGCLError("--smiles-column names a column of a table of molecules, so it needs --molecules.")
    if database is not None and not (edges is nodes is features is molecules is None):
        raise PGCLError(
            "--database supplies all the tables: leave out --edges, --nodes, --features and --molecules."
        )
    if database is None and (option := settings.first_given("tables", "skip_tables")):
        raise PGCLError(f"{option} chooses tables of a database, so it needs --database.")
    context = _context(schema, like, append, path)
    if edges is molecules is database is None and (append is None or nodes is features is None):
        raise PGCLError(
            "Give the edge table with --edges." + " Or give new nodes with --nodes." * bool(append)
        )
    tables, mapper = (edges, nodes, features, molecules), partial(_text_mapper, config)
    return run_import(
        *tables,
        source=database,
        options=settings,
        context=context,
        out=path,
        overwrite=overwrite,
        dry_run=dry_run,
        make_mapper=mapper,
    )


def _settings(options: dict[str, Any]) -> ImportOptions:
    known = [field.name for field in fields(ImportOptions) if get_origin(field.type) is Annotated]
    for option in options.keys() - known:
        raise PGCLError(f"Unknown option '{option}'.{did_you_mean(option, known)}")
    return ImportOptions(**{name: value for name, value in options.items() if value is not None})


def _context(schema: FilePath | None, like: Any, append: Any, out: Path | None) -> "ImportContext":
    from pgcl_dist.config import TrackingConfig
    from pgcl_dist.graph.ids import InstanceIds
    from pgcl_dist.graph.store import GraphStore, is_store
    from pgcl_dist.runs.saved_encoder import find_encoder, is_mlflow_address
    from pgcl_dist.storage.jobs import existing_path
    from pgcl_dist.tables.graph_reader import ImportContext
    from pgcl_dist.tables.schema import Schema, preparation_folder

    if like is not None and append is not None:
        raise PGCLError("--append prepares the features as its store did, so leave out --like.")
    if schema is not None and not (like is append is None):
        raise PGCLError("--like and --append bring their own schema, so leave out --schema.")
    if append is not None:
        if not is_store(folder := _folder_of(append)):
            raise PGCLError(f"There is no store at {append}, which --append names.")
        if out is not None and out.resolve().is_relative_to(folder.resolve()):
            raise PGCLError(
                f"--append never changes {folder}, which its encoders need. Choose an --out outside it."
            )
        return ImportContext.growing(InstanceIds(GraphStore(folder)))
    if like is None:
        return ImportContext(None if schema is None else Schema.read(existing_path(schema)))
    if not (preparation_folder(folder := _folder_of(like)) or is_store(folder)):
        if not (folder.exists() or is_mlflow_address(like)):
            raise PGCLError(f"There is no store or encoder at {like}, which --like names.")
        folder = find_encoder(like, TrackingConfig())  # a run's folder or an MLflow address
    return ImportContext.like(folder)


def _folder_of(address: Any) -> Path:
    """A local copy, if it is on S3."""
    from pgcl_dist.graph.store import GraphStore
    from pgcl_dist.storage.jobs import existing_path
    from pgcl_dist.storage.remote import fetch_folder, is_remote

    if isinstance(address, GraphStore):
        return address.path
    return fetch_folder(str(address)) if is_remote(address) else existing_path(address)


def _text_mapper(config: "Config") -> "RowMapper":
    from pgcl_dist.ops.rows import RowMapper
    from pgcl_dist.runs.devices import local_device, uses_ray

    if not uses_ray(config):
        return RowMapper(device=local_device(config))
    from pgcl_dist.cluster.mapper import ClusterMapper

    return ClusterMapper(config)
