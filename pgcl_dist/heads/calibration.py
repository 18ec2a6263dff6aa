"""From a head's scores to probabilities, by cross-validation on the labels that it was fitted on."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.heads.base import Head
from pgcl_dist.heads.optimizers import LBFGS
from pgcl_dist.heads.prototypes import Shots
from pgcl_dist.ops.rows import Index, sample_ids
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.bank import Bank

FOLDS = 5
USUAL_SCALE = 4.0  # of cosines; all there is to go on with one label a class
PSEUDO_COUNT = 5  # a few more labels in one class say little about its size
MAX_LOGITS = 1 << 21  # that the scale and the offsets are fitted on


@dataclass(frozen=True)
class Calibration:
    scale: float
    offsets: Tensor
    """Of the logits, one for each class."""
    held_out_positions: np.ndarray
    """Which labels were cross-validated. The only label of a class is never held out."""
    held_out_predictions: np.ndarray
    """The class of each under a head that was fitted without it."""


def scoring_rows(bank: Bank, ids: Index) -> Tensor:
    """A bank's views have length 1 already. The paper's may have any, which must not pass for confidence."""
    return F.normalize(bank.rows(ids), dim=1) if bank.settings.is_papers else bank.rows(ids)


def calibrate(head: Head, ids: np.ndarray, y: np.ndarray, num_classes: int) -> Calibration:
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    order = order[np.bincount(y)[y[order]] > 1]
    # Dealt out in turn, a class's labels never all land in one fold.
    folds = [order[start::FOLDS] for start in range(min(FOLDS, len(order)))]
    fits = [
        head.fit(Shots.of_labels(np.delete(ids, fold), np.delete(y, fold), num_classes)) for fold in folds
    ]

    def logits(fold: int, positions: np.ndarray) -> Tensor:
        return fits[fold].logits(scoring_rows(head.bank, ids[positions]))[:, 0]

    samples = [fold[sample_ids(len(fold), MAX_LOGITS // (FOLDS * num_classes))] for fold in folds]
    sampled = torch.cat([torch.zeros(0, num_classes), *map(logits, range(FOLDS), samples)])
    scale, offsets = _most_probable(sampled, y[np.concatenate([order[:0], *samples])], np.bincount(y))
    predictions = [
        (scale * logits(number, fold[part]) + offsets).argmax(1).numpy()
        for number, fold in enumerate(folds)
        for part in row_chunks(len(fold), num_classes)
    ]
    return Calibration(
        scale, offsets, *(np.concatenate([order[:0], *parts]) for parts in (folds, predictions))
    )


def _most_probable(logits: Tensor, y: np.ndarray, class_sizes: np.ndarray) -> tuple[float, Tensor]:
    """The scale of the logits and each class's offset, under Gaussian priors."""
    usual_offsets = torch.tensor(np.log(class_sizes + PSEUDO_COUNT), dtype=torch.float32)
    classes = torch.tensor(y, dtype=torch.int64)
    log_scale = torch.zeros((), requires_grad=True)
    shift = torch.zeros(len(usual_offsets), requires_grad=True)
    optimizer = LBFGS([log_scale, shift], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        calibrated = USUAL_SCALE * log_scale.exp() * logits + usual_offsets + shift
        penalty = 2 * log_scale.square() + 8 * shift.square().sum()
        loss = (F.cross_entropy(calibrated, classes, reduction="sum") + penalty) / len(classes)
        loss.backward()
        return loss

    if len(classes):
        optimizer.step(objective)
    return USUAL_SCALE * log_scale.exp().item(), usual_offsets + shift.detach()
