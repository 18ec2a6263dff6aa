"""Which instances to label next, and the table that a person fills in."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from pgcl_dist.answers.ranking import best_first, with_details
from pgcl_dist.console import progress, track
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.fitting import fit_prompt
from pgcl_dist.learner.prompt import Scorer
from pgcl_dist.learner.ranking import PositiveUnlabelled
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import DRAWN, LabelRows
from pgcl_dist.tables.timed_rows import with_times
from pgcl_dist.views.bank import Bank

REFERENCE_ROWS, OUTLIER_ROWS, MAX_LABELLED = 256, 4096, 4096
GROUP_NEIGHBORS = 4
MAX_BUDGET = 10_000
"""The most rows that `suggest` writes in one sheet."""
SAMPLE_ROWS = 4096
"""`suggest` picks from samples of this many rows. With more rows, it also looks for rare groups."""
PICKS_PER_SAMPLE = 512
LEAST_WEIGHT = 1e-6
# Earlier picks count as at most this many, or else all new ones would go to fill one gap.
MAX_EARLIER_WEIGHT = 32
RARE_EVERY = 10
"""One suggestion in this many may go to a small group that is unlike all other rows."""
# Ids that a spreadsheet rewrites: leading zeros or a sign, more digits than a double holds, an exponent, a
# last zero decimal, or a date.
_REWRITTEN = r"^([0+]\d+|-?\d{16,}|\d+(\.\d+)?[eE][+-]?\d+|-?\d+\.\d*0|\d{1,4}[-/]\d{1,2}([-/]\d{1,4})?)$"


def suggest_rows(
    bank: Bank, budget: int, candidates: np.ndarray, labels: LabelRows | None = None, seed: int = 0
) -> np.ndarray:
    """Up to `budget` unlabelled `candidates`, the most useful first."""
    labelled, scorer = labels.rows if labels else np.zeros(0, np.int64), None
    if labels and uses_uncertainty(labels):
        scorer = fit_prompt(bank, labels.rows, labels.y, labels.class_names).scorer(bank)
    free = np.setdiff1d(candidates, labelled)
    # A sample misses a very rare class, so every tenth pick may go to a group that stands apart.
    wanted = min(budget, len(free)) // RARE_EVERY if len(free) > SAMPLE_ROWS else 0
    rare = rare_groups(bank, free, labelled, wanted)
    usual = _representatives(bank, budget - len(rare), np.setdiff1d(free, rare), labelled, scorer, seed)
    return np.insert(usual, (RARE_EVERY - 1) * np.arange(1, len(rare) + 1), rare)


def uses_uncertainty(labels: LabelRows | None) -> bool:
    """Whether these labels can fit a classifier, whose uncertainty then guides `suggest_rows`."""
    return bool(labels and labels.target == "class" and len(labels.class_names) > 1)


def suggest_likely_positives(
    bank: Bank, budget: int, candidates: np.ndarray, labels: LabelRows, seed: int = 0
) -> np.ndarray:
    """Up to `budget` varied instances among the unlabelled that are likeliest to have the first class."""
    free = np.setdiff1d(candidates, labels.rows)
    if len(free):
        free = best_first(PositiveUnlabelled.of(bank, labels).fit().scorer(bank), free)
        free = free[: bank.settings.suggest_candidates * budget]
    return _representatives(bank, budget, np.sort(free), free[:0], None, seed)


def random_rows(budget: int, candidates: np.ndarray, labels: LabelRows | None, seed: int = 0) -> np.ndarray:
    """Up to `budget` unlabelled `candidates` in random order, so that any first part is a random sample."""
    free = np.setdiff1d(candidates, labels.rows if labels else candidates[:0])
    return np.random.default_rng([seed, len(free)]).choice(free, min(budget, len(free)), replace=False)


def _representatives(
    bank: Bank, budget: int, free: np.ndarray, labelled: np.ndarray, scorer: Scorer | None, seed: int
) -> np.ndarray:
    """`budget` of `free` that together are most like the rest, weighted by the uncertainty of `scorer`."""
    generator, budget, picks = np.random.default_rng(seed), min(budget, len(free)), labelled[:0]
    sharpness, power = bank.settings.suggest_sharpness, bank.settings.suggest_uncertainty
    with progress("Choosing", budget) as advance:
        while len(picks) < budget:
            sample = np.sort(generator.choice(free, min(len(free), SAMPLE_ROWS), replace=False))
            weights = _uncertainty(scorer(sample), power) if scorer else torch.ones(len(sample))
            z, earlier = torch.from_numpy(bank.weighted_rows(sample)), np.concatenate([labelled, picks])
            covered, earlier_weight = torch.zeros(len(z)), min(len(earlier), MAX_EARLIER_WEIGHT)
            for part in row_chunks(len(earlier), max(z.shape)):
                covered += (
                    _kernel(z, torch.from_numpy(bank.weighted_rows(earlier[part])), sharpness).sum(1)
                    * earlier_weight
                    / len(earlier)
                )
            count = min(budget - len(picks), PICKS_PER_SAMPLE)
            new = sample[kernel_herding(_kernel(z, z, sharpness), weights, covered, earlier_weight, count)]
            picks, free = np.concatenate([picks, new]), free[~np.isin(free, new)]
            advance(count)
    return picks


def kernel_herding(
    kernel: Tensor, weights: Tensor, covered: Tensor, num_earlier: float, count: int
) -> list[int]:
    """Pick `count` rows whose kernel mean is nearest to the weighted mean of all (Chen et al., 2010).

    Each kind of row gets its share, as in a random sample but with less variance. `kernel` is `[n, n]`.
    `covered`, `[n]`, is each row's summed kernel with the `num_earlier` earlier picks.
    """
    wanted, covered, picks = kernel @ (weights / weights.sum()), covered.clone(), []
    for number in range(1, count + 1):
        picks.append(int(((num_earlier + number) * wanted - covered).argmax()))
        covered += kernel[picks[-1]]
        covered[picks[-1]] = torch.inf
    return picks


def _kernel(z: Tensor, others: Tensor, sharpness: float) -> Tensor:
    return (z @ others.T).sub_(1).mul_(sharpness).exp_()


def _uncertainty(scores: Tensor, power: float) -> Tensor:
    """Near 1 where the two likeliest classes tie, and near 0 where one is clear."""
    first, second = scores.softmax(1).topk(2).values.T
    return (1 - first + second) ** power + LEAST_WEIGHT


def rare_groups(bank: Bank, free: np.ndarray, labelled: np.ndarray, count: int) -> np.ndarray:
    """One of `free` from each of at most `count` small groups that are unlike all else.

    The most distinct comes first. A sample would miss such groups, so it reads every row once.
    """
    if not count:
        return free[:0]
    reference = torch.from_numpy(bank.weighted_rows(free[sample_ids(len(free), REFERENCE_ROWS)]))
    parts = list(row_chunks(len(free), max(reference.shape)))
    scanned = bank.source.mapper.map(partial(_reference_similarity, bank, reference, free), parts)
    nearest = np.concatenate(list(track(scanned, "Looking for rare groups", len(parts))))
    outliers = np.sort(np.argsort(nearest, kind="stable")[:OUTLIER_ROWS])
    z, known = torch.from_numpy(bank.weighted_rows(free[outliers])), torch.from_numpy(nearest[outliers])
    if len(labelled):
        others = bank.weighted_rows(labelled[sample_ids(len(labelled), MAX_LABELLED)])
        known = known.maximum((z @ torch.from_numpy(others).T).amax(1))
    similarity, picks = z @ z.T, list[int]()
    cohesion = similarity.topk(GROUP_NEIGHBORS + 1).values[:, 1:].mean(1)
    while len(picks) < count and (cohesion - known).max() > bank.settings.suggest_margin:
        picks.append(int((cohesion - known).argmax()))
        known = known.maximum(similarity[picks[-1]])
    return free[outliers[picks]]


def _reference_similarity(bank: Bank, reference: Tensor, rows: np.ndarray, part: slice) -> np.ndarray:
    """The cosine with the second nearest reference row, as the nearest may be of the group itself."""
    return (torch.from_numpy(bank.weighted_rows(rows[part])) @ reference.T).topk(2).values[:, 1].numpy()


def blank_sheet(ids: InstanceIds, rows: np.ndarray, mark: str | None = None) -> pa.Table:
    """The table that a person fills in for `rows`. `mark` tells the estimate how they were chosen."""
    sheet = with_details(
        pa.table({"id": ids.take(rows), "label": pa.nulls(len(rows), pa.string())}), ids, rows
    )
    sheet = with_times(sheet, ids, rows)
    return sheet.append_column(DRAWN, pa.array([mark] * len(rows))) if mark else sheet


def rewritten_id(sheet: pa.Table) -> str | None:
    """An id that a spreadsheet would save as another number, if there is one."""
    ids = sheet.column(0)
    return next(iter(ids.filter(pc.match_substring_regex(ids, _REWRITTEN)).to_pylist()), None)
