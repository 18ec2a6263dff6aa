"""Cross-validation of a head on the user's labels, and the correction for unknown class sizes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.learner.head import Classifier, Head, Shots
from pgcl_dist.ops.rows import Index, sample_ids
from pgcl_dist.views.bank import Bank

FOLDS = 5
MAX_LOGITS = 1 << 21  # that the scales and the offsets are fitted on
EM_ROUNDS, MIN_CLASS_RATIO = 10, 0.1


@dataclass(frozen=True)
class Calibration:
    """The held-out scores of a prompt, from which its quality is estimated."""

    held_out_positions: np.ndarray
    """Which labels were held out."""
    held_out_scores: Tensor
    """`[held out, outputs]`, as the prompt would give them had it not seen each."""
    class_weights: np.ndarray | None = None
    """The result of `estimate_class_ratios`, if every class has equally many labels."""


def scoring_rows(bank: Bank, ids: Index) -> Tensor:
    """The `[n, channels]` rows that a prompt scores.

    The paper's views are normalised, so that their length does not pass for confidence.
    """
    return F.normalize(bank.rows(ids), dim=1) if bank.settings.is_papers else bank.rows(ids)


def fit_classes(head: Head, ids: np.ndarray, y: np.ndarray, num_classes: int) -> Classifier:
    """Fit one task on `ids` with classes `y`. A class without labels gets zero weights and the mean bias."""
    present, own = np.unique(y, return_inverse=True)
    fit = head.fit(Shots.of_labels(ids, own, len(present)))
    weight, bias = torch.zeros(1, num_classes, fit.weight.shape[2]), fit.bias.mean().repeat(1, num_classes)
    weight[:, present], bias[:, present] = fit.weight, fit.bias
    return replace(fit, weight=weight, bias=bias)


def cross_validate(
    head: Head, ids: np.ndarray, y: np.ndarray, num_classes: int, hold_out_singletons: bool
) -> tuple[np.ndarray, Tensor]:
    """Stratified cross-validation: the `[n]` positions of held-out labels, and their `[n, classes]` logits.

    A class's only label is held out only with `hold_out_singletons`, since the class then has no prototype.
    """
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    order = order if hold_out_singletons and len(y) > 1 else order[np.bincount(y)[y[order]] > 1]
    positions, logits = [order[:0]], [torch.zeros(0, num_classes)]
    for start in range(min(FOLDS, len(order))):
        fold = order[start::FOLDS]  # dealt out in turn, a class's labels never all land in one fold
        fit = fit_classes(head, np.delete(ids, fold), np.delete(y, fold), num_classes)
        positions.append(fold[sample_ids(len(fold), MAX_LOGITS // (FOLDS * num_classes))])
        logits.append(fit.logits(scoring_rows(head.bank, ids[positions[-1]]))[:, 0])
    return np.concatenate(positions), torch.cat(logits)


def estimate_class_ratios(unlabelled: Tensor, held_out: Tensor) -> Tensor:
    """`[classes]`: each class's share among the unlabelled over that among the held-out, from their logits.

    This is the EM algorithm of Saerens et al. (2002), with a floor so that no class vanishes.
    """
    labelled = held_out.softmax(1).mean(0).clamp_min(1e-9)
    weights = torch.ones_like(labelled)
    for _ in range(EM_ROUNDS):
        weights = (
            MIN_CLASS_RATIO
            + (1 - MIN_CLASS_RATIO) * (unlabelled + weights.log()).softmax(1).mean(0) / labelled
        )
    return weights
