"""An import from start to finish: read the tables, settle their schema, and write the store.

A first import, `--schema`, `--like`, `--append`, a database and molecules differ only in context and reader.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.table import Table

from pgcl_dist.console import counted, line
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import UNLABELLED, UNUSABLE, has_labels, load_labels
from pgcl_dist.graph.relations import Relation
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import CHECKSUMS, digest, digest_files
from pgcl_dist.storage.files import atomic_folder, contents
from pgcl_dist.storage.jobs import lasting_path
from pgcl_dist.storage.remote import is_remote
from pgcl_dist.tables.classes import doubtful_classes
from pgcl_dist.tables.databases.reader import DatabaseReader
from pgcl_dist.tables.extras import needing_extra
from pgcl_dist.tables.features.preparation import save_preparation
from pgcl_dist.tables.graph_reader import GraphReader, ImportContext, Imported
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.graph_files import is_networkx, tables_of
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.report import COUNTS, Report
from pgcl_dist.tables.schema import Schema

if TYPE_CHECKING:
    from pgcl_dist.ops.rows import RowMapper

_STORE_ENTRY = re.compile(
    r"(indptr|indices|graph_ptr|labels|x|x_\w+|relation_\w+|vectors_\w+|node_types)\.npy|(store|labels|ids|checksums)\.json|ids\.parquet|preparation|events"
)


@dataclass(frozen=True)
class ImportResult:
    """The new `store`, its `schema`, and a `report` of what was merged or dropped."""

    store: GraphStore
    schema: Schema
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
            "events": store.events and store.events.facts(),
            "schema": self.schema.to_dict(),
            "columns": self.report.columns,
            "counts": {name: self.report.counts[name] for name in COUNTS},
            "notes": self.report.notes,
        }

    def __rich__(self) -> Group:

        columns = Table("File", "Column", "Taken for", box=None, padding=(0, 2, 0, 0))
        previous = None
        for row in self.report.columns:
            columns.add_row(
                *map(line, ("" if row["file"] == previous else row["file"], row["column"], row["role"]))
            )
            previous = row["file"]
        result = self.to_dict()
        sizes = [
            counted(result[f"num_{name}s"], name)
            for name in ("graph", "node", "edge", "feature")
            if result[f"num_{name}s"] is not None
        ]
        if result["num_classes"]:
            classes = counted(result["num_classes"], "class", "classes")
            sizes.append(f"{counted(result['num_labelled'], 'label')} in {classes}")
        counts = [
            f"{COUNTS[name].capitalize()}: {count:,}" for name, count in result["counts"].items() if count
        ]
        types = [
            f"{kind['name']}: {counted(kind['num_nodes'], 'node')}, "
            + counted(kind["num_features"], "feature")
            for kind in result["types"]
        ]
        relations = [] if self.store.is_graph_set else self.store.relations.listed
        if sum(each.num_positive + each.num_negative for each in relations) > result["num_edges"]:
            counts.append("The total below counts all edges between the same two nodes as one.")
        events = result["events"]
        period = f", from {events['first']} to {events['last']}" if events and events["first"] else ""
        lines = [
            "",
            *types,
            *(text for relation in relations for text in self._in_words(relation)),
            *(
                [f"{counted(events['count'], 'event')} (an event is one row of edges){period}"]
                if events
                else []
            ),
            *counts,
            *self.report.notes,
            "",
            f"Wrote {self.store.path}: {', '.join(sizes)}.",
        ]
        return Group(columns, *map(line, lines))

    def _in_words(self, relation: Relation) -> Iterator[str]:
        """Its size, and then what the import decided without being told."""
        yield f"{relation.title}: {relation.in_words}" if relation.title else relation.in_words
        if reason := self.report.reasons.get(relation.title):
            found, other = ("directed", "undirected") if relation.is_directed else ("undirected", "directed")
            yield f"  Read as {found}, because {reason}."
            yield f"  To change that, pass --{other}."
        if relation.is_weighted:
            column = self.schema.of_relation(relation.title).weight
            origin = (
                f"comes from the column {shown(column)}" if column else "is the number of rows that list it"
            )
            yield f"  An edge's weight {origin}. To give all edges the same weight, pass --no-weights."


@dataclass(frozen=True)
class DryRun:
    """The `schema` that an import would use. Its summary is a YAML file, which `--schema` takes."""

    schema: Schema
    report: Report

    def to_dict(self) -> dict[str, Any]:
        return {"schema": self.schema.to_dict(), "columns": self.report.columns, "notes": self.report.notes}

    def __rich__(self) -> Group:
        notes = (f"# {note}" for note in self.report.notes)
        return Group(*map(line, [*self.schema.to_yaml().splitlines(), *notes]))


def run_import(
    edges: Source,
    nodes: Source = None,
    features: Source = None,
    molecules: Source = None,
    *,
    source: str | os.PathLike[str] | None = None,
    options: ImportOptions,
    context: ImportContext,
    out: Path | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    make_mapper: Callable[[], "RowMapper"] | None = None,
) -> Any:
    """Writes a store at `out`, or else in the cache. Returns an `ImportResult`, or else a `DryRun`.

    `source` is a database, in place of the tables.
    """
    if is_networkx(edges):
        if nodes is not None:
            raise PGCLError("A NetworkX graph brings its own nodes; give their columns as node attributes.")
        if not (options.directed or options.undirected or context.schema or isinstance(edges, list | tuple)):
            options = replace(options, directed=edges.is_directed(), undirected=not edges.is_directed())
        weight = context.schema.of_relation("").weight if context.schema else None
        edges, nodes = tables_of(edges, options.label_column, options.weight_column or weight)
    if context.schema:
        options = replace(options, keep_label=[*context.schema.keep_label, *as_list(options.keep_label)])
    if dry_run:
        options = replace(options, text_model=None)  # it changes no schema, and would be downloaded

    # Scratch files and the draft lie on the store's own disk, and no folder is made until all is well.
    near = cache_dir("stores") if out is None else next(filter(Path.is_dir, out.parents))
    with open_database(near, options.memory, out) as database:
        if source is not None:
            imported = DatabaseReader(database, options, context, make_mapper).read(source)
        elif molecules is None:
            imported = GraphReader(database, options, context, make_mapper).read(edges, nodes, features)
        else:
            with needing_extra("molecules", "--molecules"):
                from pgcl_dist.tables.molecules.importer import read_molecules
            imported = read_molecules(database, options, context, molecules)
        classes = imported.content.labels.class_names if imported.content.labels else []
        kept = [*as_list(options.keep_label), *doubtful_classes(classes)]
        imported = replace(imported, schema=imported.schema.keeping(kept))
        (draft := database.folder / "store").mkdir()
        schema = _write(imported, context, draft, "graph" if out is None else out.name, dry_run)
        if dry_run:
            return DryRun(schema, imported.report)
        return ImportResult(_publish(draft, out, overwrite), schema, imported.report)


def _write(imported: Imported, context: ImportContext, folder: Path, name: str, dry_run: bool) -> Schema:
    """Writes a store into the empty `folder`, and returns its schema.

    A `dry_run` stops once the edges have shown their direction, and leaves only scratch files.
    """
    from pgcl_dist.graph.writer import StoreWriter

    old, report = None if context.old_ids is None else context.old_ids.store, imported.report
    content = imported.content
    if old is not None:
        from pgcl_dist.graph.growth import appended  # it loads torch

        content = appended(old, content)
    writer = StoreWriter(folder, name, content.num_nodes)
    writer.write(replace(content, vectors={}) if dry_run else content)
    schema, report.reasons = imported.schema, writer.reasons
    report.counts["moved_events"] = writer.num_moved
    if not schema.is_graph_set:
        pairs = zip(schema.edges, writer.relations or [Relation()], strict=True)
        keeps_weight = report.counts["zero_weights"] > 0 or content.events is not None
        edges = [own.as_written(relation, keeps_weight) for own, relation in pairs]
        schema = schema.model_copy(update={"edges": edges})
    if dry_run:
        return schema
    if old is None:
        save_preparation(folder, schema, imported.preparation)
    else:
        writer.copy_preparation(old)
        if content.labels is None and (old.path / UNUSABLE).is_file():
            shutil.copyfile(old.path / UNUSABLE, folder / UNUSABLE)
    writer.finish()
    if not schema.is_of_molecules:
        report.count_edges(GraphStore(folder), old)
    return schema


def check_out(out: str | os.PathLike[str], overwrite: bool) -> Path:
    """The folder for a new store, which may replace nothing but a store."""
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
            f"{path} holds {foreign[0]}, which is not part of a store. Give --out a new or empty folder."
        )
    if path == Path.cwd():
        raise PGCLError(
            "--out cannot be the current folder, because the store replaces that folder. Name a subfolder."
        )
    return path


def _publish(draft: Path, out: Path | None, overwrite: bool) -> GraphStore:
    """Moves a finished store to `out`, or else into the cache."""

    def move_to(folder: Path) -> None:
        for entry in draft.iterdir():
            entry.rename(folder / entry.name)

    if out is None:
        return GraphStore(cached_folder("stores", digest("tables", digest_files(draft / CHECKSUMS)), move_to))
    with atomic_folder(check_out(out, overwrite), replace=True) as folder:
        move_to(folder)
    return GraphStore(out)
