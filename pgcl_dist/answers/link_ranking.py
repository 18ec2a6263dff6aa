"""A graph's link prompt, and the best targets of each source under it."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import prange
from safetensors.torch import load_file, save

from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.learner.fitting import head_of
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.ops.simd import inline
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files
from pgcl_dist.views.bank import Bank

VERSION, STATE, HASHED_ROWS = 3, "prompt.safetensors", 256
NONE = -1
_EMPTY = np.iinfo(np.int64).max  # the worst key, whose id reads as NONE
SOURCE_COST = 2048  # so that a block of scores is about square


@dataclass(frozen=True)
class CachedLinkPrompt:
    scorer: LinkScorer
    key: str
    """A digest that changes whenever its scores could."""


def cached_link_prompt(bank: Bank) -> CachedLinkPrompt:
    """The link prompt of the bank's graph. It is tuned once, and then read from the cache."""

    def fill(folder: Path) -> None:
        (folder / STATE).write_bytes(save(head_of(bank).fit_links().state_dict()))

    # Views that were made again may lie in another basis, which a few of their rows show.
    rows = hashlib.sha256(bank.rows(sample_ids(len(bank), HASHED_ROWS)).numpy().data).hexdigest()
    content = bank.store.content_key, bank.source.embeddings.key, rows
    key = digest(VERSION, asdict(bank.settings), content)
    state = cached_folder("link-prompts", key, fill) / STATE
    scorer = head_of(replace(bank, settings=replace(bank.settings, epochs=0))).fit_links()
    scorer.load_state_dict(load_file(state))
    return CachedLinkPrompt(scorer, digest(key, digest_files(state)))


@dataclass(frozen=True)
class TopTargets:
    """`[n, top]`, best first, and the lower id first in a tie. A row with fewer targets ends in `NONE`."""

    targets: np.ndarray
    scores: np.ndarray


def best_of(
    score: Callable[[np.ndarray], torch.Tensor],
    width: int,
    ends: LinkEnds,
    sources: np.ndarray,
    top: int,
    candidates: np.ndarray | None = None,
) -> TopTargets:
    """For each of `sources`, the `top` best `candidates` that it is not linked to.

    `candidates` are ascending ids, by default all targets. `score` maps `n` ids to `[sources, n]` scores, and
    reads `width` values for each id. A source that is `NONE` is linked to nothing.
    """
    keys, filled = np.full((len(sources), 2 * top), _EMPTY), np.zeros(len(sources), np.int64)
    floors, sources = np.full(len(sources), -np.inf, np.float32), sources.astype(np.int64)
    candidates = ends.targets if candidates is None else candidates
    for part in row_chunks(len(candidates), max(len(sources), 4 * width)):
        ids = candidates[part].astype(np.int64)
        _update_top(score(ids).numpy(), ids, sources, *ends.joined, keys, filled, floors)
    keys.sort()
    best = keys[:, :top]
    return TopTargets(best.astype(np.int32), _ordered(~best >> 32).astype(np.int32).view(np.float32))


def rank(
    queries: np.ndarray,
    rows_of: Callable[[np.ndarray], np.ndarray],
    ends: LinkEnds,
    sources: np.ndarray,
    top: int,
    candidates: np.ndarray | None = None,
) -> TopTargets:
    """`best_of` by the inner product of each source's query with a target's row."""

    def score(ids: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(queries) @ torch.from_numpy(rows_of(ids)).T

    return best_of(score, queries.shape[1], ends, sources, top, candidates)


@parallel_kernel
def _update_top(
    block: np.ndarray,
    ids: np.ndarray,
    sources: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    keys: np.ndarray,
    filled: np.ndarray,
    floors: np.ndarray,
) -> None:
    """Append what beats a row's floor to its keys. A full row keeps its better half, which raises the floor.

    A key has the inverted score above the id, so the lower key is the better target.
    """
    top, bits = keys.shape[1] // 2, block.view(np.int32)
    for row in prange(len(block)):
        source, offered, held, count, floor = sources[row], block[row], keys[row], filled[row], floors[row]
        linked = indices[:0] if source == NONE else indices[indptr[source] : indptr[source + 1]]
        for column in range(len(ids)):
            if offered[column] > floor and ids[column] != source:
                place = np.searchsorted(linked, ids[column])
                if place < len(linked) and linked[place] == ids[column]:
                    continue
                held[count] = ~np.int64(_ordered(bits[row, column])) << 32 | ids[column]
                count += 1
                if count == len(held):
                    held[:] = np.partition(held, top - 1)
                    count, floor = top, np.int32(_ordered(~held[top - 1] >> 32)).view(np.float32)
        filled[row], floors[row] = count, floor


@inline
def _ordered(bits: Any) -> Any:
    """From a float32's bits to an integer that rises with the float, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)
