"""From a table of molecules to the content of a set of graphs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa
from rdkit import Chem, rdBase

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph import feature_files
from pgcl_dist.graph.labels import Labels, labels_among
from pgcl_dist.graph.relations import EdgeChunk, Relation
from pgcl_dist.storage.arrays import ArrayAppender, open_array, row_chunks
from pgcl_dist.tables.features.files import GivenMatrix
from pgcl_dist.tables.features.preparation import FittedFeatures, Preparation
from pgcl_dist.tables.graph_reader import ImportContext, Imported
from pgcl_dist.tables.molecules import chemistry
from pgcl_dist.tables.molecules.table import find_roles, numbered, open_molecules
from pgcl_dist.tables.nodes import NodeColumns, nodes_from_table
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.report import Report
from pgcl_dist.tables.schema import Schema

BATCH = 256
ATOMS = FittedFeatures(
    blocks=[GivenMatrix(width=chemistry.ATOM_WIDTH)], ranges=[(0, 1)] * chemistry.ATOM_WIDTH
)
OPTIONS = {"smiles_column", "id_column", "label_column", "ignore", "show", "keep_label", "drop_unknown"}
OPTIONS |= {"nodes_header", "separator", "encoding", "memory"}


def read_molecules(
    database: ScratchDatabase, options: ImportOptions, context: ImportContext, source: Source
) -> Imported:
    """Nothing is fitted, so the `context` only says which columns to read."""
    if option := options.first_given(*(field.name for field in fields(options) if field.name not in OPTIONS)):
        raise PGCLError(f"{option} does not apply to --molecules, whose features are fixed.")
    if context.schema and not context.schema.is_of_molecules:
        raise PGCLError("The schema is not for molecules, so it cannot be used with --molecules.")
    report, is_fitted = Report(), context.preparation is not None
    with rdBase.BlockLogs():
        given = open_molecules(database, source, options, report.counts)
        roles = find_roles(given, options, context.schema.of_type("") if context.schema else None, is_fitted)
        key, smiles = roles.column("id"), roles.columns("molecule")[0]
        table = numbered(given) if key is None else given
        keys = NodeColumns(len(given.columns) if key is None else key, roles.column("label"))
        listed = nodes_from_table(table, keys, False, as_list(options.keep_label), context.classes)
        labels = None if keys.label is None else listed.labels(min_classes=1 if is_fitted else 2)
        is_kept = np.ones(listed.count, bool)
        dropped = report.counts if options.drop_unknown else None
        spooled = _spool(database.folder, _described(table, smiles, is_kept, dropped))
    if not is_kept.any():
        raise PGCLError(f"{table.name}: no cell of {table.listing([smiles])} is a molecule.")
    labels = labels and labels_among(labels, is_kept)
    report.add_molecules(roles)
    from pgcl_dist.graph.writer import GraphContent  # it loads torch

    def chunks(part: str) -> Iterator[np.ndarray]:
        return (spooled[part][rows] for rows in row_chunks(*spooled[part].shape))

    content = GraphContent(
        num_nodes=len(spooled["atoms"]),
        relations=[Relation()],
        edges=(EdgeChunk(bonds.T) for bonds in chunks("bonds")),
        features=chunks("atoms"),
        ids=_kept_cells(table, [keys.id, smiles, *roles.shown], is_kept),
        details=["smiles", *map(table.title, roles.shown)],
        labels=Labels(labels.y[is_kept], labels.class_names) if labels and labels.class_names else None,
        graph_ptr=np.append(0, spooled["sizes"].cumsum()),
        vectors={
            feature_files.FINGERPRINT: (chemistry.FINGERPRINT_ORIGIN, chunks("fingerprints")),
            feature_files.DESCRIPTORS: (chemistry.DESCRIPTORS_ORIGIN, chunks("descriptors")),
        },
    )
    return Imported(content, Schema(nodes=[roles.to_schema("")]), Preparation(by_type={"": ATOMS}), report)


def _described(
    table: Table, column: int, is_kept: np.ndarray, dropped: Counter[str] | None
) -> Iterator[chemistry.Described]:
    """A row that is no molecule is an error, unless it is counted in `dropped` and marked in `is_kept`."""
    start, unparsed = 0, list[tuple[int, str | None]]()

    def parsed(batch: pa.RecordBatch, start: int) -> Iterator[Chem.Mol]:
        for row, smiles in enumerate(batch[1].to_pylist()):
            if (molecule := chemistry.parse(smiles)) is not None:
                yield molecule
            else:
                is_kept[start + row] = False
                unparsed.append((batch[0][row].as_py(), smiles))

    batches = table.batches(f"SELECT ordinal, {table.text(column)} FROM {table.numbered_rows}", BATCH)
    with progress("Reading molecules", len(is_kept)) as advance, closing(batches):
        for batch in batches:
            yield chemistry.describe(parsed(batch, start))
            start += batch.num_rows
            advance(batch.num_rows)
            if unparsed and dropped is None:
                break
    # Only now, since finding a row's place may take a query of its own.
    for ordinal, smiles in unparsed[: chemistry.NAMED_DROPS]:
        where = table.where(ordinal)
        if dropped is None:
            raise chemistry.no_molecule(where, f"the SMILES {shown(smiles)}", chemistry.why_unparsed(smiles))
        chemistry.count_dropped(dropped, f"{where}: {shown(smiles)}")
    if dropped is not None:
        dropped["unparsed_molecules"] += len(unparsed[chemistry.NAMED_DROPS :])


def _spool(folder: Path, batches: Iterator[chemistry.Described]) -> dict[str, np.ndarray]:
    """Each field of all the batches, through a scratch file: a store must know its size to begin."""
    files: dict[str, ArrayAppender] = {}
    with ExitStack() as stack:
        for batch in batches:
            parts = vars(batch) | {"bonds": batch.bonds + (files["atoms"].num_rows if files else 0)}
            for name, rows in parts.items():
                if name not in files:
                    appender = ArrayAppender(folder / f"{name}.npy", rows.dtype, rows.shape[1:])
                    files[name] = stack.enter_context(appender)
                files[name].append(rows)
    return {name: open_array(folder / f"{name}.npy") for name in files}


def _kept_cells(table: Table, columns: list[int], is_kept: np.ndarray) -> Iterator[list[pa.Array]]:
    start, sql = 0, f"SELECT {', '.join(map(table.text, columns))} FROM {table.numbered_rows}"
    for batch in table.batches(sql, 1 << 16):
        yield [cells.filter(is_kept[start : start + batch.num_rows]) for cells in batch.columns]
        start += batch.num_rows
