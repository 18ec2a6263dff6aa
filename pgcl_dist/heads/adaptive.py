"""The adaptive head: the prompt is one weight for each view of a bank, and it is tuned for each task."""

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.graph.edge_split import HeldOutEdges
from pgcl_dist.heads.adaptive_links import AdaptiveLinkScorer
from pgcl_dist.heads.base import Classifier, Head, LinkScorer
from pgcl_dist.heads.optimizers import Adam
from pgcl_dist.heads.prototypes import Shots, classification_loss, refine
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.views.bank import Bank

# Plenty for a handful of weights. With very many classes, each query says more and fewer are asked.
MAX_QUERIES, MAX_SIMILARITIES = 2048, 1 << 18


class AdaptiveHead(Head):
    def values_per_task(self, shots: Shots) -> int:
        per_class = 2 * len(self.unlabelled) + shots.count * len(self.bank.blocks)
        return shots.num_classes * per_class + 2 * shots.count * sum(self.bank.widths)

    def tune(self, shots: Shots) -> Classifier:
        bank = self.bank
        view_weights, losses = _weigh_views(bank, shots, self.weighs_classes_alike)
        metric = view_weights.repeat_interleave(torch.tensor(bank.widths), 1)[:, None]
        train = bank.rows(shots.train)
        means = shots.class_means(train)
        prototypes = refine(means, self.unlabelled, shots.counts, self.settings, metric) * metric.sqrt()
        residuals = (train - means[:, shots.train_classes]) * metric.sqrt()
        weight = discount(prototypes, residuals, self.settings.shrinkage)
        agreement = (weight * prototypes).sum(2)
        # Discounting shrinks the scores; this keeps them on the scale of cosines.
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


def _weigh_views(bank: Bank, shots: Shots, weighs_classes_alike: bool) -> tuple[Tensor, Tensor]:
    """`[tasks, views]` weights that minimise eq. 20 on held-out shots, under a Gaussian pull to the prior.

    The temperature is tuned with them. Were it fixed, the view with the largest cosines would win, not the
    one that tells the classes apart.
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
        (len(classes) * loss.sum() + shifts.square().sum() / 2).backward()
        optimizer.step()
    return (start + shifts.detach()[:, :-1]).softmax(1), losses


def _leave_one_out(bank: Bank, shots: Shots) -> tuple[Tensor, Tensor]:
    """Shots' mean cosines with the *other* shots of each class, `[tasks, views, classes, n]`; their classes.

    As the paper has it, a lone shot is its own prototype and eq. 20 teaches nothing. Here training and
    validation shots take turns as the query; one whose class has no other shot is never asked about.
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


def discount(prototypes: Tensor, residuals: Tensor, shrinkage: float) -> Tensor:
    """`prototypes @ inverse(I + scatter / shrinkage)`, for the shots' scatter about their class means.

    With one shot this changes nothing; with many it tends to linear discriminant analysis.
    """
    num_shots, width = residuals.shape[1:]
    if num_shots >= width:
        scatter = residuals.mT @ residuals / shrinkage + torch.eye(width)
        return torch.linalg.solve(scatter, prototypes.mT).mT
    gram = residuals @ residuals.mT + shrinkage * torch.eye(num_shots)
    return prototypes - torch.linalg.solve(gram, residuals @ prototypes.mT).mT @ residuals
