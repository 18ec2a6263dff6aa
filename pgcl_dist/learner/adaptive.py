"""The adaptive head, which tunes one weight for each view of a bank.

Classes get prototypes under those weights. Several labels and numbers get ridge regression.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.graph.edge_split import HeldOutEdges
from pgcl_dist.learner.head import Classifier, Head, LinkScorer, Shots, classification_loss, refine
from pgcl_dist.learner.links import AdaptiveLinkScorer
from pgcl_dist.ops.optimizers import Adam
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.views.bank import Bank

# Limits on the held-out shots that the weights are tuned on. With very many classes, fewer are used.
MAX_QUERIES, MAX_SIMILARITIES = 2048, 1 << 18
MAX_WEIGHING_ROWS = 400  # each step costs their cube
RIDGE_STEPS, RIDGE_LEARNING_RATE, PRIOR_SIGNAL_TO_NOISE = 30, 0.25, 0.5


class AdaptiveHead(Head):
    """Tunes the views' weights, and then gives each class a refined prototype under shrinkage LDA."""

    def values_per_task(self, shots: Shots) -> int:
        per_class = 2 * len(self.unlabelled) + shots.count * len(self.bank.blocks)
        return shots.num_classes * per_class + 2 * shots.count * sum(self.bank.widths)

    def tune(self, shots: Shots) -> Classifier:
        bank = self.bank
        view_weights, losses = _fit_view_weights(bank, shots, self.weighs_classes_alike)
        metric = view_weights.repeat_interleave(torch.tensor(bank.widths), 1)[:, None]
        train = bank.rows(shots.train)
        means = shots.class_means(train)
        prototypes = refine(means, self.unlabelled, shots.counts, self.settings, metric) * metric.sqrt()
        residuals = (train - means[:, shots.train_classes]) * metric.sqrt()
        weight = shrinkage_lda(prototypes, residuals, self.settings.shrinkage)
        agreement = (weight * prototypes).sum(2)
        # LDA shrinks the scores; this keeps them on the scale of cosines.
        scale = 1 / agreement.mean(1, keepdim=True).clamp_min(1e-6)
        return Classifier(
            weight=weight * metric.sqrt() * scale[:, :, None],
            bias=-agreement * scale / 2,
            view_weights=view_weights,
            losses=losses,
            tuned_parameters=len(bank.blocks) + 1 if losses.numel() else 0,
        )

    def tune_links(self, val: HeldOutEdges | None) -> LinkScorer:
        return AdaptiveLinkScorer(self.bank)


def _fit_view_weights(bank: Bank, shots: Shots, weighs_classes_alike: bool) -> tuple[Tensor, Tensor]:
    """The `[tasks, views]` weights that minimise eq. 20 on held-out shots, and the `[tasks, epochs]` losses.

    A Gaussian prior keeps them near the bank's. The temperature is tuned with them. Were it fixed, the view
    with the largest cosines would win, not the one that tells the classes apart.
    """
    settings, num_tasks = bank.settings, len(shots.train)
    start = torch.tensor(bank.prior, dtype=torch.float32).log()
    similarities, classes = _leave_one_out(bank, shots)
    epochs = settings.epochs if len(classes) and len(start) > 1 else 0
    shifts = torch.zeros(num_tasks, len(start) + 1, requires_grad=True)  # the views', then the temperature's
    losses = torch.zeros(num_tasks, epochs)
    optimizer = Adam([shifts], settings.learning_rate)
    for epoch in range(epochs):
        weights = (start + shifts[:, :-1]).softmax(1) * shifts[:, -1:].exp()
        mixed = (weights[:, None] @ similarities.flatten(2)).view(num_tasks, shots.num_classes, -1)
        loss = classification_loss(mixed, classes, settings.temperature, weighs_classes_alike)
        losses[:, epoch] = loss.detach()
        optimizer.zero_grad()
        (len(classes) * loss.sum() + settings.weight_penalty * shifts.square().sum() / 2).backward()
        optimizer.step()
    return (start + shifts.detach()[:, :-1]).softmax(1), losses


def _leave_one_out(bank: Bank, shots: Shots) -> tuple[Tensor, Tensor]:
    """The mean cosine of `n` query shots with the other shots of each class, and the queries' `[n]` classes.

    The cosines are `[tasks, views, classes, n]`. In the paper a lone shot is its own prototype, so eq. 20
    teaches nothing. Here training and validation shots take turns as the query, if their class has another
    shot.
    """
    ids = np.concatenate([shots.train, shots.val], 1)
    classes = torch.cat([shots.train_classes, shots.val_classes])
    counts = classes.bincount(minlength=shots.num_classes)
    queries = torch.nonzero(counts[classes] > 1)[:, 0]
    queries = queries[sample_ids(len(queries), min(MAX_QUERIES, MAX_SIMILARITIES // shots.num_classes))]
    is_own = classes[queries] == torch.arange(shots.num_classes)[:, None]
    similarities = []
    for z in bank.rows(ids).split(bank.widths, 2):
        sums = z.new_zeros(len(z), shots.num_classes, z.shape[2]).index_add_(1, classes, z)
        asked = z[:, queries]
        others = sums @ asked.mT - is_own * asked.square().sum(2)[:, None]
        similarities.append(others / (counts[:, None] - is_own.float()))
    return torch.stack(similarities, 1), classes[queries]


def shrinkage_lda(prototypes: Tensor, residuals: Tensor, shrinkage: float) -> Tensor:
    """The `[tasks, classes, d]` weights `prototypes @ inverse(I + scatter / shrinkage)`.

    `residuals`, `[tasks, n, d]`, are the shots less their class means, and give the scatter. With one shot a
    class the prototypes are unchanged; with many this tends to linear discriminant analysis.
    """
    num_shots, width = residuals.shape[1:]
    if num_shots >= width:
        scatter = residuals.mT @ residuals / shrinkage + torch.eye(width)
        return torch.linalg.solve(scatter, prototypes.mT).mT
    gram = residuals @ residuals.mT + shrinkage * torch.eye(num_shots)
    return prototypes - torch.linalg.solve(gram, residuals @ prototypes.mT).mT @ residuals


@dataclass(frozen=True)
class Ridge:
    weight: Tensor
    """`[outputs, channels]`."""
    held_out: Tensor
    """`[n, outputs]`: each row's score had its label been left out."""
    view_weights: Tensor


def fit_ridge(bank: Bank, ids: np.ndarray, y: Tensor) -> Ridge:
    """Ridge regression from the bank's rows `ids` to `y`, with a fitted weight for each view.

    `y` is `[n, outputs]`, standardised, and NaN where it is not known.
    """
    rows, sample = bank.rows(ids), sample_ids(len(ids), MAX_WEIGHING_ROWS)
    signal = _signal_to_noise(bank, rows[sample], y[sample].nan_to_num())
    lengths = signal.sqrt().repeat_interleave(torch.tensor(bank.widths))
    weight, held_out = torch.zeros(y.shape[1], len(lengths)), torch.zeros_like(y)
    patterns, pattern_of = (~y.isnan()).T.unique(dim=0, return_inverse=True)
    for number, is_known in enumerate(patterns):
        outputs = pattern_of == number
        z, own = rows[is_known] * lengths, y[is_known][:, outputs]
        influence = shrinkage_lda(z[None], z[None], 1.0)[0]
        weight[outputs], leverage = own.T @ influence, (influence * z).sum(1, keepdim=True)
        left_out = (z @ weight[outputs].T - leverage * own) / (1 - leverage).clamp_min(1e-4)
        held_out[is_known[:, None] & outputs] = left_out.flatten()
    return Ridge(weight * lengths, held_out, signal / signal.sum())


def _signal_to_noise(bank: Bank, rows: Tensor, y: Tensor) -> Tensor:
    """Each view's variance over that of the noise, `[views]`, by a Gaussian process's marginal likelihood.

    The bank's prior is made for classes, so it is mixed with even weights before it serves as the prior here.
    """
    kernels, y = torch.stack([z @ z.T for z in rows.double().split(bank.widths, 1)], 2), y.double()
    start = torch.tensor(bank.prior + 1 / len(bank.prior)).log()
    shifts = torch.zeros(len(start) + 1, dtype=torch.float64, requires_grad=True)
    optimizer, y = Adam([shifts], RIDGE_LEARNING_RATE), y[:, y.any(0)]

    def signal() -> Tensor:
        return PRIOR_SIGNAL_TO_NOISE * (start + shifts[:-1]).softmax(0) * shifts[-1].exp()

    for _ in range(RIDGE_STEPS):
        factor = torch.linalg.cholesky(kernels @ signal() + torch.eye(len(y)))
        misfit = torch.linalg.solve_triangular(factor, y, upper=False).square().sum(0)
        loss = len(y) / 2 * misfit.log().sum() + y.shape[1] * factor.diagonal().log().sum()
        optimizer.zero_grad()
        (loss + shifts.square().sum() / 2).backward()
        optimizer.step()
    return signal().detach().float()
