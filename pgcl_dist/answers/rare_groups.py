"""Small groups of instances that are like each other and unlike all else, which a sample would miss."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.console import track
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.bank import Bank

ORDINARY_ROWS, STRANGE_ROWS, MAX_LABELLED = 256, 4096, 4096
GROUP_MATES = 4
LEAST_LEAD = 0.2  # of the cosine with its mates over that with anything known


def rare_groups(bank: Bank, free: np.ndarray, labelled: np.ndarray, count: int) -> np.ndarray:
    """One of `free` from each of at most `count` groups, the most distinct first. It reads every row once."""
    if not count:
        return free[:0]
    ordinary = torch.from_numpy(bank.weighted_rows(free[sample_ids(len(free), ORDINARY_ROWS)]))
    parts = list(row_chunks(len(free), max(ordinary.shape)))
    scanned = bank.source.mapper.map(partial(_familiarity, bank, ordinary, free), parts)
    familiarity = np.concatenate(list(track(scanned, "Looking for rare groups", len(parts))))
    strange = np.sort(np.argsort(familiarity, kind="stable")[:STRANGE_ROWS])
    z, known = torch.from_numpy(bank.weighted_rows(free[strange])), torch.from_numpy(familiarity[strange])
    if len(labelled):
        others = bank.weighted_rows(labelled[sample_ids(len(labelled), MAX_LABELLED)])
        known = known.maximum((z @ torch.from_numpy(others).T).amax(1))
    similarity, picks = z @ z.T, list[int]()
    cohesion = similarity.topk(GROUP_MATES + 1).values[:, 1:].mean(1)
    while len(picks) < count and (cohesion - known).max() > LEAST_LEAD:
        picks.append(int((cohesion - known).argmax()))
        known = known.maximum(similarity[picks[-1]])
    return free[strange[picks]]


def _familiarity(bank: Bank, ordinary: Tensor, rows: np.ndarray, part: slice) -> np.ndarray:
    """The cosine with the second nearest ordinary row, as the nearest may be of the group itself."""
    return (torch.from_numpy(bank.weighted_rows(rows[part])) @ ordinary.T).topk(2).values[:, 1].numpy()
