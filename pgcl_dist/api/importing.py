"""`import_tables`: a user's own tables as a graph store."""

import re
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.config import Config, TrackingConfig, load_config
from pgcl_dist.encoder.folder import is_encoder
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.labels import UNLABELLED, has_labels, load_labels
from pgcl_dist.graph.relations import Relation
from pgcl_dist.graph.store import MANIFEST as STORE_MANIFEST
from pgcl_dist.graph.store import PREPARATION, GraphStore, is_store
from pgcl_dist.runs.saved_encoder import Address, find_encoder, is_mlflow_address
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import CHECKSUMS, digest, digest_files
from pgcl_dist.storage.files import atomic_folder, contents
from pgcl_dist.storage.jobs import existing_path, lasting_path
from pgcl_dist.storage.remote import fetch_folder, is_remote
from pgcl_dist.tables.appending import Appending
from pgcl_dist.tables.extras import needing_extra
from pgcl_dist.tables.features.preparation import MANIFEST as PREPARATION_MANIFEST
from pgcl_dist.tables.features.preparation import Preparation, Range, load_preparation
from pgcl_dist.tables.features.ranges import ranges_of_store
from pgcl_dist.tables.importer import Import
from pgcl_dist.tables.molecules.report import MOLECULE_COUNTS
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.graph_files import is_networkx, tables_of
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.report import COUNTS, Report

if TYPE_CHECKING:
    from pgcl_dist.ops.rows import RowMapper

USUAL_DEVIATIONS = 5
ALL_COUNTS = COUNTS | MOLECULE_COUNTS
_STORE_ENTRY = re.compile(
    r"(indptr|indices|graph_ptr|labels|x|x_\w+|relation_\w+|vectors_\w+|node_types)\.npy|(store|labels|ids|checksums)\.json|ids\.parquet|preparation"
)


@dataclass(frozen=True)
class ImportResult:
    store: GraphStore
    report: Report

    def __fspath__(self) -> str:
        return str(self.store.path)

    def to_dict(self) -> dict[str, Any]:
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
            "columns": self.report.columns,
            "counts": {name: self.report.counts[name] for name in ALL_COUNTS},
            "notes": self.report.notes,
        }

    def __rich__(self) -> Group:
        columns = Table("File", "Column", "Taken for", box=None, padding=(0, 2, 0, 0))
        previous = None
        for row in self.report.columns:
            columns.add_row(
                *map(_printable, ("" if row["file"] == previous else row["file"], row["column"], row["role"]))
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
        counts = [f"{count:,} {ALL_COUNTS[name]}" for name, count in result["counts"].items() if count]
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
        return Group(columns, *map(_printable, lines))

    def _in_words(self, relation: Relation) -> str:
        text = relation.in_words
        if reason := self.report.reasons.get(relation.title):
            text += f" ({reason}; --{'un' * bool(relation.is_directed)}directed overrules)"
        return f"{relation.title}: {text}" if relation.title else text


def _printable(text: str) -> Text:
    return Text("".join(character if character.isprintable() else " " for character in text))


def import_tables(
    edges: Source = None,
    nodes: Source = None,
    features: Source = None,
    *,
    molecules: Source = None,
    smiles_column: str | None = None,
    out: Address | None = None,
    like: Address | GraphStore | None = None,
    append: Address | GraphStore | None = None,
    overwrite: bool = False,
    workers: int = 1,
    device: str = "auto",
    **options: Any,
) -> ImportResult:
    """Write a graph store, at `out` or else in the cache.

    Args:
        edges: A file, a DataFrame, or a list of those; or a NetworkX graph, or a list of them as a set.
            With types, a dict from `"user:movie"` or `("user", "rates", "movie")` to any of the first three.
        nodes: The ids, feature columns and perhaps labels: a file, a DataFrame, or a list of `Path`s or
            DataFrames with the same columns. Without it, the nodes are those that the edges name.
        features: A matrix with a row for each node, a dict from id to feature ids, a file of either,
            a long table of `id,feature,value`, or a list of such files. With types, `nodes` and
            `features` are dicts from a type's name to these.
        molecules: In place of those three: an SDF file, or a table of SMILES as for `nodes`.
        smiles_column: Its column of SMILES, if that has an unusual name.
        out: The folder of the new store.
        like: A store or an encoder whose fitted preparation is used again.
        append: A store. The tables hold only what is new, and `out` gets its nodes and edges and those.
        overwrite: Replace the store at `out`.
        workers, device: Where a text model runs, as in a config. `text_model` is one of the options.
        **options: Those of `pgcl import`, with underscores, such as `label_column="churned"`.

    Returns:
        The `store`, and a `report` of what each column was taken for and what was merged or dropped.

    Example:
        >>> january = pgcl_dist.import_tables("follows.csv", "users.csv", out="january")
        >>> june = pgcl_dist.import_tables(["a.csv", "b.csv"], "june.csv", like=january, out="june")
        >>> june.store.num_features == january.store.num_features
        True
        >>> films = pgcl_dist.import_tables({"user:movie": "ratings.csv"}, {"movie": "movies.csv"})
    """
    known = [field.name for field in fields(ImportOptions)]
    for option in options.keys() - known:
        raise PGCLError(f"Unknown option '{option}'.{did_you_mean(option, known)}")
    settings = ImportOptions(**{name: value for name, value in options.items() if value is not None})
    mapper = partial(_text_mapper, load_config(workers=workers, device=device))
    path = None if out is None else _check_out(out, overwrite)
    if molecules is not None and not (edges is nodes is features is append is None):
        raise PGCLError(
            "--molecules makes a set of its own: leave out --edges, --nodes, --features and --append."
        )
    if molecules is None and smiles_column is not None:
        raise PGCLError("--smiles-column names a column of --molecules. Give that table.")
    old = None if append is None else _store_to_grow(append, path, like)
    if edges is molecules is None and (old is None or nodes is features is None):
        raise PGCLError("Give the edge table with --edges." + " Or give new nodes with --nodes." * bool(old))
    preparation = None if like is None else _preparation_of(like)
    if is_networkx(edges):
        if nodes is not None:
            raise PGCLError("A NetworkX graph brings its own nodes; give their columns as node attributes.")
        is_told = settings.directed or settings.undirected or isinstance(edges, list | tuple)
        if not is_told and like is append is None:
            settings = replace(settings, directed=edges.is_directed(), undirected=not edges.is_directed())
        edges, nodes = tables_of(edges, settings.label_column, settings.weight_column)

    # Scratch files and the draft lie on the store's own disk, and no folder is made until all is well.
    near = cache_dir("stores") if path is None else next(filter(Path.is_dir, path.parents))
    with open_database(near, settings.memory, path) as database:
        draft, name = database.folder / "store", "graph" if path is None else path.name
        if molecules is not None:
            with needing_extra("molecules", "--molecules"):
                from pgcl_dist.tables.molecules.importer import MoleculeImport
            report: Report = MoleculeImport(database, settings, preparation, smiles_column).run(
                draft, name, molecules
            )
        else:
            job = (
                Import(database, settings, preparation)
                if old is None
                else Appending.to(old, database, settings)
            )
            job.make_mapper = mapper
            job.run(draft, name, edges, nodes, features)
            report = job.report

        def move_to(folder: Path) -> None:
            for entry in draft.iterdir():
                entry.rename(folder / entry.name)

        if path is None:
            path = cached_folder("stores", digest("tables", digest_files(draft / CHECKSUMS)), move_to)
        else:
            with atomic_folder(_check_out(path, overwrite), replace=True) as folder:
                move_to(folder)
    return ImportResult(GraphStore(path), report)


def _text_mapper(config: Config) -> "RowMapper":
    from pgcl_dist.ops.rows import RowMapper
    from pgcl_dist.runs.devices import local_device, uses_ray

    if not uses_ray(config):
        return RowMapper(device=local_device(config))
    from pgcl_dist.cluster.mapper import ClusterMapper

    return ClusterMapper(config)


def _store_to_grow(append: Address | GraphStore, out: Path | None, like: object) -> GraphStore:
    if like is not None:
        raise PGCLError("--append prepares the features as its store did, so leave out --like.")
    append = append.path if isinstance(append, GraphStore) else append
    folder = fetch_folder(str(append)) if is_remote(append) else existing_path(append)
    if not is_store(folder):
        raise PGCLError(f"There is no store at {append}, which --append names.")
    if out is not None and out.resolve().is_relative_to(folder.resolve()):
        raise PGCLError(f"--append leaves {folder} as it is, for its encoders. Choose an --out outside it.")
    return GraphStore(folder)


def _check_out(out: Address, overwrite: bool) -> Path:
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


def _preparation_of(like: Address | GraphStore) -> Preparation:
    like = like.path if isinstance(like, GraphStore) else like
    folder = fetch_folder(str(like)) if is_remote(like) else existing_path(like)
    if not any((folder / name).exists() for name in (PREPARATION, PREPARATION_MANIFEST, STORE_MANIFEST)):
        if not (folder.exists() or is_mlflow_address(like)):
            raise PGCLError(f"There is no store or encoder at {like}, which --like names.")
        folder = find_encoder(like, TrackingConfig())  # a run's folder or an MLflow address
    preparation = load_preparation(folder)
    if preparation.ranges is None and len(preparation.measured_columns):
        preparation.ranges = _recovered_ranges(preparation, folder)
    return preparation


def _recovered_ranges(preparation: Preparation, folder: Path) -> list[Range] | None:
    """Release 0.1 recorded none, but a store has its features, and an encoder may know their spread."""
    if is_store(folder):
        return ranges_of_store(preparation, GraphStore(folder))
    if not is_encoder(folder):
        return None
    from pgcl_dist.encoder.frozen import load_encoder

    scaler, columns = load_encoder(folder).encoder.scaler, preparation.measured_columns
    mean, reach = scaler.shift[columns], USUAL_DEVIATIONS / scaler.scale[columns]
    is_standardised = scaler.shift.any()
    return (
        list(zip((mean - reach).tolist(), (mean + reach).tolist(), strict=True)) if is_standardised else None
    )
