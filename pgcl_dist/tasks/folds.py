"""Tasks from a user's own few labels: each holds out at least a fifth of every class to test on."""

from dataclasses import dataclass

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.heads.calibration import FOLDS
from pgcl_dist.heads.prototypes import Shots
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tasks.episodes import Episodes


@dataclass(frozen=True)
class Folds(Episodes):
    """Classes may be unequal, so `train` is `[tasks, 1, n]`, in order of class. `val` is empty."""

    @property
    def title(self) -> str:
        return "held-out"

    @property
    def overlap(self) -> float:
        """What Nadeau and Bengio (2003) add to the variance, beyond the share of the held-out labels."""
        kept = self.train.shape[2]
        return (len(self.scored) - kept) * (1 / kept - 1 / len(self.scored))

    @property
    def shots(self) -> Shots:
        sizes = _training_sizes(np.bincount(self.targets))
        classes = torch.arange(self.num_classes).repeat_interleave(torch.tensor(sizes))
        return Shots(self.train[:, 0], classes, self.val[:, 0], classes[:0], self.num_classes)


def _training_sizes(sizes: np.ndarray) -> np.ndarray:
    return np.maximum(sizes * (FOLDS - 1) // FOLDS, 1)


def folds_of(labels: LabelRows, count: int, seed: int) -> Folds:
    """Every few tasks go once round each class, in a fresh order, so that its labels are tested evenly."""
    sizes = np.bincount(labels.y)
    if (sizes > 1).sum() < 2:
        raise PGCLError(
            "A sweep holds labels out to score on, so two of the classes need two labels or more. "
            "With fewer, keep the default: `pgcl predict` needs no sweep."
        )
    generator, train = np.random.default_rng(seed), []
    for index, kept in enumerate(_training_sizes(sizes)):
        members = labels.rows[labels.y == index]
        rounds = [generator.permutation(members) for _ in range(0, count, FOLDS)]
        shifts = np.arange(FOLDS) * len(members) // FOLDS
        train.append(np.array([np.roll(one, shift)[:kept] for one in rounds for shift in shifts])[:count])
    shots = np.hstack(train)[:, None]
    lone = [f"'{name}'" for name, size in zip(labels.class_names, sizes, strict=True) if size == 1]
    notes = [f"A class with one label is never held out: {', '.join(lone[:10])}."] if lone else []
    return Folds(shots, shots[:, :, :0], labels.rows, labels.y, labels.class_names, notes)
