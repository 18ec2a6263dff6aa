"""K-shot tasks drawn from all of a graph's labels, for a search whose choice is scored on other graphs."""

from dataclasses import dataclass, field

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import Episodes
from pgcl_dist.graph.labels import UNLABELLED, Labels, labels_among
from pgcl_dist.learner.head import Shots

MAX_SCORED = 1000
"""A sweep over families of graphs scores each task on at most this many labelled nodes, to save time."""
_DRAWS = 0xD4A5


@dataclass(frozen=True)
class Draws(Episodes):
    """Classes may have unequal shots, so `train` is `[tasks, 1, n]`. `scored` is a sample of the labels."""

    sizes: list[int] = field(default_factory=list)
    """Each class's number of shots."""

    @property
    def title(self) -> str:
        return f"{max(self.sizes)}-shot"

    @property
    def shots(self) -> Shots:
        classes = torch.arange(self.num_classes).repeat_interleave(torch.tensor(self.sizes))
        return Shots(self.train[:, 0], classes, self.train[:, 0, :0], classes[:0], self.num_classes)

    def is_test(self, part: slice = slice(None)) -> np.ndarray:
        return np.stack([~np.isin(self.scored[part], shots) for shots in self.train])


def draws_of(labels: Labels, shots: int, count: int, seed: int) -> Draws:
    """`count` tasks in which each class gives `shots` labels, or half of its members if that is fewer."""
    labels = labels_among(labels, labels.y != UNLABELLED)
    members = [np.flatnonzero(labels.y == index) for index in range(len(labels.class_names))]
    if sum(len(ids) > 1 for ids in members) < 2:
        raise PGCLError("A task needs two classes that have two labels or more.")
    sizes = [max(1, min(shots, len(ids) // 2)) for ids in members]
    train = np.empty((count, 1, sum(sizes)), np.int64)
    for number in range(count):
        generator = np.random.default_rng([_DRAWS, seed, shots, number])
        drawn = (generator.choice(ids, size, replace=False) for ids, size in zip(members, sizes, strict=True))
        train[number, 0] = np.concatenate(list(drawn))
    scored = np.sort(np.random.default_rng([_DRAWS, seed]).permutation(np.concatenate(members))[:MAX_SCORED])
    val = np.zeros((count, len(members), 0), np.int64)
    return Draws(train, val, scored, labels.y[scored], labels.class_names, [], sizes=sizes)
