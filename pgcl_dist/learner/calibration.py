"""Cross-validation of a head on the user's labels, and the inference of the classes' sizes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.learner.head import Classifier, Head, Shots
from pgcl_dist.ops.rows import Index
from pgcl_dist.views.bank import Bank

MAX_LOGITS = 1 << 21  # that the scales and the offsets are fitted on


@dataclass(frozen=True)
class Calibration:
    """What fitting a prompt found besides the prompt itself."""

    held_out_positions: np.ndarray
    """Which labels the prompt's parts were cross-validated on."""
    held_out_scores: Tensor
    """`[held out, outputs]`. The parts' weights were fitted on these, so no estimate may use them."""
    class_ratios: Tensor
    """`[outputs]`: each class's inferred share of the instances, over its share of the labels."""
    losses: Tensor
    """`[epochs]`, of the head."""
    tuned_parameters: int


def scoring_rows(bank: Bank, ids: Index) -> Tensor:
    """The `[n, channels]` rows that a prompt scores.

    The paper's views are normalised, so that their length does not pass for confidence.
    """
    return F.normalize(bank.rows(ids), dim=-1) if bank.settings.is_papers else bank.rows(ids)


def fit_classes(head: Head, shots: Shots) -> Classifier:
    """As `Head.fit`, but a class may lack labels. It then gets zero weights and the mean bias."""
    present, own = shots.train_classes.unique(return_inverse=True)
    fit = head.fit(replace(shots, train_classes=own, num_classes=len(present)))
    weight = torch.zeros(len(shots.train), shots.num_classes, fit.weight.shape[2])
    bias = fit.bias.mean(1, keepdim=True).repeat(1, shots.num_classes)
    weight[:, present], bias[:, present] = fit.weight, fit.bias
    return replace(fit, weight=weight, bias=bias)


def cross_validate(head: Head, shots: Shots) -> tuple[np.ndarray, Tensor]:
    """The `[n]` positions of the training shots that were held out, and their `[tasks, n, classes]` logits.

    Every fold leaves out equally many of a class, so that the folds of all tasks are tuned as one batch. A
    class's only label is never held out, since the class would then have no prototype.
    """
    y, num_tasks, sizes = shots.train_classes.numpy(), len(shots.train), shots.counts.numpy()
    if sizes.max() < 2:
        return y[:0], torch.zeros(num_tasks, 0, shots.num_classes)
    count, generator = min(head.settings.folds, int(sizes.max())), np.random.default_rng(0)
    order = np.lexsort((generator.random(len(y)), y))
    size, place = sizes[y[order]], np.arange(len(y)) - np.searchsorted(y[order], y[order])
    width = -(-size // count)
    is_left_out = ((place - np.arange(count)[:, None] * width) % size < width) & (size > 1)
    kept = np.stack([order[~row] for row in is_left_out])
    train = shots.train[:, kept].reshape(num_tasks * count, -1)
    classes = shots.train_classes[kept[0]]
    fit = fit_classes(
        head, replace(shots, train=train, train_classes=classes, val=shots.val.repeat(count, 0))
    )
    positions, logits = [], []
    for fold in range(count):
        own = generator.permutation(order[(place // width == fold) & (size > 1)])
        positions.append(own[: MAX_LOGITS // (count * shots.num_classes)])
        rows = [scoring_rows(head.bank, ids[positions[-1]]) for ids in shots.train]
        logits.append(torch.stack(rows) @ fit.weight[fold::count].mT + fit.bias[fold::count, None])
    return np.concatenate(positions), torch.cat(logits, 1)


def dispersion(y: np.ndarray) -> float:
    """How uneven the counts of the classes `y` are, as chi-squared per degree of freedom.

    It is 0 for equal counts, about 1 for a random sample of equally large classes, and else larger.
    """
    counts = np.unique(y, return_counts=True)[1]
    return float(counts.var(ddof=1) / counts.mean()) if len(counts) > 1 else np.inf


def infer_class_ratios(
    unlabelled: Tensor, held_out: Tensor, y: np.ndarray, settings: PromptSettings
) -> Tensor:
    """`[classes]`: each class's share among the unlabelled over that among the labels `y`, from logits.

    This is the EM algorithm of Saerens et al. (2002), with a pull toward the labels' own shares. The pull is
    strong if a class has few labels or few unlabelled instances, and if the counts of labels are so uneven
    that they look like a random sample.
    """
    per_class = np.array([len(held_out), len(unlabelled)]) / held_out.shape[1]
    trust = float(np.prod(per_class / (per_class + settings.size_prior)))
    trust /= 1 + (dispersion(y) / settings.size_dispersion) ** 2
    # A class's only label is never held out. Without it the class would look far too rare among the labels.
    is_lone = torch.from_numpy(np.bincount(y, minlength=held_out.shape[1]) == 1)
    labelled = held_out.softmax(1).mean(0) * (len(y) - is_lone.sum()) + is_lone
    labelled, probabilities = (labelled / len(y)).clamp_min(1e-9), unlabelled.softmax(1)
    ratios = torch.ones_like(labelled)
    for _ in range(settings.size_rounds if trust else 0):
        shares = ratios * (probabilities.T @ (probabilities @ ratios).reciprocal()) / len(unlabelled)
        ratios = 1 - trust + trust * shares / labelled
    return ratios
