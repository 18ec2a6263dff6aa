"""Every node's text through a model: by ranges of rows, of which a finished one is kept in the cache."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from pgcl_dist.console import progress
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.storage.arrays import ArrayAppender, open_array
from pgcl_dist.storage.cache import cached_folder, find_cached
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tables.text.model import TextModel

KIND, VERSION, ROWS = "texts", 1, "rows.npy"
RANGE_ROWS = 2048  # a kill loses one range a worker


@dataclass(frozen=True)
class Texts:
    """UTF-8 in mapped files, which workers read as they do a store."""

    content: np.ndarray
    bounds: np.ndarray

    @classmethod
    def written(cls, folder: Path, chunks: Iterable[list[str]]) -> "Texts":
        paths = folder / "texts.npy", folder / "text_bounds.npy"
        with ArrayAppender(paths[0], np.uint8) as content, ArrayAppender(paths[1], np.int64) as bounds:
            bounds.append(np.zeros(1))
            for chunk in chunks:
                encoded = [text.encode() for text in chunk]
                bounds.append(content.num_rows + np.cumsum(list(map(len, encoded))))
                content.append(np.frombuffer(b"".join(encoded), np.uint8))
        return cls(*map(open_array, paths))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, part: slice) -> list[str]:
        bounds = self.bounds[part.start : part.stop + 1]
        return [self.content[start:end].tobytes().decode() for start, end in pairwise(bounds)]


def embedded(model: TextModel, texts: Texts, mapper: RowMapper, may_download: bool) -> Iterator[np.ndarray]:
    """Float16 rows, in order. The last, short range is not kept, so a few new nodes leave nothing behind."""
    ranges = [slice(start, min(start + RANGE_ROWS, len(texts))) for start in range(0, len(texts), RANGE_ROWS)]
    keys = [digest(VERSION, model.revision, texts[part]) for part in ranges]
    found = [find_cached(KIND, key) for key in keys]
    missing = [part for part, folder in zip(ranges, found, strict=True) if folder is None]
    done = len(texts) - sum(part.stop - part.start for part in missing)
    with mapper.session(), progress("Embedding texts", len(texts), done) as advance:
        fresh = mapper.map(partial(_embed, model, texts, may_download), missing, on_device=True)
        for key, folder in zip(keys, found, strict=True):
            if folder is not None:
                yield open_array(folder / ROWS)
                continue
            rows = next(fresh)
            if len(rows) == RANGE_ROWS:
                cached_folder(KIND, key, partial(_save, rows))
            advance(len(rows))
            yield rows
        next(fresh, None)  # lets the mapper finish


def _embed(model: TextModel, texts: Texts, may_download: bool, part: slice) -> np.ndarray:
    device = torch.empty(0).device
    with torch.device("cpu"):  # the library moves its own tensors
        return model.embed(texts[part], str(device), may_download).astype(np.float16)


def _save(rows: np.ndarray, folder: Path) -> None:
    np.save(folder / ROWS, rows)
