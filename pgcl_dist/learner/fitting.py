"""From a user's labels to a prompt, for each head and each target."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.learner.adaptive import AdaptiveHead, fit_ridge
from pgcl_dist.learner.blend import MAX_TREE_OUTPUTS, HeldOutLabels, LinearPart, fit_trees, stack_parts
from pgcl_dist.learner.calibration import (
    MAX_LOGITS,
    Calibration,
    cross_validate,
    estimate_class_ratios,
    fit_classes,
)
from pgcl_dist.learner.described import Described
from pgcl_dist.learner.head import Head
from pgcl_dist.learner.paper import PaperHead
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.targets import Number, OneClass, SeveralLabels
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import View
from pgcl_dist.views.columns import default_columns

# Every head, by its `prompt.kind`.
HEADS: dict[str, type[Head]] = {
    "adaptive": AdaptiveHead,
    "none": PaperHead,
    "linear": PaperHead,
    "vectors": PaperHead,
}
Columns = Sequence[type[View]] | None
PSEUDO_COUNT = 2  # added to each class's count of labels, for its prior share
# The forest needs this many labels a class on average, and this many in the second largest class.
TREES_FROM_MEAN, TREES_FROM_SECOND = 8, 5
MIN_FOR_CLASS_SIZES, UNLABELLED_ROWS = 10, 4096
MIN_NUMBERS, COVERAGE, LONG_TAIL_SKEW = 5, 0.8, 1.5
ENOUGH_NEGATIVES = 20
PSEUDO_NEGATIVES_PER_POSITIVE, MIN_PSEUDO_NEGATIVES, MAX_PSEUDO_NEGATIVES = 10, 300, 2000


def head_named(kind: str) -> type[Head]:
    if kind not in HEADS:
        raise PGCLError(
            f"Bad value {kind!r} for prompt.kind: it takes {', '.join(HEADS)}.{did_you_mean(kind, HEADS)}"
        )
    return HEADS[kind]


def head_of(bank: Bank, weighs_classes_alike: bool = False) -> Head:
    return head_named(bank.settings.kind)(bank, weighs_classes_alike)


def fit_prompt(
    bank: Bank,
    ids: np.ndarray,
    y: np.ndarray,
    class_names: Sequence[str],
    columns: Columns = None,
    described: Described | None = None,
    weighs_classes_alike: bool = False,
) -> FittedPrompt:
    """Fit on instances `ids` of classes `y`, which index `class_names`. Counts may be unequal.

    Classes that are `described` need no labels: their texts are the start, which any labels move.
    """
    ids, y, count = np.asarray(ids, np.int64), np.asarray(y, np.int64), len(class_names)
    _check_classes(len(bank), ids, y, count, needs_all=described is None)
    sizes, linear, trees = np.bincount(y, minlength=count), [], None
    positions, view_weights = y[:0], torch.tensor(bank.prior)
    if len(y):
        head = head_of(bank, weighs_classes_alike)
        fit = fit_classes(head, ids, y, count)
        positions, held_out = cross_validate(head, ids, y, count, hold_out_singletons=described is not None)
        linear.append(LinearPart(fit.weight[0], fit.bias[0], held_out, OneClass.prior_scales[0]))
        view_weights = fit.view_weights[0]
    if described:
        linear.append(described.part(bank, ids[positions]))
    if (
        count <= MAX_TREE_OUTPUTS
        and sizes.mean() >= TREES_FROM_MEAN
        and np.sort(sizes)[-2] >= TREES_FROM_SECOND
    ):
        trees = fit_trees(bank, ids, y[:, None] == np.arange(count), _columns_or_default(bank, columns))
    # A class's only label has no prototype while held out, and would make prototypes look useless.
    held = HeldOutLabels(positions, torch.tensor(y[positions]), torch.tensor(sizes[y[positions]] > 1))
    offsets = torch.tensor(np.log(sizes + PSEUDO_COUNT), dtype=torch.float32)
    prompt = stack_parts(bank, OneClass(), class_names, view_weights, linear, trees, held, offsets)
    # Equally many labels in each class say nothing of the classes' sizes.
    is_even = np.ptp(sizes) == 0 and held.is_used_for_stacking.sum() >= MIN_FOR_CLASS_SIZES
    return _with_estimated_class_sizes(prompt, bank, ids) if is_even else prompt


def fit_several_labels(
    bank: Bank, ids: np.ndarray, y: np.ndarray, names: Sequence[str], columns: Columns = None
) -> FittedPrompt:
    """Fit on instances `ids`. `y` is `[n, labels]`, and holds 1, 0, or NaN where it is not known."""
    _check_adaptive(bank, SeveralLabels.name)
    target, known = SeveralLabels(), torch.tensor(y, dtype=torch.float32)
    shares = (known.nansum(0) + 0.5) / ((~known.isnan()).sum(0) + 1)
    spread = (shares * (1 - shares)).sqrt()
    ridge = fit_ridge(bank, ids, (known - known.nanmean(0)) / spread)
    # Dividing by the spread again turns a change in probability into one in the logit.
    part = LinearPart(
        ridge.weight / spread[:, None], 0 * shares, ridge.held_out / spread, target.prior_scales[0]
    )
    trees = fit_trees(
        bank, ids, torch.where(known.isnan(), shares, known).numpy(), _columns_or_default(bank, columns)
    )
    prompt = stack_parts(
        bank, target, names, ridge.view_weights, [part], trees, HeldOutLabels.all(known), shares.logit()
    )
    return replace(prompt, target=SeveralLabels(_best_cutoff(_held_out(prompt).sigmoid().numpy(), y)))


def fit_number(
    bank: Bank, ids: np.ndarray, y: np.ndarray, names: Sequence[str], columns: Columns = None
) -> FittedPrompt:
    """Fit on instances `ids` with `[n, 1]` values.

    The interval is conformal: it covers the share `COVERAGE` of the held-out errors.
    """
    _check_adaptive(bank, Number.name)
    if len(y) < MIN_NUMBERS:
        raise PGCLError(f"A number and its interval need {MIN_NUMBERS} labels or more, not {len(y)}.")
    target, zero = _number_target(y[:, 0]), torch.zeros(1)
    known = target.scores_of(torch.tensor(y, dtype=torch.float64))
    ridge, trees = (
        fit_ridge(bank, ids, known),
        fit_trees(bank, ids, known.numpy(), _columns_or_default(bank, columns)),
    )
    part = LinearPart(ridge.weight, zero, ridge.held_out, target.prior_scales[0] if trees else 1.0)
    prompt = stack_parts(
        bank, target, names, ridge.view_weights, [part], trees, HeldOutLabels.all(known), zero
    )
    errors = (_held_out(prompt) - known).abs().flatten().sort().values
    return replace(
        prompt,
        target=replace(target, interval_half_width=errors[math.ceil(COVERAGE * (len(y) + 1)) - 1].item()),
    )


FITS: dict[str, Callable[..., FittedPrompt]] = {
    OneClass.name: fit_prompt,
    SeveralLabels.name: fit_several_labels,
    Number.name: fit_number,
}


def fit_positive_unlabelled(bank: Bank, labels: LabelRows, described: Described | None = None) -> Scorer:
    """A scorer for ranking by the first class of `labels`, which may have few negatives or none.

    If they are few, random unlabelled instances are added as one more class, the pseudo-negatives. The
    positives among those lower all scores alike (Elkan and Noto, 2008), which leaves the order. `described`
    is the text of the first class, which then needs no positives.
    """
    positives, names, others = int((labels.y == 0).sum()), labels.class_names, labels.rows[:0]
    if positives and lacks_negatives(labels):
        count = np.clip(PSEUDO_NEGATIVES_PER_POSITIVE * positives, MIN_PSEUDO_NEGATIVES, MAX_PSEUDO_NEGATIVES)
        others = np.random.default_rng(0).permutation(unlabelled_sample(bank, labels.rows, len(names)))[
            :count
        ]
    rows, y = np.append(labels.rows, others), np.append(labels.y, np.full(len(others), len(names)))
    names = [*names, ""] if len(others) or not positives else names
    # Pseudo-negatives are not labels, so they must not weaken the shrinkage.
    shrinkage = bank.settings.shrinkage * max(len(rows), 1) / max(len(labels.rows), 1)
    # Refinement would pull a rare class's prototype toward the common classes.
    bank = replace(bank, settings=replace(bank.settings, shrinkage=shrinkage, refinement=0))
    described = described and described.one_versus_rest(len(names))
    prompt = fit_prompt(bank, rows, y, names, described=described, weighs_classes_alike=True)
    assert prompt.calibration is not None
    positions, scores = prompt.calibration.held_out_positions, prompt.calibration.held_out_scores
    (own,) = np.nonzero(positions >= len(labels.rows))
    return _PositiveUnlabelledScorer(
        prompt, bank, prompt.scorer(bank).columns, rows[positions[own]], scores[own]
    )


@dataclass(frozen=True)
class _PositiveUnlabelledScorer(Scorer):
    """Gives pseudo-negatives their held-out scores, since fitted ones would hide positives among them."""

    pseudo_negatives: np.ndarray
    held_out_scores: Tensor

    def __call__(self, ids: np.ndarray) -> Tensor:
        scores = super().__call__(ids)
        _, asked, own = np.intersect1d(ids, self.pseudo_negatives, return_indices=True)
        scores[asked] = self.held_out_scores[own]
        return scores


def lacks_negatives(labels: LabelRows) -> bool:
    """Whether pseudo-negatives are needed.

    Negatives picked from the top of a list are not typical, so do not count.
    """
    return bool(
        ((labels.y != 0) & ~labels.is_picked).sum() < np.clip((labels.y == 0).sum(), 1, ENOUGH_NEGATIVES)
    )


def unlabelled_sample(bank: Bank, labelled: np.ndarray, num_outputs: int) -> np.ndarray:
    """The ids of a fixed sample of instances that are not `labelled`."""
    return np.setdiff1d(bank.sample(min(UNLABELLED_ROWS, MAX_LOGITS // num_outputs)), labelled)


def _columns_or_default(bank: Bank, columns: Columns) -> Sequence[type[View]]:
    return default_columns(bank.store, bank.settings) if columns is None else columns


def _held_out(prompt: FittedPrompt) -> torch.Tensor:
    assert prompt.calibration is not None
    return prompt.calibration.held_out_scores


def _with_estimated_class_sizes(prompt: FittedPrompt, bank: Bank, ids: np.ndarray) -> FittedPrompt:
    """`prompt` with its offsets moved to the classes' shares among the unlabelled instances."""
    others, held_out = unlabelled_sample(bank, ids, len(prompt.bias)), _held_out(prompt)
    if len(others) < len(ids) or prompt.calibration is None:
        return prompt
    weights = estimate_class_ratios(prompt.scorer(bank)(others), held_out)
    calibration = Calibration(
        prompt.calibration.held_out_positions, held_out + weights.log(), weights.numpy()
    )
    return replace(prompt, bias=prompt.bias + weights.log().numpy(), calibration=calibration)


def _best_cutoff(probabilities: np.ndarray, y: np.ndarray) -> float:
    """Half the best F1, which is where calibrated probabilities reach it (Lipton et al., 2014)."""
    is_known = ~np.isnan(y)
    hits = y[is_known][np.argsort(-probabilities[is_known], kind="stable")].cumsum()
    return round(float((hits / (np.arange(1, len(hits) + 1) + hits[-1])).max()), 2)


def _number_target(values: np.ndarray) -> Number:
    """The scale of these `[n]` values. Positive ones with a long tail are taken as logarithms."""

    def skew(z: np.ndarray) -> float:
        return float(np.mean(((z - z.mean()) / (z.std() or 1)) ** 3))

    is_positive, unit = bool(values.min() >= 0), 0.0
    if is_positive and skew(values) > LONG_TAIL_SKEW:
        unit = float(np.quantile(values[values > 0], 0.1))
        values = np.log1p(values / unit)
    return Number(float(values.mean()), float(values.std()) or 1.0, unit, is_positive)


def _check_adaptive(bank: Bank, target: str) -> None:
    if bank.settings.is_papers:
        raise PGCLError(f"The paper's heads give one class. --target {target} needs prompt.kind=adaptive.")


def _check_classes(
    num_instances: int, ids: np.ndarray, y: np.ndarray, num_classes: int, needs_all: bool
) -> None:
    if num_classes < 2:
        raise PGCLError("The labels hold fewer than two classes, so there is nothing to tell apart.")
    if ids.shape != y.shape or (needs_all and not np.array_equal(np.unique(y), np.arange(num_classes))):
        raise PGCLError("Each labelled id needs one of the named classes, and each class a labelled id.")
    if ((ids < 0) | (ids >= num_instances)).any() or len(np.unique(ids)) < len(ids):
        raise PGCLError(f"Labelled ids must be distinct, and run from 0 to {num_instances - 1}.")
