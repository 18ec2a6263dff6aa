"""`import`: a user's own tables as a graph store."""

import re
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from rich.console import Group
from rich.table import Table

from pgcl_dist.commands.results import line
from pgcl_dist.commands.shared_options import FilePath
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.options import FieldsOf, Option, command, files
from pgcl_dist.tables.options import ImportOptions

if TYPE_CHECKING:
    from pgcl_dist.config import Config
    from pgcl_dist.graph.relations import Relation
    from pgcl_dist.graph.store import GraphStore
    from pgcl_dist.ops.rows import RowMapper
    from pgcl_dist.tables.importer import Basis
    from pgcl_dist.tables.report import Report
    from pgcl_dist.tables.schema import Schema

_STORE_ENTRY = re.compile(
    r"(indptr|indices|graph_ptr|labels|x|x_\w+|relation_\w+|vectors_\w+|node_types)\.npy|(store|labels|ids|checksums)\.json|ids\.parquet|preparation"
)

Edges = Annotated[
    Any,
    files(
        "A table (CSV, Parquet, .xlsx, a folder), GraphML, GEXF or .mtx. Types: user:movie=FILE.",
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
        "A .npy, .npz or .mtx matrix, a JSON map of feature ids, or a table of id,feature,value.",
        "It may also be an array, a dict or a DataFrame; with types, a dict from a type's name to these.",
    ),
]


@dataclass(frozen=True)
class ImportResult:
    """The new `store`, its `schema`, and a `report` of what was merged or dropped."""

    store: "GraphStore"
    schema: "Schema"
    report: "Report"

    def __fspath__(self) -> str:
        return str(self.store.path)

    def to_dict(self) -> dict[str, Any]:
        from pgcl_dist.graph.labels import UNLABELLED, has_labels, load_labels
        from pgcl_dist.tables.report import COUNTS

        store = self.store
        labels = load_labels(store) if has_labels(store) else None
        return {
            "num_nodes": store.num_nodes,
            "num_edges": store.num_pairs,
            "num_features": store.num_features,
            "num_graphs": store.num_graphs,
            "num_classes": len(labels.class_names) if labels else 0,
            "num_labelled": int((labels.y != UNLABELLED).sum()) if labels else 0,
            "store": str(store.path),
            "types": [
                {
                    "name": kind.name,
                    "num_nodes": kind.num_nodes,
                    "num_features": kind.width * (not kind.is_structural),
                }
                for kind in store.types
                if kind.name
            ],
            "relations": [
                {
                    "name": relation.title,
                    "directed": relation.is_directed,
                    "weighted": relation.is_weighted,
                    "num_positive": relation.num_positive,
                    "num_negative": relation.num_negative,
                }
                for relation in store.relations.listed
            ],
            "schema": self.schema.to_dict(),
            "columns": self.report.columns,
            "counts": {name: self.report.counts[name] for name in COUNTS},
            "notes": self.report.notes,
        }

    def __rich__(self) -> Group:
        from pgcl_dist.tables.report import COUNTS

        columns = Table("File", "Column", "Taken for", box=None, padding=(0, 2, 0, 0))
        previous = None
        for row in self.report.columns:
            columns.add_row(
                *map(line, ("" if row["file"] == previous else row["file"], row["column"], row["role"]))
            )
            previous = row["file"]
        result = self.to_dict()
        sizes = [
            f"{result[f'num_{name}']:,} {name}"
            for name in ("graphs", "nodes", "edges", "features")
            if result[f"num_{name}"] is not None
        ]
        if result["num_classes"]:
            sizes.append(f"{result['num_labelled']:,} labels of {result['num_classes']:,} classes")
        counts = [f"{count:,} {COUNTS[name]}" for name, count in result["counts"].items() if count]
        types = [
            f"{kind['name']}: {kind['num_nodes']:,} nodes, {kind['num_features']:,} features"
            for kind in result["types"]
        ]
        relations = [] if self.store.is_graph_set else map(self._in_words, self.store.relations.listed)
        lines = [
            "",
            *types,
            *relations,
            *counts,
            *self.report.notes,
            "",
            f"Wrote {self.store.path}: {', '.join(sizes)}.",
        ]
        return Group(columns, *map(line, lines))

    def _in_words(self, relation: "Relation") -> str:
        text = relation.in_words
        if reason := self.report.reasons.get(relation.title):
            text += f" ({reason}; --{'un' * bool(relation.is_directed)}directed overrules)"
        return f"{relation.title}: {text}" if relation.title else text


@dataclass(frozen=True)
class DryRun:
    """The `schema` that an import would use. Its summary is a YAML file, which `--schema` takes."""

    schema: "Schema"
    report: "Report"

    def to_dict(self) -> dict[str, Any]:
        return {"schema": self.schema.to_dict(), "columns": self.report.columns, "notes": self.report.notes}

    def __rich__(self) -> Group:
        notes = (f"# {note}" for note in self.report.notes)
        return Group(*map(line, [*self.schema.to_yaml().splitlines(), *notes]))


@command("import")
def import_tables(
    edges: Edges = None,
    nodes: Nodes = None,
    features: Features = None,
    *,
    molecules: Annotated[Any, files("In place of those three: a table of SMILES, or an SDF file.")] = None,
    out: Annotated[
        FilePath | None, Option("The folder of the new store. Default: one in the cache.", "DIR")
    ] = None,
    schema: Annotated[
        FilePath | None, Option("What each column is for, as --dry-run prints it.", "FILE.yaml", Path)
    ] = None,
    dry_run: Annotated[bool, Option("Check the tables, print their schema, and write nothing.")] = False,
    like: Annotated[Any, Option("Use the schema and the features of this one.", "STORE|ENCODER")] = None,
    append: Annotated[
        Any, Option("The tables hold what is new; --out gets this store and that.", "STORE")
    ] = None,
    overwrite: Annotated[bool, Option("Replace the store at --out.")] = False,
    workers: Annotated[int, Option("Ray workers that share a text model's work.")] = 1,
    device: Annotated[str, Option("Where a text model runs.", "auto|cpu|cuda")] = "auto",
    **options: Annotated[Any, FieldsOf(ImportOptions)],
) -> Any:
    """Turn your own tables into a graph store.

    Usual column names need no option. A COLUMN is a name or a position (1 is the first, -1 the last).
    COLUMNS are several, with commas between them, or a range as FIRST:LAST.

    Returns:
        An `ImportResult`, with the `store`, its `schema` and a `report`. A `DryRun` has only the last two.

    Example:
        >>> january = pgcl_dist.import_tables("follows.csv", "users.csv", out="january")
        >>> june = pgcl_dist.import_tables(["a.csv", "b.csv"], "june.csv", like=january, out="june")
        >>> june.store.num_features == january.store.num_features
        True
        >>> films = pgcl_dist.import_tables({"user:movie": "ratings.csv"}, {"movie": "movies.csv"})
    """
    from pgcl_dist.config import load_config
    from pgcl_dist.storage.cache import cache_dir
    from pgcl_dist.tables.extras import needing_extra
    from pgcl_dist.tables.importer import Import, write_import
    from pgcl_dist.tables.reading.database import open_database
    from pgcl_dist.tables.reading.graph_files import is_networkx, tables_of

    settings, config = _settings(options), load_config(workers=workers, device=device)
    path = None if out is None or dry_run else _check_out(out, overwrite)
    if molecules is not None and not (edges is nodes is features is append is None):
        raise PGCLError(
            "--molecules makes a set of its own: leave out --edges, --nodes, --features and --append."
        )
    if molecules is None and settings.smiles_column is not None:
        raise PGCLError("--smiles-column names a column of --molecules. Give that table.")
    basis = _basis(schema, like, append, path)
    if edges is molecules is None and (append is None or nodes is features is None):
        raise PGCLError(
            "Give the edge table with --edges." + " Or give new nodes with --nodes." * bool(append)
        )
    if is_networkx(edges):
        if nodes is not None:
            raise PGCLError("A NetworkX graph brings its own nodes; give their columns as node attributes.")
        if not (settings.directed or settings.undirected or basis.schema or isinstance(edges, list | tuple)):
            settings = replace(settings, directed=edges.is_directed(), undirected=not edges.is_directed())
        weight = basis.schema.of_relation("").weight if basis.schema else None
        edges, nodes = tables_of(edges, settings.label_column, settings.weight_column or weight)
    if dry_run:
        settings = replace(settings, text_model=None)  # it changes no schema, and would be downloaded

    # Scratch files and the draft lie on the store's own disk, and no folder is made until all is well.
    near = cache_dir("stores") if path is None else next(filter(Path.is_dir, path.parents))
    with open_database(near, settings.memory, path) as database:
        if molecules is None:
            imported = Import(database, settings, basis, partial(_text_mapper, config)).read(
                edges, nodes, features
            )
        else:
            with needing_extra("molecules", "--molecules"):
                from pgcl_dist.tables.molecules.importer import read_molecules
            imported = read_molecules(database, settings, basis, molecules)
        (draft := database.folder / "store").mkdir()
        settled = write_import(imported, basis, draft, "graph" if path is None else path.name, dry_run)
        if dry_run:
            return DryRun(settled, imported.report)
        return ImportResult(_publish(draft, path, overwrite), settled, imported.report)


def _settings(options: dict[str, Any]) -> ImportOptions:
    known = [field.name for field in fields(ImportOptions) if get_origin(field.type) is Annotated]
    for option in options.keys() - known:
        raise PGCLError(f"Unknown option '{option}'.{did_you_mean(option, known)}")
    return ImportOptions(**{name: value for name, value in options.items() if value is not None})


def _basis(schema: FilePath | None, like: Any, append: Any, out: Path | None) -> "Basis":
    from pgcl_dist.config import TrackingConfig
    from pgcl_dist.graph.ids import InstanceIds
    from pgcl_dist.graph.store import GraphStore, is_store
    from pgcl_dist.runs.saved_encoder import find_encoder, is_mlflow_address
    from pgcl_dist.storage.jobs import existing_path
    from pgcl_dist.tables.importer import Basis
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
                f"--append leaves {folder} as it is, for its encoders. Choose an --out outside it."
            )
        return Basis.growing(InstanceIds(GraphStore(folder)))
    if like is None:
        return Basis(None if schema is None else Schema.read(existing_path(schema)))
    if not (preparation_folder(folder := _folder_of(like)) or is_store(folder)):
        if not (folder.exists() or is_mlflow_address(like)):
            raise PGCLError(f"There is no store or encoder at {like}, which --like names.")
        folder = find_encoder(like, TrackingConfig())  # a run's folder or an MLflow address
    return Basis.like(folder)


def _folder_of(address: Any) -> Path:
    """A local copy, if it is on S3."""
    from pgcl_dist.graph.store import GraphStore
    from pgcl_dist.storage.jobs import existing_path
    from pgcl_dist.storage.remote import fetch_folder, is_remote

    if isinstance(address, GraphStore):
        return address.path
    return fetch_folder(str(address)) if is_remote(address) else existing_path(address)


def _check_out(out: FilePath, overwrite: bool) -> Path:
    from pgcl_dist.graph.store import is_store
    from pgcl_dist.storage.files import contents
    from pgcl_dist.storage.jobs import lasting_path
    from pgcl_dist.storage.remote import is_remote

    if is_remote(out):
        raise PGCLError("--out must be a local folder. Import there, then copy the folder to S3.")
    path = lasting_path(out)
    if path.is_file():
        raise PGCLError(f"--out must be a folder, and {path} is a file.")
    entries = [entry.name for entry in contents(path)]
    if is_store(path) and not overwrite:
        raise PGCLError(f"There is already a store at {path}. Choose another --out, or pass --overwrite.")
    foreign = [name for name in entries if not (is_store(path) and _STORE_ENTRY.fullmatch(name))]
    if foreign:
        raise PGCLError(
            f"{path} holds {foreign[0]}, which is no part of a store. Choose a new or empty folder."
        )
    if path == Path.cwd():
        raise PGCLError(
            "--out cannot be the current folder, as the finished store takes that folder's place."
        )
    return path


def _publish(draft: Path, out: Path | None, overwrite: bool) -> "GraphStore":
    """Moves a finished store to `out`, or else into the cache."""
    from pgcl_dist.graph.store import GraphStore
    from pgcl_dist.storage.cache import cached_folder
    from pgcl_dist.storage.checksums import CHECKSUMS, digest, digest_files
    from pgcl_dist.storage.files import atomic_folder

    def move_to(folder: Path) -> None:
        for entry in draft.iterdir():
            entry.rename(folder / entry.name)

    if out is None:
        return GraphStore(cached_folder("stores", digest("tables", digest_files(draft / CHECKSUMS)), move_to))
    with atomic_folder(_check_out(out, overwrite), replace=True) as folder:
        move_to(folder)
    return GraphStore(out)


def _text_mapper(config: "Config") -> "RowMapper":
    from pgcl_dist.ops.rows import RowMapper
    from pgcl_dist.runs.devices import local_device, uses_ray

    if not uses_ray(config):
        return RowMapper(device=local_device(config))
    from pgcl_dist.cluster.mapper import ClusterMapper

    return ClusterMapper(config)
