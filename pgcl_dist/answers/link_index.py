"""The approximate index for links: similar sources share a cell, and a cell has a shortlist of targets.

An inverted file would group the targets instead. But a group's mean hides the few whose length or degree term
puts them on top for many sources, whereas a shortlist judges each target by itself. The shortlists are as
long as this graph needs, which is measured against the exact search.
"""

import json
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.answers.link_ranking import NONE, CachedLinkPrompt, best_of, rank
from pgcl_dist.console import track
from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.ops.rows import RowMapper, sample_ids
from pgcl_dist.storage.arrays import ArrayAppender, open_array, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files

VERSION = 1
MIN_CELL_SIZE, TRAINING_ROWS_PER_CELL, TRAINING_ROUNDS = 128, 32, 6
MOMENT_ROWS = 4096  # of a cell
UPPER_BOUND_STDS = 3.0  # a target is listed by its mean score in a cell plus this many standard deviations
LISTS_VERSION, LISTS, MEASURED = 1, "shortlists.npy", "measured.json"
TARGET_RECALL = 0.95
"""The link index makes its shortlists long enough to hold this share of the exact best targets."""
SAMPLED_SOURCES = 512
"""The recall of the link index is measured on this many random sources."""
STANDARD_ERRORS = 2.5
PROBE_SIZE = 128
"""`--probes N` gives shortlists of N times this many targets."""
FIRST_PROBES, GROWTH = 64, 4
LONGEST_SHARE = 0.4  # of all nodes; past it the exact search is as quick
LIST_COST = 16_384  # the least, so that a range has a few hundred cells at most


@dataclass(frozen=True)
class Cells:
    """The sources, clustered by k-means. Cell `i` is `members[starts[i] : starts[i + 1]]`."""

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
        """`[cells, length]`: the targets with the highest upper bound on their score for a cell's members."""
        variances, means = (torch.stack(each) for each in zip(*map(self._moments, cells), strict=True))

        def upper_bound(ids: np.ndarray) -> Tensor:
            rows = torch.from_numpy(self.rows_of(ids)).T
            return (variances @ rows.square()).sqrt_().addmm_(means, rows, beta=UPPER_BOUND_STDS)

        return best_of(upper_bound, means.shape[1], self.ends, np.full(len(cells), NONE), length).targets

    def _moments(self, cell: int) -> tuple[Tensor, Tensor]:
        members = self.members[self.starts[cell] : self.starts[cell + 1]]
        rows = self.prompt.sources(members[sample_ids(len(members), MOMENT_ROWS)])
        queries = F.normalize(torch.from_numpy(rows))  # a source's length does not change its ranking
        mean = queries.mean(0)
        return (queries - mean).square().mean(0), mean


def num_cells(num_nodes: int) -> int:
    """Building costs nodes x cells, so cells grow with the graph."""
    return max(1, num_nodes // max(MIN_CELL_SIZE, math.isqrt(num_nodes) // 2))


def open_cells(cached: CachedLinkPrompt, ends: LinkEnds, mapper: RowMapper) -> Cells:
    """The graph's cells from the cache, built if need be."""
    prompt, count, sources = cached.scorer, ends.store.num_nodes, ends.sources

    def fill(folder: Path) -> None:
        sample = sources[sample_ids(len(sources), TRAINING_ROWS_PER_CELL * num_cells(count))]
        centres = _spherical_kmeans(_directions(prompt, sample), num_cells(count))
        width, cell_of = prompt.targets(sample[:1]).shape[1], np.empty(count, np.int32)
        ranges = list(row_chunks(count, width))
        described = track(
            mapper.map(partial(_targets_and_cells, prompt, centres), ranges), "Grouping", len(ranges)
        )
        with ArrayAppender(folder / "targets.npy", np.float32, (width,)) as targets:
            for (rows, cells), part in zip(described, ranges, strict=True):
                targets.append(rows)
                cell_of[part] = cells
        np.save(folder / "members.npy", sources[cell_of[sources].argsort(kind="stable")])
        np.save(folder / "starts.npy", np.unique(np.cumsum([0, *np.bincount(cell_of[sources])])))

    key = digest(VERSION, cached.key, num_cells(count))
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


def _targets_and_cells(prompt: LinkScorer, centres: Tensor, nodes: slice) -> tuple[np.ndarray, np.ndarray]:
    """Each node's row as a target, and its cell as a source."""
    ids = np.arange(nodes.start, nodes.stop)
    return prompt.targets(ids), _nearest(centres, _directions(prompt, ids))


def _nearest(centres: Tensor, rows: Tensor) -> np.ndarray:
    parts = row_chunks(len(rows), len(centres))
    return np.concatenate([(rows[part] @ centres.T).numpy().argmax(1) for part in parts])


@dataclass(frozen=True)
class Shortlists:
    targets: np.ndarray
    """`[cells, length]`, each in order of id."""
    recall: float
    """The share of the exact best links that they hold, for a sample of all nodes."""


def open_shortlists(cells: Cells, top: int, probes: int | None, mapper: RowMapper) -> Shortlists | None:
    """Each cell's shortlist from the cache, built if need be.

    It has `probes * PROBE_SIZE` targets, or without `probes` the fewest that reach `TARGET_RECALL`. Returns
    None if the exact search would be as quick.
    """

    def fill(folder: Path) -> None:
        length, recall = _choose_length(_RecallSample(cells, top, mapper), probes)
        (folder / MEASURED).write_text(json.dumps(recall))
        ranges = list(row_chunks(len(cells) if length else 0, max(length, LIST_COST)))
        with ArrayAppender(folder / LISTS, np.int32, (length,)) as lists:
            for part in track(
                mapper.map(partial(_sorted_shortlists, cells, length), ranges), "Indexing", len(ranges)
            ):
                lists.append(part)

    key = digest(LISTS_VERSION, cells.key, top, probes, PROBE_SIZE, TARGET_RECALL)
    folder = cached_folder("link-shortlists", key, fill)
    targets = open_array(folder / LISTS)
    return Shortlists(targets, json.loads((folder / MEASURED).read_text())) if targets.size else None


def _sorted_shortlists(cells: Cells, length: int, part: slice) -> np.ndarray:
    return np.sort(cells.shortlists(np.arange(part.start, part.stop), length))


class _RecallSample:
    """Random sources and their exact best targets."""

    def __init__(self, cells: Cells, top: int, mapper: RowMapper) -> None:
        self.cells, self.top, self.mapper, count = cells, top, mapper, len(cells.members)
        places = np.sort(np.random.default_rng(1).choice(count, min(count, SAMPLED_SOURCES), replace=False))
        sources, self.cell_of = cells.members[places], cells.at(places)
        self.best = rank(cells.prompt.sources(sources), cells.rows_of, cells.ends, sources, top).targets

    def places(self, length: int) -> np.ndarray:
        """Where the best targets are on their source's shortlist, in order, and `length` for the others."""
        ranges = list(row_chunks(len(self.best), max(length, LIST_COST)))
        found = self.mapper.map(partial(_places, self.cells, self.cell_of, self.best, length), ranges)
        return np.concatenate(list(track(found, "Measuring recall", len(ranges))))

    def recall(self, places: np.ndarray, length: int) -> tuple[float, float]:
        """The recall at `length`, and its standard error.

        The error is over sources, since a source's links tend to be missed together.
        """
        shares = 1 - ((places >= length) & (self.best != NONE)).mean(1)
        return float(shares.mean()), float(shares.std() / np.sqrt(len(shares)))


def _places(cells: Cells, cell_of: np.ndarray, best: np.ndarray, length: int, part: slice) -> np.ndarray:
    distinct, which = np.unique(cell_of[part], return_inverse=True)
    lists, places = cells.shortlists(distinct, length), np.full(best[part].shape, length)
    for row, (cell, wanted) in enumerate(zip(which, best[part], strict=True)):
        found = np.flatnonzero(np.isin(lists[cell], wanted))
        places[row, : len(found)] = found
    return places


def _choose_length(sample: _RecallSample, probes: int | None) -> tuple[int, float]:
    """The length of a shortlist, or 0 for the exact search, and its recall."""
    count, shortest = len(sample.cells.ends.targets), -(-2 * sample.top // PROBE_SIZE)
    if probes is not None:
        length = max(probes, shortest) * PROBE_SIZE
        return (length, sample.recall(sample.places(length), length)[0]) if length < count else (0, 1.0)
    probes, most = shortest, int(LONGEST_SHARE * count) // PROBE_SIZE
    while probes <= most:
        longest = min(max(FIRST_PROBES, GROWTH * (probes - 1)), most)
        places = sample.places(longest * PROBE_SIZE)
        for length in range(probes * PROBE_SIZE, longest * PROBE_SIZE + 1, PROBE_SIZE):
            recall, error = sample.recall(places, length)
            if recall - STANDARD_ERRORS * error >= TARGET_RECALL:
                return length, recall
        probes = longest + 1
    return 0, 1.0
