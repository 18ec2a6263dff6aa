"""The text model's part in an import."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.features.preparation import Preparation
from pgcl_dist.tables.node_import import NodeImport
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.reading.table import MAX_BATCH_ROWS
from pgcl_dist.tables.reading.values import NULL
from pgcl_dist.tables.text.model import TextModel

if TYPE_CHECKING:
    from pgcl_dist.ops.rows import RowMapper


@dataclass(frozen=True)
class TextImport:
    types: Mapping[str, NodeImport]
    prepared: Mapping[str, Preparation]
    name: str | os.PathLike[str] | None
    """Of the model, if the user has named one. Only then may it be downloaded."""

    def model(self, like: Preparation | None) -> TextModel | None:
        earlier = like.text_model if like else None
        if self.name is None:
            return earlier
        if any(kind.nodes.is_set for kind in self.types.values()):
            raise PGCLError(
                "--text-model describes the nodes of a single graph, and these tables make a set."
            )
        if not any(own.text_titles for own in self.prepared.values()):
            raise PGCLError("--text-model embeds text columns, and no column was taken for text. See --text.")
        return TextModel.named(os.fspath(self.name), earlier)

    def rows(
        self, model: TextModel, scratch: Path, make_mapper: Callable[[], "RowMapper"] | None
    ) -> Iterator[np.ndarray]:
        """Of the nodes, type by type."""
        from pgcl_dist.ops.rows import RowMapper
        from pgcl_dist.tables.text.embedding import Texts, embedded

        chunks = (c for name, kind in self.types.items() for c in _texts(kind.nodes, self.prepared[name]))
        mapper = (make_mapper or RowMapper)()
        yield from embedded(model, Texts.written(scratch, chunks), mapper, self.name is not None)


def _texts(nodes: Nodes, preparation: Preparation) -> Iterator[list[str]]:
    """Each node's text columns, a line each."""
    table, titles = nodes.table, preparation.text_titles
    if table is None or not titles:
        yield from ([""] * (part.stop - part.start) for part in row_chunks(nodes.count, 64))
        return
    columns = [column for title in titles if (column := table.titled(title)) is not None]
    cells = ", ".join(f"nullif({table.text(column)}, '{NULL}')" for column in columns)
    for batch in table.batches(f"SELECT concat_ws(chr(10), {cells}) FROM {table.rows}", MAX_BATCH_ROWS):
        yield batch[0].to_pylist()
