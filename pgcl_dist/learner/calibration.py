"""How much each part of a prompt counts, and how sure it may be: learnt from labels that were held out."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.learner.head import Classifier, Head, Shots
from pgcl_dist.learner.optimizers import LBFGS
from pgcl_dist.learner.targets import Target
from pgcl_dist.ops.rows import Index, sample_ids
from pgcl_dist.views.bank import Bank

FOLDS = 5
MAX_LOGITS = 1 << 21  # that the scales and the offsets are fitted on
SCALE_SPREAD, OFFSET_SPREAD = 0.8, 0.5  # of the Gaussian priors
SHARE_ROUNDS, KEPT_SHARE = 10, 0.1


@dataclass(frozen=True)
class Calibration:
    held_out_positions: np.ndarray
    """Which labels were held out."""
    held_out_scores: Tensor
    """`[held out, outputs]`, as the prompt would give them had it not seen each."""
    class_weights: np.ndarray | None = None
    """Where every class has equally many labels: how many times as common each seems to be in the graph."""


def scoring_rows(bank: Bank, ids: Index) -> Tensor:
    """A bank's views have length 1 already. The paper's may have any, which must not pass for confidence."""
    return F.normalize(bank.rows(ids), dim=1) if bank.settings.is_papers else bank.rows(ids)


def fit_classes(head: Head, ids: np.ndarray, y: np.ndarray, num_classes: int) -> Classifier:
    """A class without labels scores as the others do for an average instance, whose row is zero."""
    present, own = np.unique(y, return_inverse=True)
    fit = head.fit(Shots.of_labels(ids, own, len(present)))
    weight, bias = torch.zeros(1, num_classes, fit.weight.shape[2]), fit.bias.mean().repeat(1, num_classes)
    weight[:, present], bias[:, present] = fit.weight, fit.bias
    return replace(fit, weight=weight, bias=bias)


def cross_validate(
    head: Head, ids: np.ndarray, y: np.ndarray, num_classes: int, with_lone: bool
) -> tuple[np.ndarray, Tensor]:
    """Positions among the labels, and their logits under heads that were fitted without them.

    The only label of a class is held out only `with_lone`, since its class then has no prototype.
    """
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    order = order if with_lone and len(y) > 1 else order[np.bincount(y)[y[order]] > 1]
    positions, logits = [order[:0]], [torch.zeros(0, num_classes)]
    for start in range(min(FOLDS, len(order))):
        fold = order[start::FOLDS]  # dealt out in turn, a class's labels never all land in one fold
        fit = fit_classes(head, np.delete(ids, fold), np.delete(y, fold), num_classes)
        positions.append(fold[sample_ids(len(fold), MAX_LOGITS // (FOLDS * num_classes))])
        logits.append(fit.logits(scoring_rows(head.bank, ids[positions[-1]]))[:, 0])
    return np.concatenate(positions), torch.cat(logits)


def most_probable(
    evidence: Tensor, y: Tensor, target: Target, usual_scales: Tensor, usual_offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """A scale for each part of `[n, outputs, parts]` held-out evidence, and an offset for each output."""
    growth = torch.zeros(len(usual_scales), requires_grad=True)
    shift = torch.zeros(len(usual_offsets), requires_grad=True)
    optimizer = LBFGS([growth, shift], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        scores = evidence @ (usual_scales * growth.exp()) + usual_offsets + shift
        # Growth counts in logarithms and shrinking nearly in shares, so that a useless part can go.
        change = 0.9 * F.elu(growth) + 0.1 * growth
        penalty = (change / SCALE_SPREAD).square().sum() + (shift / OFFSET_SPREAD).square().sum()
        loss = (target.loss(scores, y) + penalty / 2) / len(y)
        loss.backward()
        return loss

    if len(y):
        optimizer.step(objective)
    return usual_scales * growth.detach().exp(), usual_offsets + shift.detach()


def class_weights_in(unlabelled: Tensor, held_out: Tensor) -> Tensor:
    """How many times as common each class is among the first logits as among the second.

    It is the EM of Saerens et al. (2002), held back so that no class vanishes.
    """
    labelled = held_out.softmax(1).mean(0).clamp_min(1e-9)
    weights = torch.ones_like(labelled)
    for _ in range(SHARE_ROUNDS):
        weights = KEPT_SHARE + (1 - KEPT_SHARE) * (unlabelled + weights.log()).softmax(1).mean(0) / labelled
    return weights
