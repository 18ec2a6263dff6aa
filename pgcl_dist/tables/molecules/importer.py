"""From a table of molecules to a set of graphs."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from rdkit import Chem, rdBase

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph import vectors
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import labels_among, save_labels
from pgcl_dist.storage.arrays import ArrayAppender, open_array, row_chunks
from pgcl_dist.tables.features.matrix import GivenMatrix
from pgcl_dist.tables.features.preparation import Preparation, save_preparation
from pgcl_dist.tables.molecules import describing
from pgcl_dist.tables.molecules.parsing import no_molecule, parse, why_unparsed
from pgcl_dist.tables.molecules.report import MoleculeColumns, MoleculeReport, count_dropped
from pgcl_dist.tables.molecules.table import find_columns, numbered, open_molecules
from pgcl_dist.tables.nodes import NodeColumns, nodes_from_table
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table, shown

BATCH = 256
ATOMS = GivenMatrix(width=describing.ATOM_WIDTH)
OPTIONS = {"id_column", "label_column", "ignore", "show", "keep_label", "drop_unknown"}
OPTIONS |= {"nodes_header", "separator", "encoding", "memory"}


@dataclass
class MoleculeImport:
    """`like` only says which columns to read, as nothing is fitted."""

    database: ScratchDatabase
    options: ImportOptions
    like: Preparation | None = None
    smiles_column: str | None = None
    report: MoleculeReport = field(default_factory=MoleculeReport)

    def run(self, folder: Path, name: str, source: Source) -> MoleculeReport:
        self._check_options()
        options = self.options
        with rdBase.BlockLogs():
            given = open_molecules(self.database, source, options, self.smiles_column, self.report.counts)
            columns = find_columns(given, options, self.smiles_column, self.like.columns if self.like else {})
            table = numbered(given) if columns.id is None else given
            keys = NodeColumns(len(given.columns) if columns.id is None else columns.id, columns.label)
            listed = nodes_from_table(table, keys, False, as_list(options.keep_label))
            labels = None if keys.label is None else listed.labels(min_classes=1 if self.like else 2)
            is_kept = np.ones(listed.count, bool)
            spooled = self._spool(self._described(table, columns.smiles, is_kept))
        if not is_kept.any():
            raise PGCLError(f"{table.name}: no cell of {table.listing([columns.smiles])} is a molecule.")

        from pgcl_dist.graph.writer import write_store  # it loads torch

        def chunks(part: str) -> Iterator[np.ndarray]:
            return (spooled[part][rows] for rows in row_chunks(*spooled[part].shape))

        with write_store(folder, name, len(spooled["atoms"])) as writer:
            writer.write_graph_ptr(np.append(0, spooled["sizes"].cumsum()))
            writer.write_features(chunks("atoms"))
            writer.write_edges(bonds.T for bonds in chunks("bonds"))
            writer.write_vectors(vectors.FINGERPRINT, describing.FINGERPRINT_ORIGIN, chunks("fingerprints"))
            writer.write_vectors(vectors.DESCRIPTORS, describing.DESCRIPTORS_ORIGIN, chunks("descriptors"))
            if labels is not None and (labels := labels_among(labels, is_kept)).class_names:
                save_labels(writer.folder, labels.y[is_kept], labels.class_names)
            details = ["smiles", *map(table.title, columns.details[1:])]
            save_ids(writer.folder, details, _kept_cells(table, [keys.id, *columns.details], is_kept))
            save_preparation(_preparation(given, columns, details), writer.folder)
        self.report.add_molecules(given, columns)
        return self.report

    def _check_options(self) -> None:
        for name, usual in vars(ImportOptions()).items():
            if name not in OPTIONS and getattr(self.options, name) not in (usual, []):
                raise PGCLError(
                    f"--{name.replace('_', '-')} does not apply to --molecules, whose features are fixed."
                )
        if self.like is not None and "smiles" not in self.like.columns:
            raise PGCLError("--like names a store or an encoder of other graphs than molecules.")

    def _described(self, table: Table, column: int, is_kept: np.ndarray) -> Iterator[describing.Described]:
        """It marks in `is_kept` those that are dropped."""

        def parsed(batch: pa.RecordBatch, start: int) -> Iterator[Chem.Mol]:
            for row, smiles in enumerate(batch[1].to_pylist()):
                if (molecule := parse(smiles)) is not None:
                    yield molecule
                elif self.options.drop_unknown:
                    is_kept[start + row] = False
                    count_dropped(
                        self.report.counts, f"{table.where(batch[0][row].as_py())}: {shown(smiles)}"
                    )
                else:
                    where = table.where(batch[0][row].as_py())
                    raise no_molecule(where, f"the SMILES {shown(smiles)}", why_unparsed(smiles))

        start, sql = 0, f"SELECT ordinal, {table.text(column)} FROM {table.numbered_rows}"
        with progress("Reading molecules", len(is_kept)) as advance:
            for batch in table.batches(sql, BATCH):
                yield describing.describe(parsed(batch, start))
                start += batch.num_rows
                advance(batch.num_rows)

    def _spool(self, batches: Iterator[describing.Described]) -> dict[str, np.ndarray]:
        """Each field of all the batches, through a scratch file: a store must know its size to begin."""
        files: dict[str, ArrayAppender] = {}
        with ExitStack() as stack:
            for batch in batches:
                parts = vars(batch) | {"bonds": batch.bonds + (files["atoms"].num_rows if files else 0)}
                for name, rows in parts.items():
                    if name not in files:
                        path = self.database.folder / f"{name}.npy"
                        files[name] = stack.enter_context(ArrayAppender(path, rows.dtype, rows.shape[1:]))
                    files[name].append(rows)
        return {name: open_array(self.database.folder / f"{name}.npy") for name in files}


def _kept_cells(table: Table, columns: list[int], is_kept: np.ndarray) -> Iterator[list[pa.Array]]:
    start, sql = 0, f"SELECT {', '.join(map(table.text, columns))} FROM {table.numbered_rows}"
    for batch in table.batches(sql, 1 << 16):
        yield [cells.filter(is_kept[start : start + batch.num_rows]) for cells in batch.columns]
        start += batch.num_rows


def _preparation(table: Table, columns: MoleculeColumns, details: list[str]) -> Preparation:
    roles = {"smiles": columns.smiles, "id": columns.id, "label": columns.label}
    return Preparation(
        columns={role: table.title(column) for role, column in roles.items() if column is not None},
        details=details,
        is_graph_set=True,
        is_sparse=False,
        blocks=[ATOMS],
        ranges=[(0, 1)] * ATOMS.width,
    )
