"""The paper's prompts (eq. 17-21), for classes and for links."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pgcl_dist.config import PromptSettings
from pgcl_dist.console import track
from pgcl_dist.graph.edge_split import HeldOutEdges, LinkEnds, edges_between
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.head import Classifier, Head, LinkScorer, Shots, classification_loss, refine
from pgcl_dist.learner.links import link_scores, score_pairs, triplet_loss, with_negatives
from pgcl_dist.ops.optimizers import Adam
from pgcl_dist.views.bank import Bank

TRIPLETS_PER_EPOCH, VALIDATION_PAIRS, VALIDATE_EVERY = 1024, 4096, 5


class PaperPrompt(nn.Module):
    """Eq. 17-19 for each task of a batch: a linear map of `CONCAT(semantic, contextual)`.

    It starts as the identity, with the contextual half scaled by alpha.
    """

    def __init__(self, settings: PromptSettings, examples: Tensor) -> None:
        """`examples`, `[tasks, n, channels]`, are what attention looks at."""
        super().__init__()
        tasks, _, width = examples.shape
        self.num_tasks, self.half_width = tasks, width // 2
        self.matrix = (
            nn.Parameter(torch.eye(width).repeat(tasks, 1, 1)) if settings.kind == "linear" else None
        )
        self.vectors = nn.Parameter(torch.ones(tasks, 1, width)) if settings.kind == "vectors" else None
        self.query = None
        if isinstance(settings.alpha, str):
            self.query = nn.Parameter(torch.zeros(tasks, self.half_width))
            semantic, contextual = (
                F.layer_norm(z, z.shape[-1:]).tanh().mean(1) for z in examples.chunk(2, -1)
            )
            self.key_gap = (contextual - semantic) / self.half_width**0.5
        else:
            self.fixed_alpha = torch.full((tasks,), settings.alpha)

    @property
    def parameters_per_task(self) -> int:
        return sum(parameter[0].numel() for parameter in self.parameters())

    def alpha(self) -> Tensor:
        """With attention, the ratio of the two views' softmax weights."""
        return self.fixed_alpha if self.query is None else (self.query * self.key_gap).sum(1).exp()

    def view_weights(self) -> Tensor:
        """`[tasks, 2]`: each view's share of the similarity."""
        share = 1 / (1 + self.alpha().square())
        return torch.stack([share, 1 - share], 1)

    def diagonal(self) -> Tensor:
        """`[tasks, 1, channels]`: the vectors of eq. 18 with the alpha of eq. 19."""
        alpha = self.alpha()[:, None, None].expand(-1, 1, self.half_width)
        scale = torch.cat([torch.ones_like(alpha), alpha], 2)
        return scale if self.vectors is None else scale * self.vectors

    def forward(self, z: Tensor) -> Tensor:
        """From `[tasks, n, channels]`, or rows that all tasks share, to prompted rows of length 1."""
        z = z * self.diagonal()
        return F.normalize(z if self.matrix is None else z @ self.matrix.mT, dim=-1)

    def transposed(self, prompted: Tensor) -> Tensor:
        """Rows whose dot product with a plain `z` is that of `prompted` with the prompted `z`."""
        return (prompted if self.matrix is None else prompted @ self.matrix) * self.diagonal()


class BestEpoch:
    """Keeps each task's parameters from the epoch with its best validation score."""

    def __init__(self, prompt: PaperPrompt) -> None:
        self.parameters = [parameter.detach() for parameter in prompt.parameters()]
        self.best = [parameter.clone() for parameter in self.parameters]
        self.scores = torch.full((prompt.num_tasks,), -torch.inf)

    def offer(self, scores: Tensor) -> None:
        improved = scores > self.scores
        self.scores = torch.where(improved, scores, self.scores)
        for best, parameter in zip(self.best, self.parameters, strict=True):
            torch.where(improved.view(-1, *[1] * (best.ndim - 1)), parameter, best, out=best)

    def restore(self) -> None:
        for best, parameter in zip(self.best, self.parameters, strict=True):
            parameter.copy_(best)


class PaperHead(Head):
    """Tunes the paper's prompt by eq. 20, and chooses the epoch on the validation shots."""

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
    """Tune `prompt` in place, and return the `[tasks, epochs]` losses.

    Tasks share no parameter and Adam is element-wise, so their summed loss tunes each as if it were alone.
    """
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


class PaperLinkScorer(nn.Module):
    """The cosine of two prompted rows. With `val`, the epoch is chosen by its AUC."""

    def __init__(self, bank: Bank, val: HeldOutEdges | None) -> None:
        super().__init__()
        self.bank = bank
        self.prompt = PaperPrompt(bank.settings, bank.rows(bank.sample(VALIDATION_PAIRS))[None])
        self.tuned_parameters = self.prompt.parameters_per_task
        self.losses = self._tune(bank.store, val) if self.tuned_parameters and bank.settings.epochs else []
        self.view_weights = self.prompt.view_weights()[0].tolist()

    @torch.no_grad()
    def sources(self, ids: np.ndarray) -> np.ndarray:
        return self.prompt(self.bank.rows(ids))[0].numpy()

    targets = sources

    def _tune(self, store: GraphStore, val: HeldOutEdges | None) -> list[float]:
        settings, generator, losses = self.bank.settings, np.random.default_rng(0), []
        optimizer = Adam(self.prompt.parameters(), settings.learning_rate)
        best, ends = BestEpoch(self.prompt), LinkEnds(store, settings.type)
        typed = np.hstack(list(edges_between(store, ends.types))) if ends.types else None
        for epoch in track(range(settings.epochs + 1), "Tuning", settings.epochs + 1):
            if val and (epoch % VALIDATE_EVERY == 0 or epoch == settings.epochs):
                scores = [score_pairs(self, p[:, :VALIDATION_PAIRS]) for p in (val.positive, val.negative)]
                best.offer(torch.tensor([link_scores(*np.nan_to_num(scores))["auc"]]))
            if epoch < settings.epochs:
                edges = (
                    _any_edges(store, generator)
                    if typed is None
                    else generator.choice(typed, TRIPLETS_PER_EPOCH, axis=1)
                )
                triplets = with_negatives(ends, edges, generator)
                v, a, b = self.prompt(self.bank.rows(triplets.ravel()))[0].chunk(3)
                loss = triplet_loss((v * a).sum(1), (v * b).sum(1), settings.temperature)
                losses.append(loss.item())
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        if val:
            best.restore()
        return losses


def _any_edges(store: GraphStore, generator: np.random.Generator) -> np.ndarray:
    entries = generator.integers(len(store.indices), size=TRIPLETS_PER_EPOCH)
    return np.stack([np.searchsorted(store.indptr, entries, "right") - 1, store.indices[entries]])
