"""What every kind of feature is: a fitted block of the store's columns.

Sparse stores are later scaled by row, not by column, so no block may drown the others. Text, feature ids
and a matrix each get rows of mean squared length 1; number and category columns share that much.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pydantic import BaseModel

from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table

Matrix: TypeAlias = np.ndarray | sp.csr_array

MIN_SHARERS = 10  # so that two or three plain columns do not weigh as much as a whole text
LARGEST_FEATURE = float(np.finfo(np.float32).max)


class Block(BaseModel, ABC):
    """Its fields are saved in the preparation, among them a `kind` that tells the subclass."""

    has_idf: ClassVar[bool] = False
    is_measured: ClassVar[bool] = False
    """Whether it holds the user's numbers, which later tables may take far out of their range."""

    if TYPE_CHECKING:  # a property of some kinds, and a field of others

        @property
        def width(self) -> int: ...

    @property
    def titles(self) -> list[str]:
        """The columns of the node table that it reads."""
        return []

    @abstractmethod
    def transform(self, given: Any, counts: Counter[str]) -> Matrix:
        """The features of some nodes, from their `Cells` or their rows of the `FeatureFile`."""


Fitted: TypeAlias = tuple[Block, float]
"""With the number of non-zeros in its mean row."""


@dataclass(frozen=True)
class Cells:
    """Some rows of the node table's feature columns. Columns and their notations go by title."""

    table: Table
    ordinals: np.ndarray
    columns: dict[str, pa.Array]
    notations: dict[str, str]

    def __len__(self) -> int:
        return len(self.ordinals)

    def __getitem__(self, rows: slice) -> "Cells":
        columns = {title: cells[rows] for title, cells in self.columns.items()}
        return Cells(self.table, self.ordinals[rows], columns, self.notations)

    def where(self, row: int) -> str:
        return self.table.where(int(self.ordinals[row]))


class Fitter(ABC):
    """Sees all rows of the columns of one kind, a batch at a time. No label is in reach."""

    def __init__(self, titles: list[str], nodes: Nodes, options: ImportOptions) -> None:
        self.titles, self.num_rows, self.options = titles, nodes.count, options

    @abstractmethod
    def add(self, cells: Cells) -> None: ...

    @abstractmethod
    def finish(self, share: float) -> Iterator[Fitted]:
        """`share` is the mean squared length due to each column, if its kind `shares_length`."""


class ColumnBlock(Block):
    """Made from columns of the node table."""

    role: ClassVar[str]
    """The kind of column in the schema."""
    shares_length: ClassVar[bool] = False
    fitter: ClassVar[type[Fitter]]

    @abstractmethod
    def describe(self) -> list[str]:
        """What the import's summary adds to the role of each of its `titles`."""


class FeatureFile(ABC):
    """Features that come apart from the node table, in one source or more."""

    name: str
    description: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def takes(source: Source) -> bool:
        """Whether a source that is no path is of this kind."""

    @abstractmethod
    def __init__(
        self, database: ScratchDatabase, sources: list[Source], options: ImportOptions, type_name: str
    ) -> None: ...

    @abstractmethod
    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        """With no node table: SQL for the nodes' (id, graph), and where messages say that those are.

        Rows that name no id are numbered from `first`.
        """

    @abstractmethod
    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        """Matches its rows to the nodes, and refuses what does not fit them or the block `like`."""

    @abstractmethod
    def fit(self, is_alone: bool) -> Fitted: ...

    @abstractmethod
    def rows(self, nodes: slice) -> Any: ...

    @abstractmethod
    def is_listed(self) -> np.ndarray:
        """Which of the aligned nodes it has."""


class FileBlock(Block):
    """Made from `--features`."""

    file: ClassVar[type[FeatureFile]]


def look_up(texts: pa.Array, known: list[str]) -> np.ndarray:
    return pc.index_in(texts, pa.array(known, texts.type)).fill_null(-1).to_numpy()


def count_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    is_known = columns >= 0
    return sp.csr_array((np.ones(is_known.sum()), (rows[is_known], columns[is_known])), shape)


def unit_rows(x: sp.csr_array) -> sp.csr_array:
    x.data /= np.repeat(np.sqrt((x * x).sum(axis=1)), np.diff(x.indptr))
    return x
