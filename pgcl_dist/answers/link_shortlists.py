"""The shortlists of the link index, as long as this graph needs: measured against the exact search."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pgcl_dist.answers.link_index import Cells
from pgcl_dist.answers.link_ranking import NONE, rank
from pgcl_dist.console import track
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.storage.arrays import ArrayAppender, open_array, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest

VERSION, LISTS, MEASURED = 1, "shortlists.npy", "measured.json"
TARGET_RECALL, SAMPLED_SOURCES, STANDARD_ERRORS = 0.95, 512, 2.5
PROBE_SIZE = 128  # targets
FIRST_PROBES, GROWTH = 64, 4
LONGEST_SHARE = 0.4  # of all nodes; past it the exact search is as quick
LIST_COST = 16_384  # the least, so that a range has a few hundred cells at most


@dataclass(frozen=True)
class Shortlists:
    targets: np.ndarray
    """`[cells, length]`, each in order of id."""
    recall: float
    """The share of the exact best links that they hold, for a sample of all nodes."""


def open_shortlists(cells: Cells, top: int, probes: int | None, mapper: RowMapper) -> Shortlists | None:
    """Of `probes`, or else of the fewest that reach the target. None if they would save nothing."""

    def fill(folder: Path) -> None:
        length, recall = _measure(_Sample(cells, top, mapper), probes)
        (folder / MEASURED).write_text(json.dumps(recall))
        ranges = list(row_chunks(len(cells) if length else 0, max(length, LIST_COST)))
        with ArrayAppender(folder / LISTS, np.int32, (length,)) as lists:
            for part in track(mapper.map(partial(_by_id, cells, length), ranges), "Indexing", len(ranges)):
                lists.append(part)

    key = digest(VERSION, cells.key, top, probes, PROBE_SIZE, TARGET_RECALL)
    folder = cached_folder("link-shortlists", key, fill)
    targets = open_array(folder / LISTS)
    return Shortlists(targets, json.loads((folder / MEASURED).read_text())) if targets.size else None


def _by_id(cells: Cells, length: int, part: slice) -> np.ndarray:
    return np.sort(cells.shortlists(np.arange(part.start, part.stop), length))


class _Sample:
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
        """With its standard error over sources, since a source's links tend to be missed together."""
        shares = 1 - ((places >= length) & (self.best != NONE)).mean(1)
        return float(shares.mean()), float(shares.std() / np.sqrt(len(shares)))


def _places(cells: Cells, cell_of: np.ndarray, best: np.ndarray, length: int, part: slice) -> np.ndarray:
    distinct, which = np.unique(cell_of[part], return_inverse=True)
    lists, places = cells.shortlists(distinct, length), np.full(best[part].shape, length)
    for row, (cell, wanted) in enumerate(zip(which, best[part], strict=True)):
        found = np.flatnonzero(np.isin(lists[cell], wanted))
        places[row, : len(found)] = found
    return places


def _measure(sample: _Sample, probes: int | None) -> tuple[int, float]:
    """The length of a shortlist, or 0 for the exact search, and its recall."""
    count, shortest = len(sample.cells.ends.targets), -(-2 * sample.top // PROBE_SIZE)
    if probes is not None:
        length = max(probes, shortest) * PROBE_SIZE
        return (length, sample.recall(sample.places(length), length)[0]) if length < count else (0, 1.0)
    probes, most = shortest, int(LONGEST_SHARE * count) // PROBE_SIZE
    while probes <= most:
        reach = min(max(FIRST_PROBES, GROWTH * (probes - 1)), most)
        places = sample.places(reach * PROBE_SIZE)
        for length in range(probes * PROBE_SIZE, reach * PROBE_SIZE + 1, PROBE_SIZE):
            recall, error = sample.recall(places, length)
            if recall - STANDARD_ERRORS * error >= TARGET_RECALL:
                return length, recall
        probes = reach + 1
    return 0, 1.0
