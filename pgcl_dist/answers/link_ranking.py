"""The best targets of each source, kept in a heap while blocks of scores go by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numba import prange

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.kernels import inline
from pgcl_dist.storage.arrays import row_chunks

NONE = -1
SOURCE_COST = 2048  # so that a block of scores is about square


@dataclass(frozen=True)
class Ranking:
    """`[n, top]`, best first, and the lower id first in a tie. A row with fewer targets ends in `NONE`."""

    targets: np.ndarray
    scores: np.ndarray


def best_of(
    score: Callable[[np.ndarray], torch.Tensor],
    width: int,
    store: GraphStore,
    sources: np.ndarray,
    top: int,
    candidates: np.ndarray | None = None,
) -> Ranking:
    """The best `candidates` (ascending ids; by default all nodes) that are new to each of `sources`.

    `score` takes ids, reads `width` values for each, and gives `[sources, ids]`. All is new to `NONE`.
    """
    scores = np.full((len(sources), top), -np.inf, np.float32)
    targets, sources = np.full(scores.shape, NONE, np.int32), sources.astype(np.int64)
    count = store.num_nodes if candidates is None else len(candidates)
    for part in row_chunks(count, max(len(sources), 4 * width)):
        ids = np.arange(part.start, part.stop) if candidates is None else candidates[part].astype(np.int64)
        _offer(score(ids).numpy(), ids, sources, store.indptr, store.indices, scores, targets)
    order = np.lexsort([targets, -scores])
    return Ranking(np.take_along_axis(targets, order, 1), np.take_along_axis(scores, order, 1))


def rank(
    queries: np.ndarray,
    rows_of: Callable[[np.ndarray], np.ndarray],
    store: GraphStore,
    sources: np.ndarray,
    top: int,
    candidates: np.ndarray | None = None,
) -> Ranking:
    """`best_of` by the inner product of each source's query with a target's row."""

    def score(ids: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(queries) @ torch.from_numpy(rows_of(ids)).T

    return best_of(score, queries.shape[1], store, sources, top, candidates)


@parallel_kernel
def _offer(
    block: np.ndarray,
    ids: np.ndarray,
    sources: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
) -> None:
    for row in prange(len(block)):
        source, offered, heap, held = sources[row], block[row], scores[row], targets[row]
        linked = indices[:0] if source == NONE else indices[indptr[source] : indptr[source + 1]]
        worst = heap[0]
        for column in range(len(ids)):
            if offered[column] > worst and ids[column] != source:
                place = np.searchsorted(linked, ids[column])
                if place == len(linked) or linked[place] != ids[column]:
                    _replace_worst(heap, held, offered[column], ids[column])
                    worst = heap[0]


@inline
def _replace_worst(scores: np.ndarray, targets: np.ndarray, score: float, target: int) -> None:
    place = 0
    while 2 * place + 1 < len(scores):
        child, other = 2 * place + 1, min(2 * place + 2, len(scores) - 1)
        child += _is_worse(scores[other], targets[other], scores[child], targets[child])
        if not _is_worse(scores[child], targets[child], score, target):
            break
        scores[place], targets[place], place = scores[child], targets[child], child
    scores[place], targets[place] = score, target


@inline
def _is_worse(score: float, target: int, other_score: float, other_target: int) -> bool:
    return (score < other_score) | ((score == other_score) & (target > other_target))
