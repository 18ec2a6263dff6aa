"""The preparation: the scales, categories and words that were fitted to turn columns into features.

A store keeps it beside its schema, and its encoders carry a copy of both. So later tables get the same
features with the same meaning.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel, Field, ValidationError

from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import TEXT_TABLE
from pgcl_dist.graph.store import PREPARATION, GraphStore, suits_sparse
from pgcl_dist.storage.arrays import CHUNK_VALUES, row_chunks
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.tables.features.block import (
    MIN_SHARERS,
    Block,
    Cells,
    ColumnBlock,
    FeatureFile,
    Fitted,
    Matrix,
)
from pgcl_dist.tables.features.columns import Categories, Numbers, Tags, Text
from pgcl_dist.tables.features.files import FeatureIds, FeatureValues, GivenMatrix
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.reading.table import MAX_BATCH_ROWS, shown
from pgcl_dist.tables.reading.values import as_numbers, as_texts
from pgcl_dist.tables.schema import (
    PREPARATION_FILE,
    PREPARATION_FORMAT,
    PREPARATION_VERSION,
    SCHEMA_FILE,
    Schema,
    preparation_folder,
)
from pgcl_dist.tables.text_model import TextModel

COLUMN_BLOCKS: tuple[type[ColumnBlock], ...] = Numbers, Categories, Tags, Text  # in the store's order
MARGIN = 0.5  # of a range's width; for normal numbers, far is then about six standard deviations
_OF_READING = {"skips_errors", "decimal"}  # how a block reads cells, and not what its columns mean

OF_KEPT_TABLE = b"pgcl"  # the key of its metadata

AnyBlock = Numbers | Categories | Tags | Text | FeatureIds | FeatureValues | GivenMatrix
Range = tuple[float, float]


class FittedFeatures(BaseModel):
    """Those of one type of node."""

    blocks: list[Annotated[AnyBlock, Field(discriminator="kind")]]
    """In the order of the store's columns. With none, the features are structural."""
    is_sparse: bool = False
    ranges: list[Range] = []
    """The least and the greatest fitted value of each of `measured_columns`."""

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def roles(self) -> dict[str, str]:
        """The title of each column of the node table that becomes features, and its kind."""
        blocks = [block for block in self.blocks if isinstance(block, ColumnBlock)]
        return {title: block.role for block in blocks for title in block.titles}

    @property
    def text_titles(self) -> list[str]:
        return [title for title, role in self.roles.items() if role == Text.role]

    @property
    def measured(self) -> list[tuple[Block, int]]:
        """For each of `measured_columns`, its block and its place in that."""
        return [(block, place) for block in self.blocks if block.is_measured for place in range(block.width)]

    @property
    def measured_columns(self) -> np.ndarray:
        """The store's columns that hold the user's numbers."""
        return np.flatnonzero([block.is_measured for block in self.blocks for _ in range(block.width)])


class Preparation(BaseModel):
    by_type: dict[str, FittedFeatures]
    """A graph without types has one, whose name is empty."""
    text_model: TextModel | None = None
    """It embeds the text columns of all types. The encoder does not read that, so it is no block."""


def save_preparation(store_folder: Path, schema: Schema, preparation: Preparation) -> None:
    folder = store_folder / PREPARATION
    write_manifest(
        folder / PREPARATION_FILE, PREPARATION_FORMAT, PREPARATION_VERSION, preparation.model_dump()
    )
    (folder / SCHEMA_FILE).write_text(schema.to_yaml(), encoding="utf-8")


def load_preparation(folder: Path) -> Preparation:
    """`folder` is a store, an encoder, or the `preparation` folder of either."""
    if (own := preparation_folder(folder)) is None:
        raise PGCLError(
            f"{folder} was not imported from tables. --like takes a store that `pgcl import` made, "
            "or an encoder trained on one."
        )
    content = read_manifest(own / PREPARATION_FILE, PREPARATION_FORMAT, PREPARATION_VERSION)
    try:
        return Preparation.model_validate(content)
    except ValidationError as error:
        raise PGCLError(f"{own / PREPARATION_FILE} is damaged: {' '.join(str(error).split())}") from error


def kept_table_name(type_number: int, has_text: bool) -> str:
    return f"{TEXT_TABLE * has_text}type{type_number}.parquet"


def weighted_columns(store: GraphStore) -> np.ndarray:
    """A mask of the store's columns that already carry IDF weights."""
    mask = np.zeros(store.num_features, bool)
    if (store.path / PREPARATION).is_dir():
        for name, own in load_preparation(store.path).by_type.items():
            flags = [block.has_idf for block in own.blocks]
            mask[store.type_named(name).start :][: own.width] = np.repeat(
                flags, [block.width for block in own.blocks]
            )
    return mask


def check_prepared_alike(preparation: Path | None, store: GraphStore) -> None:
    """Refuses an imported store whose columns mean something else than those that an encoder learned."""
    if preparation is None or not (store.path / PREPARATION).is_dir():
        return
    learned, given = (
        {
            name: [block.model_dump(exclude=_OF_READING) for block in own.blocks]
            for name, own in load_preparation(folder).by_type.items()
        }
        for folder in (preparation, store.path)
    )
    if learned != given:
        raise PGCLError(
            f"The features of {store.name} were not prepared as the encoder's were. Import its tables again "
            "with `--like ENCODER`, or pre-train an encoder on it."
        )


@dataclass(frozen=True)
class FeatureInputs:
    """What the features of one type are made from. They are fitted in one pass, and made in another."""

    nodes: Nodes
    roles: dict[int, str]
    """Of the node table's columns."""
    notations: dict[int, str]
    file: FeatureFile | None

    def fit(self, options: ImportOptions, keeps_values: bool = False) -> FittedFeatures:
        """With `keeps_values`, the file's scale is a power of two, so that its values can be had back."""
        fitted = [(block, non_zeros) for block, non_zeros in self._fit_columns(options) if block.width]
        if self.file is not None:
            block, non_zeros = self.file.fit(is_alone=not fitted)
            if keeps_values and isinstance(block, FeatureValues | GivenMatrix):
                block.scale = 2.0 ** round(np.log2(block.scale))
            fitted.append((block, non_zeros))
        width = sum(block.width for block, _ in fitted)
        if width > MAX_FEATURES:
            raise PGCLError(
                f"The tables make {width:,} features; the limit is {MAX_FEATURES:,}. "
                "Leave columns out with --ignore, or lower --text-features."
            )
        is_sparse = bool(width and suits_sparse(width, sum(count for _, count in fitted) / width))
        return FittedFeatures(blocks=[block for block, _ in fitted], is_sparse=is_sparse)

    def chunks(self, fitted: FittedFeatures, counts: Counter[str], is_first: bool) -> Iterator[Matrix]:
        """The store's rows. The first tables give `fitted` its ranges, and later ones are held to those."""
        # A chunk is as dense as its widest dense block, whatever the store will be.
        width = max(64, len(fitted.measured_columns) if fitted.is_sparse else fitted.width)
        blocks: Sequence[Block] = fitted.blocks
        meter = RangeMeter(fitted, is_fitted=not is_first)
        for rows, cells in self._batches(list(fitted.roles), width):
            from_file = self.file and self.file.rows(rows)
            parts = [block.transform(cells if block.titles else from_file, counts) for block in blocks]
            if fitted.is_sparse:
                chunk = sp.hstack([sp.csr_array(part) for part in parts], format="csr")
            else:
                chunk = np.hstack(
                    [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]
                )
            meter.add(chunk)
            yield chunk
        counts["far_numbers"] += meter.warn(self.nodes)
        if is_first:
            fitted.ranges = meter.ranges()

    def kept_table(self, titles: dict[int, str], options: ImportOptions) -> Iterator[pa.RecordBatch]:
        """The ids and the columns with these `titles`, from which a snapshot fits its own features."""
        table, roles = self.nodes.table, [self.roles[column] for column in titles]
        assert table is not None
        settings = {"text_method": options.text_method, "text_features": options.text_features}
        kinds = [pa.float64() if role == Numbers.role else pa.string() for role in roles]
        schema = pa.schema(
            zip(["", *titles.values()], [pa.string(), *kinds], strict=True),
            {OF_KEPT_TABLE: json.dumps({"roles": roles, "options": settings})},
        )
        (key,) = (column for column, role in self.roles.items() if role == "id")
        sql = f"SELECT {', '.join([table.text(key), *(f'c{column}' for column in titles)])} FROM {table.rows}"
        for batch in table.batches(sql, min(CHUNK_VALUES // len(schema), MAX_BATCH_ROWS)):
            columns = (
                pa.array(as_numbers(cells, self.notations[column])[0], from_pandas=True)
                if self.roles[column] == Numbers.role
                else as_texts(cells)
                for column, cells in zip(titles, batch.columns[1:], strict=True)
            )
            yield pa.record_batch([batch[0], *columns], schema=schema)

    def _fit_columns(self, options: ImportOptions) -> Iterator[Fitted]:
        table = self.nodes.table
        if table is None:
            return
        titles = {
            kind: [table.title(column) for column in sorted(self.roles) if self.roles[column] == kind.role]
            for kind in COLUMN_BLOCKS
        }
        fitters = [kind.fitter(own, self.nodes, options) for kind, own in titles.items() if own]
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
        notations = {title: self.notations.get(column, "") for title, column in columns.items()}
        for ordinals, arrays in table.read(list(columns.values()), doing, order):
            yield Cells(
                table, ordinals, {title: arrays[column] for title, column in columns.items()}, notations
            )


class RangeMeter:
    """Watches the store's rows go by. With `is_fitted` it counts what is far outside the fitted ranges."""

    def __init__(self, fitted: FittedFeatures, is_fitted: bool) -> None:
        self._columns, self._places = fitted.measured_columns, fitted.measured
        self._low, self._high = np.full(len(self._columns), np.inf), np.full(len(self._columns), -np.inf)
        self._non_zeros, self._num_far = np.zeros((2, len(self._columns)), np.int64)
        self._num_rows = 0
        self._example: tuple[int, int] | None = None
        """The node and the measured column of the first far number."""
        self._limits = _limits(fitted.ranges) if is_fitted else None

    def add(self, chunk: Matrix) -> None:
        if not len(self._columns):
            return
        x = chunk if chunk.shape[1] == len(self._columns) else chunk[:, self._columns]
        if self._limits is None:
            low, high = (e.toarray().ravel() if sp.issparse(e) else e for e in (x.min(axis=0), x.max(axis=0)))
            self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)
            self._non_zeros += (x != 0).sum(axis=0)
        else:
            nodes, columns = _outside(x, *self._limits)
            self._num_far += np.bincount(columns, minlength=len(self._columns))
            if self._example is None and len(nodes):
                self._example = self._num_rows + int(nodes[0]), int(columns[0])
        self._num_rows += x.shape[0]

    def warn(self, nodes: Nodes) -> int:
        """Says where the far numbers are, and returns their count."""
        count, others = int(self._num_far.sum()), int(np.count_nonzero(self._num_far)) - 1
        if self._example is not None:
            node, column = self._example
            block, place = self._places[column]
            title = shown(block.titles[place]) if block.titles else f"column {place + 1} of the matrix"
            more = f", and some in {counted(others, 'other column')}" if others else ""
            say(
                f"Warning: found {counted(count, 'number')} far outside the range of the first import: "
                f"{self._num_far[column]:,} in {title}, first for {shown(nodes.id_at(node))}{more}. "
                "Check the units; answers for such nodes may be wrong, even if their confidence is high."
            )
        return count

    def ranges(self) -> list[Range]:
        low, high = self._low, self._high
        # Mostly zero columns, such as counts of words, show too little of their range to be judged alone.
        if (is_rare := 2 * self._non_zeros < self._num_rows).any():
            low, high = (
                np.where(is_rare, low[is_rare].min(), low),
                np.where(is_rare, high[is_rare].max(), high),
            )
        return list(zip(low.tolist(), high.tolist(), strict=True))


def _limits(ranges: list[Range]) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.reshape(ranges, (-1, 2)).T
    margin = MARGIN * (high - low) + 1e-6 * np.abs(high)  # a constant column may have been rounded
    return low - margin, high + margin


def _outside(x: Matrix, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    if isinstance(x, np.ndarray):
        return ((x < low) | (x > high)).nonzero()
    cells = x.tocoo()
    is_far = (cells.data < low[cells.col]) | (cells.data > high[cells.col])
    return cells.row[is_far], cells.col[is_far]
