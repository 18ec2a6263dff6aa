"""The node table's columns and the feature files: fitted in one pass, and made features in another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import suits_sparse
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.features.block import MIN_SHARERS, Block, Cells, FeatureFile, FileBlock, Fitted, Matrix
from pgcl_dist.tables.features.kinds import COLUMN_KINDS, FILE_KINDS
from pgcl_dist.tables.features.preparation import Preparation
from pgcl_dist.tables.features.roles import Roles
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source, each_source, first_file, is_path
from pgcl_dist.tables.reading.table import shown


def open_features(
    database: ScratchDatabase, source: Source, options: ImportOptions, type_name: str
) -> FeatureFile | None:
    if source is None:
        return None
    sources = each_source(source, text_is_path=True)
    kinds = set(map(_kind_of_file, sources))
    if len(kinds) > 1:
        given = " and ".join(sorted(kind.description for kind in kinds))
        raise PGCLError(f"--features takes files of one kind, and was given {given}.")
    return kinds.pop()(database, sources, options, type_name)


def _kind_of_file(source: Source) -> type[FeatureFile]:
    name = first_file(source).name.lower() if is_path(source) else None
    for file in (kind.file for kind in FILE_KINDS):
        if file.takes(source) if name is None else name.endswith(file.suffixes):
            return file
    suffixes = ", ".join(suffix for kind in FILE_KINDS for suffix in kind.file.suffixes)
    raise PGCLError(f"--features takes files that end in {suffixes}, and {source} does not.")


def check_inputs_fit(
    preparation: Preparation, has_node_table: bool, file: FeatureFile | None, type_name: str
) -> None:
    subject = f"The preparation of {type_name}" if type_name else "The preparation"
    if (titles := list(preparation.roles)) and not has_node_table:
        raise PGCLError(f"{subject} reads {shown(titles[0])} from a node table. Give one with --nodes.")
    wanted = next((block.file for block in preparation.blocks if isinstance(block, FileBlock)), None)
    if wanted is not (file and type(file)):
        needed = f"needs {wanted.description} as" if wanted else "takes no"
        raise PGCLError(f"{subject} {needed} --features.")


@dataclass(frozen=True)
class FeatureInputs:
    nodes: Nodes
    roles: Roles
    file: FeatureFile | None

    def fit(self, options: ImportOptions) -> tuple[list[Block], bool]:
        """The blocks, and whether their rows are best stored sparse."""
        fitted = [(block, non_zeros) for block, non_zeros in self._fit_columns(options) if block.width]
        if self.file is not None:
            fitted.append(self.file.fit(is_alone=not fitted))
        width = sum(block.width for block, _ in fitted)
        if width > MAX_FEATURES:
            raise PGCLError(
                f"The tables make {width:,} features; the limit is {MAX_FEATURES:,}. "
                "Leave columns out with --ignore, or lower --text-features."
            )
        non_zeros = sum(count for _, count in fitted)
        return [block for block, _ in fitted], bool(width and suits_sparse(width, non_zeros / width))

    def chunks(self, preparation: Preparation, counts: Counter[str]) -> Iterator[Matrix]:
        """The store's rows."""
        # A chunk is as dense as its widest dense block, whatever the store will be.
        width = max(64, len(preparation.measured_columns) if preparation.is_sparse else preparation.width)
        blocks: Sequence[Block] = preparation.blocks
        for rows, cells in self._batches(list(preparation.roles), width):
            from_file = self.file and self.file.rows(rows)
            parts = [block.transform(cells if block.titles else from_file, counts) for block in blocks]
            if preparation.is_sparse:
                yield sp.hstack([sp.csr_array(part) for part in parts], format="csr")
            else:
                yield np.hstack([part if isinstance(part, np.ndarray) else part.toarray() for part in parts])

    def _fit_columns(self, options: ImportOptions) -> Iterator[Fitted]:
        table = self.nodes.table
        if table is None:
            return
        titles = {kind: list(map(table.title, self.roles.columns(kind.role))) for kind in COLUMN_KINDS}
        fitters = [kind.fitter(own, self.nodes.count, options) for kind, own in titles.items() if own]
        for cells in self._cells([title for own in titles.values() for title in own], "Fitting features"):
            for fitter in fitters:
                fitter.add(cells)
        share = 1 / max(sum(len(own) for kind, own in titles.items() if kind.shares_length), MIN_SHARERS)
        for fitter in fitters:
            yield from fitter.finish(share)

    def _batches(self, titles: list[str], width: int) -> Iterator[tuple[slice, Cells | None]]:
        """The nodes in the store's order."""
        if not titles:
            yield from ((rows, None) for rows in row_chunks(self.nodes.count, width))
            return
        start, by_idx = 0, f"JOIN (SELECT ordinal, idx FROM {self.nodes.rows}) USING (ordinal) ORDER BY idx"
        for cells in self._cells(titles, "Writing features", by_idx if self.nodes.is_reordered else ""):
            for rows in row_chunks(len(cells), width):
                yield slice(start + rows.start, start + rows.stop), cells[rows]
            start += len(cells)

    def _cells(self, titles: Sequence[str], doing: str, order: str = "") -> Iterator[Cells]:
        table = self.nodes.table
        assert table is not None
        columns = {title: column for title in titles if (column := table.titled(title)) is not None}
        notations = {title: self.roles.notations.get(column, "") for title, column in columns.items()}
        for ordinals, arrays in table.read(list(columns.values()), doing, order):
            yield Cells(
                table, ordinals, {title: arrays[column] for title, column in columns.items()}, notations
            )
