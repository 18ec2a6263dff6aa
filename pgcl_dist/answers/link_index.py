"""The link index: similar sources share a cell, and a cell has a shortlist of the targets worth scoring.

An inverted file would group the targets. But a cell's mean hides the few whose length or degree term puts
them on top for many sources, whereas a shortlist judges each target by itself.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.answers.link_prompt import KeptPrompt
from pgcl_dist.answers.link_ranking import NONE, best_of
from pgcl_dist.console import track
from pgcl_dist.graph.link_ends import LinkEnds
from pgcl_dist.heads.base import LinkScorer
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import ArrayAppender, open_array, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files

VERSION = 1
MIN_CELL_SIZE, TRAINING_ROWS_PER_CELL, TRAINING_ROUNDS = 128, 32, 6
DESCRIBING_ROWS = 4096  # of a cell
OPTIMISM = 3.0  # standard deviations


@dataclass(frozen=True)
class Cells:
    prompt: LinkScorer
    ends: LinkEnds
    key: str
    targets: np.ndarray
    """`prompt.targets` of every node."""
    members: np.ndarray
    """All sources, cell by cell."""
    starts: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    def at(self, places: np.ndarray) -> np.ndarray:
        """The cell of each of `members[places]`."""
        return np.searchsorted(self.starts, places, "right") - 1

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        return self.targets.take(ids, 0)

    def shortlists(self, cells: np.ndarray, length: int) -> np.ndarray:
        """`[cells, length]`: the targets in order of how high a member of the cell may well score them."""
        variances, means = (torch.stack(each) for each in zip(*map(self._moments, cells), strict=True))

        def promise(ids: np.ndarray) -> Tensor:
            rows = torch.from_numpy(self.rows_of(ids)).T
            return (variances @ rows.square()).sqrt_().addmm_(means, rows, beta=OPTIMISM)

        return best_of(promise, means.shape[1], self.ends, np.full(len(cells), NONE), length).targets

    def _moments(self, cell: int) -> tuple[Tensor, Tensor]:
        members = self.members[self.starts[cell] : self.starts[cell + 1]]
        rows = self.prompt.sources(members[sample_ids(len(members), DESCRIBING_ROWS)])
        queries = F.normalize(torch.from_numpy(rows))  # a source's length does not change its ranking
        mean = queries.mean(0)
        return (queries - mean).square().mean(0), mean


def num_cells(num_nodes: int) -> int:
    """Building costs nodes x cells, so cells grow with the graph."""
    return max(1, num_nodes // max(MIN_CELL_SIZE, math.isqrt(num_nodes) // 2))


def open_cells(kept: KeptPrompt, ends: LinkEnds, mapper: RowMapper) -> Cells:
    prompt, count, sources = kept.scorer, ends.store.num_nodes, ends.sources

    def fill(folder: Path) -> None:
        sample = sources[sample_ids(len(sources), TRAINING_ROWS_PER_CELL * num_cells(count))]
        centres = _spherical_kmeans(_directions(prompt, sample), num_cells(count))
        width, cell_of = prompt.targets(sample[:1]).shape[1], np.empty(count, np.int32)
        ranges = list(row_chunks(count, width))
        described = track(mapper.map(partial(_describe, prompt, centres), ranges), "Grouping", len(ranges))
        with ArrayAppender(folder / "targets.npy", np.float32, (width,)) as targets:
            for (rows, cells), part in zip(described, ranges, strict=True):
                targets.append(rows)
                cell_of[part] = cells
        np.save(folder / "members.npy", sources[cell_of[sources].argsort(kind="stable")])
        np.save(folder / "starts.npy", np.unique(np.cumsum([0, *np.bincount(cell_of[sources])])))

    key = digest(VERSION, kept.key, num_cells(count))
    folder = cached_folder("link-cells", key, fill)
    arrays = (open_array(folder / f"{name}.npy") for name in ("targets", "members", "starts"))
    # Cells that were made again may differ, and then the old shortlists do not fit them.
    key = digest(key, digest_files(folder / "members.npy", folder / "starts.npy"))
    return Cells(prompt, ends, key, *arrays)


def _directions(prompt: LinkScorer, ids: np.ndarray) -> Tensor:
    """Without the columns of the degree term, which would split a neighbourhood by degree."""
    return F.normalize(torch.from_numpy(prompt.sources(ids)[:, : sum(prompt.bank.widths)]))


def _spherical_kmeans(rows: Tensor, count: int) -> Tensor:
    centres = rows[sample_ids(len(rows), count)]
    for _ in range(TRAINING_ROUNDS):
        centres = F.normalize(centres.index_add(0, torch.from_numpy(_nearest(centres, rows)), rows))
    return centres


def _describe(prompt: LinkScorer, centres: Tensor, nodes: slice) -> tuple[np.ndarray, np.ndarray]:
    """Each node's row as a target, and its cell as a source."""
    ids = np.arange(nodes.start, nodes.stop)
    return prompt.targets(ids), _nearest(centres, _directions(prompt, ids))


def _nearest(centres: Tensor, rows: Tensor) -> np.ndarray:
    parts = row_chunks(len(rows), len(centres))
    return np.concatenate([(rows[part] @ centres.T).numpy().argmax(1) for part in parts])
