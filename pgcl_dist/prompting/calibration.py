"""From a head's scores to probabilities, by cross-validation on the labels that it was fitted on."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.prompting.classification import fit_head
from pgcl_dist.prompting.prototypes import Shots
from pgcl_dist.prompting.views import Bank

FOLDS = 5
USUAL_SCALE = 4.0  # of cosines; all there is to go on with one label a class
PSEUDO_COUNT = 5  # a few more labels in one class say little about its size


@dataclass(frozen=True)
class HeldOut:
    """Scores of labelled instances under heads that had not seen them."""

    positions: np.ndarray
    """Into the labelled ids. The only label of a class is never held out."""
    logits: Tensor
    """`[len(positions), classes]`."""


def scoring_rows(bank: Bank, ids: np.ndarray | slice) -> Tensor:
    """Adaptive views have length 1 already. The paper's may have any, which must not pass for confidence."""
    return bank.rows(ids) if bank.settings.is_adaptive else F.normalize(bank.rows(ids), dim=1)


def cross_validate(bank: Bank, ids: np.ndarray, y: np.ndarray, num_classes: int) -> HeldOut:
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    order = order[np.bincount(y)[y[order]] > 1]
    # Dealt out in turn, a class's labels never all land in one fold.
    folds = [order[start::FOLDS] for start in range(min(FOLDS, len(order)))]
    logits = [torch.zeros(0, num_classes)]
    for fold in folds:
        head = fit_head(bank, Shots.of_labels(np.delete(ids, fold), np.delete(y, fold), num_classes))
        logits.append(head.logits(scoring_rows(bank, ids[fold]))[0].T)
    return HeldOut(np.concatenate([order[:0], *folds]), torch.cat(logits))


def calibrate(held_out: HeldOut, y: np.ndarray) -> tuple[float, Tensor]:
    """The scale of the logits and each class's offset: the most probable, given Gaussian priors."""
    usual_offsets = torch.tensor(np.log(np.bincount(y) + PSEUDO_COUNT), dtype=torch.float32)
    classes = torch.tensor(y[held_out.positions], dtype=torch.int64)
    log_scale = torch.zeros((), requires_grad=True)
    shift = torch.zeros(len(usual_offsets), requires_grad=True)
    optimizer = torch.optim.LBFGS([log_scale, shift], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        logits = USUAL_SCALE * log_scale.exp() * held_out.logits + usual_offsets + shift
        penalty = 2 * log_scale.square() + 8 * shift.square().sum()
        loss = (F.cross_entropy(logits, classes, reduction="sum") + penalty) / len(classes)
        loss.backward()
        return loss

    if len(classes):
        optimizer.step(objective)
    return USUAL_SCALE * log_scale.exp().item(), usual_offsets + shift.detach()
