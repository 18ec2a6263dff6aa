"""The paper's classification head: a prompt tuned by eq. 20, with the epoch chosen on validation shots."""

from collections.abc import Callable

import torch
from torch import Tensor

from pgcl_dist.console import track
from pgcl_dist.prompting.prompts import BestEpoch, PaperPrompt
from pgcl_dist.prompting.prototypes import REFINEMENT_ROWS, Head, Shots, classification_loss, refine
from pgcl_dist.prompting.settings import PromptSettings
from pgcl_dist.prompting.views import Bank
from pgcl_dist.prompting.workspace import sample_ids


def fit_paper_head(bank: Bank, shots: Shots) -> Head:
    settings, width = bank.settings, sum(bank.widths)
    unlabelled = bank.rows(sample_ids(len(bank), REFINEMENT_ROWS if settings.refinement else 0))
    num_shots = shots.train.shape[1] + shots.val.shape[1]
    # A batch of matrices and their Adam moments is quickest while it fits in cache.
    rows = len(unlabelled) + 4 * num_shots + (32 * width if settings.kind == "linear" else 0)
    batches = shots.batches(rows * max(width, shots.num_classes))
    return Head.join([_fit(bank, batch, unlabelled) for batch in track(batches, "Tuning", len(batches))])


def _fit(bank: Bank, shots: Shots, unlabelled: Tensor) -> Head:
    train, val = bank.rows(shots.train), bank.rows(shots.val)
    means, prompt = shots.class_means(train), PaperPrompt(bank.settings, train)
    losses = _tune(prompt, _cosines(prompt, means, torch.cat([train, val], 1)), shots, bank.settings)
    with torch.no_grad():
        prototypes = refine(prompt(means), prompt(unlabelled), shots.counts, bank.settings)
        share = 1 / (1 + prompt.alpha().square())
        return Head(
            weight=prompt.transposed(prototypes),
            bias=torch.zeros(means.shape[:2]),
            view_weights=torch.stack([share, 1 - share], 1),
            losses=losses,
            tuned_parameters=prompt.parameters_per_task,
        )


def _cosines(prompt: PaperPrompt, means: Tensor, z: Tensor) -> Callable[[], Tensor]:
    """A function for the `[tasks, classes, n]` cosines of prompted prototypes and shots, as they stand."""
    if prompt.matrix is not None:
        return lambda: prompt(means) @ prompt(z).mT
    # Under a diagonal prompt the squared lengths are linear in its square, so no prompted shot is formed.
    squares, columns = torch.cat([means, z], 1).square().mT.contiguous(), z.mT.contiguous()

    def cosines() -> Tensor:
        metric = prompt.diagonal().square()
        of_means, of_shots = (metric @ squares).clamp_min(1e-24).rsqrt().tensor_split([means.shape[1]], 2)
        return (means * metric) @ columns * of_means.mT * of_shots

    return cosines


def _tune(
    prompt: PaperPrompt, cosines: Callable[[], Tensor], shots: Shots, settings: PromptSettings
) -> Tensor:
    """Tasks share no parameter and Adam is element-wise, so their summed loss tunes each as if alone."""
    epochs = settings.epochs if prompt.parameters_per_task else 0
    losses = torch.zeros(prompt.num_tasks, epochs)
    if not epochs:
        return losses
    optimizer = torch.optim.Adam(prompt.parameters(), settings.learning_rate, fused=True)
    best = BestEpoch(prompt) if len(shots.val_classes) else None
    for epoch in range(epochs + 1):
        train, val = cosines().tensor_split([len(shots.train_classes)], 2)
        if best:
            best.offer(-classification_loss(val.detach(), shots.val_classes, settings.temperature))
        if epoch < epochs:
            loss = classification_loss(train, shots.train_classes, settings.temperature)
            losses[:, epoch] = loss.detach()
            optimizer.zero_grad()
            loss.sum().backward()
            optimizer.step()
    if best:
        best.restore()
    return losses
