"""Which instances to label next: those that together are most like the rest, above all its doubtful part."""

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.answers.ranking import best_first, fit_hunt
from pgcl_dist.answers.rare_groups import rare_groups
from pgcl_dist.console import progress
from pgcl_dist.heads.fitted import Scorer
from pgcl_dist.heads.fitting import fit_prompt
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank

MAX_BUDGET = 10_000
SAMPLE_ROWS, PICKS_PER_SAMPLE = 4096, 512
DOUBT_POWER, LEAST_WEIGHT = 4, 1e-6
SHARPNESS = 4.0  # of the kernel, in cosines
MAX_MEMORY = 32  # earlier picks count for no more than this many; else all new ones would fill one gap
RARE_EVERY, HUNTED_EACH = 10, 4


def suggest_rows(
    bank: Bank, budget: int, candidates: np.ndarray, labels: LabelRows | None = None, seed: int = 0
) -> np.ndarray:
    """Up to `budget` unlabelled `candidates`, the most useful first."""
    labelled, scorer = labels.rows if labels else np.zeros(0, np.int64), None
    if labels and follows_doubt(labels):
        scorer = fit_prompt(bank, labels.rows, labels.y, labels.class_names).scorer(bank)
    free = np.setdiff1d(candidates, labelled)
    # A sample misses a very rare class, so every tenth pick may go to a group that stands apart.
    wanted = min(budget, len(free)) // RARE_EVERY if len(free) > SAMPLE_ROWS else 0
    rare = rare_groups(bank, free, labelled, wanted)
    usual = _representatives(bank, budget - len(rare), np.setdiff1d(free, rare), labelled, scorer, seed)
    return np.insert(usual, (RARE_EVERY - 1) * np.arange(1, len(rare) + 1), rare)


def follows_doubt(labels: LabelRows | None) -> bool:
    return bool(labels and labels.target == "class" and len(labels.class_names) > 1)


def suggest_for_hunt(
    bank: Bank, budget: int, candidates: np.ndarray, labels: LabelRows, seed: int = 0
) -> np.ndarray:
    """Varied ones among the likeliest to have the first class: each is a find, or mends the list's top."""
    free = np.setdiff1d(candidates, labels.rows)
    if len(free):
        free = best_first(fit_hunt(bank, labels), free)[: HUNTED_EACH * budget]
    return _representatives(bank, budget, np.sort(free), free[:0], None, seed)


def random_rows(budget: int, candidates: np.ndarray, labels: LabelRows | None, seed: int = 0) -> np.ndarray:
    """In random order too, so that any first part is a random sample."""
    free = np.setdiff1d(candidates, labels.rows if labels else candidates[:0])
    return np.random.default_rng([seed, len(free)]).choice(free, min(budget, len(free)), replace=False)


def herd(kernel: Tensor, weights: Tensor, covered: Tensor, num_earlier: float, count: int) -> list[int]:
    """Kernel herding (Chen et al., 2010): each pick brings their mean nearest to the rows' weighted one.

    So each kind of row gets its fair share, as in a random sample but without the luck. `covered` is each
    row's kernel with the earlier picks, summed.
    """
    wanted, covered, picks = kernel @ (weights / weights.sum()), covered.clone(), []
    for number in range(1, count + 1):
        picks.append(int(((num_earlier + number) * wanted - covered).argmax()))
        covered += kernel[picks[-1]]
        covered[picks[-1]] = torch.inf
    return picks


def _representatives(
    bank: Bank, budget: int, free: np.ndarray, labelled: np.ndarray, scorer: Scorer | None, seed: int
) -> np.ndarray:
    generator, budget, picks = np.random.default_rng(seed), min(budget, len(free)), labelled[:0]
    with progress("Choosing", budget) as advance:
        while len(picks) < budget:
            sample = np.sort(generator.choice(free, min(len(free), SAMPLE_ROWS), replace=False))
            weights = _doubt(scorer(sample)) if scorer else torch.ones(len(sample))
            z, earlier = torch.from_numpy(bank.weighted_rows(sample)), np.concatenate([labelled, picks])
            covered, memory = torch.zeros(len(z)), min(len(earlier), MAX_MEMORY)
            for part in row_chunks(len(earlier), max(z.shape)):
                covered += (
                    _kernel(z, torch.from_numpy(bank.weighted_rows(earlier[part]))).sum(1)
                    * memory
                    / len(earlier)
                )
            count = min(budget - len(picks), PICKS_PER_SAMPLE)
            new = sample[herd(_kernel(z, z), weights, covered, memory, count)]
            picks, free = np.concatenate([picks, new]), free[~np.isin(free, new)]
            advance(count)
    return picks


def _kernel(z: Tensor, others: Tensor) -> Tensor:
    return (z @ others.T).sub_(1).mul_(SHARPNESS).exp_()


def _doubt(scores: Tensor) -> Tensor:
    """Near 1 where the two likeliest classes tie, and near 0 where one is clear."""
    first, second = scores.softmax(1).topk(2).values.T
    return (1 - first + second) ** DOUBT_POWER + LEAST_WEIGHT
