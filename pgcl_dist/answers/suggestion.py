"""Which instances to label next: those that best stand for the rest, above all for its doubtful part."""

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.console import progress
from pgcl_dist.heads.fitted import fit_prompt
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.lists import LabelRows
from pgcl_dist.views.bank import Bank

MAX_BUDGET = 10_000
SAMPLE_ROWS, PICKS_PER_SAMPLE = 4096, 512
DOUBT_POWER, LEAST_WEIGHT = 4, 1e-6


def suggest_rows(
    bank: Bank, budget: int, candidates: np.ndarray, labels: LabelRows | None = None, seed: int = 0
) -> np.ndarray:
    """Up to `budget` unlabelled `candidates`, the most useful first."""
    generator = np.random.default_rng(seed)
    labelled = labels.rows if labels else np.zeros(0, np.int64)
    fitted = None
    if labels and len(labels.class_names) > 1:
        fitted = fit_prompt(bank, labels.rows, labels.y, labels.class_names)
    free = np.setdiff1d(candidates, labelled)
    budget, picks = min(budget, len(free)), labelled[:0]
    with progress("Choosing", budget) as advance:
        while len(picks) < budget:
            sample = np.sort(generator.choice(free, min(len(free), SAMPLE_ROWS), replace=False))
            weights = torch.ones(len(sample))
            if fitted:
                weights = _doubt(np.concatenate(list(fitted.predict_proba(bank, sample))))
            z = torch.from_numpy(bank.weighted_rows(sample))
            covered = _nearest_similarity(bank, z, np.concatenate([labelled, picks]))
            count = min(budget - len(picks), PICKS_PER_SAMPLE)
            new = sample[greedy_cover(z @ z.T, weights, covered, count)]
            picks, free = np.concatenate([picks, new]), free[~np.isin(free, new)]
            advance(count)
    return picks


def greedy_cover(similarity: Tensor, weights: Tensor, covered: Tensor, count: int) -> list[int]:
    """Facility location: each pick most raises the rows' weighted similarity to their nearest pick.

    `covered` is that similarity before the first pick.
    """
    covered, picks = covered.clone(), []
    gains = weights @ (similarity - covered[:, None]).clamp_min_(0)
    for _ in range(count):
        pick = int(gains.argmax())
        picks.append(pick)
        # Only the rows that this pick wins change the gain of the others.
        won = torch.nonzero(similarity[:, pick] > covered)[:, 0]
        before, after = covered[won, None], similarity[won, pick, None]
        gains -= weights[won] @ similarity[won].clamp_(before, after).sub_(before)
        covered[won], gains[pick] = after[:, 0], -torch.inf
    return picks


def _doubt(probabilities: np.ndarray) -> Tensor:
    """Near 1 where the two likeliest classes tie, and near 0 where one is clear."""
    first, second = torch.from_numpy(probabilities).topk(2).values.T
    return (1 - first + second) ** DOUBT_POWER + LEAST_WEIGHT


def _nearest_similarity(bank: Bank, z: Tensor, rows: np.ndarray) -> Tensor:
    nearest = torch.full((len(z),), -1.0)
    for part in row_chunks(len(rows), max(z.shape)):
        others = torch.from_numpy(bank.weighted_rows(rows[part]))
        nearest = torch.maximum(nearest, (z @ others.T).amax(1))
    return nearest
