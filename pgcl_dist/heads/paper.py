"""The paper's classification head: a prompt tuned by eq. 20, with the epoch chosen on validation shots."""

from collections.abc import Callable

import torch
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.graph.edge_split import HeldOutEdges
from pgcl_dist.heads.base import Classifier, Head, LinkScorer
from pgcl_dist.heads.optimizers import Adam
from pgcl_dist.heads.paper_links import PaperLinkScorer
from pgcl_dist.heads.paper_prompt import BestEpoch, PaperPrompt
from pgcl_dist.heads.prototypes import Shots, classification_loss, refine


class PaperHead(Head):
    def values_per_task(self, shots: Shots) -> int:
        width = sum(self.bank.widths)
        # A batch of matrices and their Adam moments is quickest while it fits in cache.
        rows = len(self.unlabelled) + 4 * shots.count + (32 * width if self.settings.kind == "linear" else 0)
        return rows * max(width, shots.num_classes)

    def tune(self, shots: Shots) -> Classifier:
        train, val = self.bank.rows(shots.train), self.bank.rows(shots.val)
        means, prompt = shots.class_means(train), PaperPrompt(self.settings, train)
        losses = _tune(prompt, _cosines(prompt, means, torch.cat([train, val], 1)), shots, self.settings)
        with torch.no_grad():
            prototypes = refine(prompt(means), prompt(self.unlabelled), shots.counts, self.settings)
            return Classifier(
                weight=prompt.transposed(prototypes),
                bias=torch.zeros(means.shape[:2]),
                view_weights=prompt.view_weights(),
                losses=losses,
                tuned_parameters=prompt.parameters_per_task,
            )

    def tune_links(self, val: HeldOutEdges | None) -> LinkScorer:
        return PaperLinkScorer(self.bank, val)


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
    optimizer = Adam(prompt.parameters(), settings.learning_rate)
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
