"""Classifiers on frozen `[instances, channels]` embeddings, fitted for all tasks at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from torch import Tensor

from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.ops.scaling import inverse_spread
from pgcl_dist.storage.arrays import row_chunks

EPOCHS, LEARNING_RATE, VALIDATE_EVERY = 100, 0.01, 5
REFINE_ROUNDS, REFINE_SHARPNESS, REFINE_SHARE = 5, 20.0, 0.7
REFINE_ALL_UP_TO, REFINE_SAMPLE = 20_000, 4096  # instances
PROMPT_TEMPERATURE = 0.2
TOKEN_CLUSTERS, TOKEN_ORTHOGONALITY = 5, 0.01


def _shot_classes(logits: Tensor) -> Tensor:
    num_tasks, num_shots, num_classes = logits.shape
    return torch.arange(num_classes).repeat_interleave(num_shots // num_classes).expand(num_tasks, -1)


def shot_losses(logits: Tensor) -> Tensor:
    """Each task's cross-entropy, from `[tasks, shots, classes]` logits of shots in class order."""
    return F.cross_entropy(logits.mT, _shot_classes(logits), reduction="none").mean(1)


class BestSoFar:
    """Each task's parameters at its best validation accuracy, then loss; the last ones if none is offered."""

    def __init__(self, live: list[Tensor]) -> None:
        self._live = self.parameters = [parameter.detach() for parameter in live]
        self._hits, self._loss = torch.full((len(live[0]),), -1), torch.zeros(len(live[0]))

    @torch.no_grad()
    def offer(self, logits: Tensor) -> None:
        if self.parameters is self._live:
            self.parameters = [parameter.clone() for parameter in self._live]
        hits, loss = (logits.argmax(-1) == _shot_classes(logits)).sum(1), shot_losses(logits)
        is_better = (hits > self._hits) | ((hits == self._hits) & (loss < self._loss))
        self._hits, self._loss = hits.where(is_better, self._hits), loss.where(is_better, self._loss)
        for task in is_better.nonzero().flatten().tolist():
            for kept, live in zip(self.parameters, self._live, strict=True):
                kept[task] = live[task]


Rule = tuple[Tensor, Tensor]  # weight [tasks, classes, channels] and bias [tasks, classes, 1]


def _tune(
    parameters: list[Tensor],
    logits: Callable[[Tensor], Tensor],
    train: Tensor,
    val: Tensor,
    penalty: Callable[[], Tensor | float] = float,
) -> list[Tensor]:
    optimizer = torch.optim.Adam(
        [parameter.requires_grad_() for parameter in parameters], LEARNING_RATE, fused=True
    )
    best = BestSoFar(parameters)
    for epoch in range(1, EPOCHS + 1):
        optimizer.zero_grad()
        (shot_losses(logits(train.flatten(1, 2))).sum() + penalty()).backward()
        optimizer.step()
        if val.numel() and epoch % VALIDATE_EVERY == 0:
            best.offer(logits(val.flatten(1, 2)))
    return best.parameters


def _unbiased(weight: Tensor) -> Rule:
    return weight, weight.new_zeros(*weight.shape[:2], 1)


def _cosine(z: Tensor, train: Tensor, val: Tensor) -> Rule:
    return _unbiased(F.normalize(train.mean(2), dim=-1))


def _nearest_mean(z: Tensor, train: Tensor, val: Tensor) -> Rule:
    means = train.mean(2)
    return means, -means.square().sum(-1, keepdim=True) / 2


def _refined(z: Tensor, train: Tensor, val: Tensor) -> Rule:
    """Plain soft k-means. Our own refinement is part of what is compared, so it is not lent."""
    z = z if len(z) <= REFINE_ALL_UP_TO else z[sample_ids(len(z), REFINE_SAMPLE)]
    start = prototypes = F.normalize(train.mean(2), dim=-1)
    for _ in range(REFINE_ROUNDS):
        soft_means = F.normalize((REFINE_SHARPNESS * prototypes @ z.T).softmax(1) @ z, dim=-1)
        prototypes = F.normalize(start.lerp(soft_means, REFINE_SHARE), dim=-1)
    return _unbiased(prototypes)


def _logistic(z: Tensor, train: Tensor, val: Tensor) -> Rule:
    weight, bias = _unbiased(torch.zeros_like(train[:, :, 0]))
    weight, bias = _tune([weight, bias], lambda shots: shots @ weight.mT + bias.mT, train, val)
    return weight, bias


def _graph_prompt(z: Tensor, train: Tensor, val: Tensor) -> Rule:
    """GraphPrompt's vector, which reweights the channels of every readout."""
    means, prompt = train.mean(2), torch.ones_like(train[:, :1, 0])

    def logits(shots: Tensor) -> Tensor:
        return (
            F.normalize(shots * prompt, dim=-1) @ F.normalize(means * prompt, dim=-1).mT / PROMPT_TEMPERATURE
        )

    (best,) = _tune([prompt], logits, train, val)
    return _unbiased(F.normalize(means * best, dim=-1) * best)


def _by_cluster(z: Tensor) -> Tensor:
    """Each row in the columns of its cluster, so that one linear rule holds a set of tokens for each."""
    clusters = KMeans(TOKEN_CLUSTERS, random_state=0).fit_predict(z.numpy())
    return (F.one_hot(torch.tensor(clusters).long(), TOKEN_CLUSTERS)[:, :, None] * z[:, None]).flatten(1)


def _task_tokens(z: Tensor, train: Tensor, val: Tensor) -> Rule:
    """GPPT's prompt: every cluster's tokens start at the class means, and are pushed to be orthogonal."""
    tokens = train.mean(2).unflatten(2, (TOKEN_CLUSTERS, -1)).sum(2).repeat(1, 1, TOKEN_CLUSTERS)

    def overlap() -> Tensor:
        own = tokens.unflatten(2, (TOKEN_CLUSTERS, -1)).transpose(1, 2)
        return (
            TOKEN_ORTHOGONALITY
            * torch.linalg.matrix_norm(own @ own.mT - torch.eye(own.shape[2])).mean(1).sum()
        )

    return _unbiased(*_tune([tokens], lambda shots: shots @ tokens.mT, train, val, overlap))


def centered(z: Tensor) -> Tensor:
    z = F.normalize(z)
    return F.normalize(z - z.mean(0))


def _standardized(z: Tensor) -> Tensor:
    return (z - z.mean(0)) * torch.from_numpy(inverse_spread(z.numpy())).float()


@dataclass(frozen=True)
class BaselineHead:
    """A linear rule, fitted on prepared rows."""

    prepare: Callable[[Tensor], Tensor]
    fit: Callable[[Tensor, Tensor, Tensor], Rule]
    count_parameters: Callable[[int, int], int] = lambda channels, classes: 0
    is_transductive: bool = False

    def predict(self, z: Tensor, train: np.ndarray, val: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """`[tasks, n]` classes of `ids`, from `[tasks, classes, shots]` training and validation shots."""
        z = self.prepare(z)
        weight, bias = self.fit(z, z[torch.from_numpy(train)], z[torch.from_numpy(val)])
        parts = (z[torch.from_numpy(ids[part])] for part in row_chunks(len(ids), bias.numel()))
        return np.hstack([(weight @ rows.T + bias).numpy().argmax(1) for rows in parts])


def _logistic_size(channels: int, classes: int) -> int:
    return (channels + 1) * classes


HEADS = {
    "cosine": BaselineHead(F.normalize, _cosine),
    "centred cosine": BaselineHead(centered, _cosine),
    "refined cosine": BaselineHead(centered, _refined, is_transductive=True),
    "nearest mean": BaselineHead(_standardized, _nearest_mean),
    "logistic": BaselineHead(centered, _logistic, _logistic_size),
    "standardised logistic": BaselineHead(_standardized, _logistic, _logistic_size),
    "prompt": BaselineHead(torch.clone, _graph_prompt, lambda channels, classes: channels),
    "task tokens": BaselineHead(
        _by_cluster, _task_tokens, lambda channels, classes: TOKEN_CLUSTERS * channels * classes
    ),
}

DECODERS: dict[str, Callable[[Tensor], Tensor]] = {
    "dot": torch.clone,
    "cosine": F.normalize,
    "centred cosine": centered,
}
"""Links are scored by the dot product of rows prepared in one of these ways."""
