"""Which labels are tuned on and which are scored: k-shot tasks, the search pool, and folds.

Many tasks together read most of a small graph's labels, so a search that drew its tasks freely would be tuned
on the test sets. Search tasks therefore lie wholly inside one fixed pool, and final tasks wholly outside it.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pgcl_dist.config import TaskConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import UNLABELLED, Labels
from pgcl_dist.learner.head import Shots
from pgcl_dist.tables.label_tables import LabelRows

POOL_PERCENT = 30
"""The search pool holds this percentage of each class."""
POOL_PER_CLASS = 20
"""The search pool holds at most this many members of each class."""
FOLDS = 5
"""A sweep on your own labels cross-validates them with this many folds."""
_POOL, _SEARCH, _FINAL = 0x9001, 0x5EA, 0xF17A  # keep the three random streams apart


@dataclass(frozen=True)
class Episodes:
    """K-shot tasks over the same classes. A task's test set is `scored` less its own shots."""

    train: np.ndarray
    """`[tasks, classes, shots]` instance ids; the middle index is their class."""
    val: np.ndarray
    """`[tasks, classes, val_shots]` instance ids."""
    scored: np.ndarray
    """The sorted ids that tasks draw their shots from and are tested on."""
    targets: np.ndarray
    """The class of each id in `scored`. These are the test labels: only scoring may read them."""
    class_names: list[str]
    notes: list[str]
    """Sentences for the user, on classes that were left out."""
    is_resampled: bool = False
    """Whether an evaluation also bootstraps its scores over the labels, as a search needs."""

    def __len__(self) -> int:
        return len(self.train)

    def __getitem__(self, tasks: slice) -> "Episodes":
        return replace(self, train=self.train[tasks], val=self.val[tasks])

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def title(self) -> str:
        return f"{self.train.shape[2]}-shot"

    @property
    def overlap(self) -> float:
        """The share of one task's variance that remains in the mean of many, as they share labels."""
        return self.shots.count / len(self.scored)

    @property
    def shots(self) -> Shots:
        """All that a head may see."""
        classes = torch.arange(self.num_classes)
        train_classes, val_classes = (
            classes.repeat_interleave(ids.shape[2]) for ids in (self.train, self.val)
        )
        train, val = (ids.reshape(len(self), -1) for ids in (self.train, self.val))
        return Shots(train, train_classes, val, val_classes, self.num_classes)

    def is_test(self, part: slice = slice(None)) -> np.ndarray:
        """`[tasks, n]`: which of `scored[part]` each task is tested on."""
        start, stop, _ = part.indices(len(self.scored))
        shots = np.concatenate([self.train, self.val], axis=2).reshape(len(self), -1)
        positions = np.searchsorted(self.scored, shots)
        task, shot = np.nonzero((start <= positions) & (positions < stop))
        is_test = np.ones((len(self), stop - start), bool)
        is_test[task, positions[task, shot] - start] = False
        return is_test


def search_pool(labels: Labels) -> np.ndarray:
    """The sorted ids whose labels a search may read. They follow the labels and their order alone."""
    return np.sort(np.concatenate([pool for pool, _ in _split_classes(labels)]))


def final_episodes(labels: Labels, config: TaskConfig) -> Episodes:
    """The tasks that results are reported on. Task `i` is the same whatever `num_tasks` is."""
    members = [rest for _, rest in _split_classes(labels)]
    return _draw(labels, members, config, range(config.num_tasks), _FINAL, "outside the search pool")


def search_episodes(labels: Labels, config: TaskConfig, numbers: range | None = None) -> Episodes:
    """The tasks with these numbers (by default the first `num_tasks`) that settings are chosen on."""
    members = [pool for pool, _ in _split_classes(labels)]
    numbers = range(config.num_tasks) if numbers is None else numbers
    return _draw(labels, members, config, numbers, _SEARCH, "in the search pool")


def _split_classes(labels: Labels) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each class's members inside and outside the pool."""
    order = np.argsort(labels.y, kind="stable")
    bounds = np.searchsorted(labels.y[order], np.arange(UNLABELLED + 1, len(labels.class_names) + 1))
    parts = []
    for index, members in enumerate(np.split(order, bounds)[1:-1]):
        size = min(POOL_PER_CLASS, len(members) * POOL_PERCENT // 100)
        chosen = np.random.default_rng([_POOL, index]).choice(len(members), size, replace=False)
        parts.append((members[np.sort(chosen)], np.delete(members, chosen)))
    return parts


def _draw(
    labels: Labels, members: list[np.ndarray], config: TaskConfig, numbers: range, stream: int, where: str
) -> Episodes:
    drawn = config.shots + config.val_shots
    need = (
        f"a class needs {drawn + 1} ({config.shots} to train on, {config.val_shots} to validate, 1 to test)"
    )
    kept = [index for index, ids in enumerate(members) if len(ids) > drawn]
    if len(kept) < 2:
        sizes = sorted((len(ids) for ids in members), reverse=True)[:2]
        raise PGCLError(
            f"A task needs two classes with enough labelled members {where}: {need}, and the largest "
            f"have {' and '.join(map(str, sizes)) or 'none'}. Lower task.shots or task.val_shots."
        )
    shots = np.empty((len(numbers), len(kept), drawn), np.int64)
    for task, number in enumerate(numbers):
        generator = np.random.default_rng([stream, config.seed, number])
        for position, index in enumerate(kept):
            shots[task, position] = generator.choice(members[index], drawn, replace=False)

    class_of = np.full(len(labels.y), UNLABELLED, np.int32)
    for position, index in enumerate(kept):
        class_of[members[index]] = position
    scored = np.flatnonzero(class_of != UNLABELLED)
    small = [
        f"'{name}' ({len(ids)})"
        for name, ids in zip(labels.class_names, members, strict=True)
        if len(ids) <= drawn
    ]
    listed = ", ".join(small[:10]) + (f" and {len(small) - 10} more" if len(small) > 10 else "")
    noun = "class" if len(small) == 1 else "classes"
    return Episodes(
        train=shots[:, :, : config.shots],
        val=shots[:, :, config.shots :],
        scored=scored,
        targets=class_of[scored],
        class_names=[labels.class_names[index] for index in kept],
        notes=[f"Left out {noun} {listed}: too few labelled members {where}, where {need}."] if small else [],
    )


@dataclass(frozen=True)
class Folds(Episodes):
    """Tasks from a user's own few labels. Each holds out at least a fifth of every class to test on.

    Classes may be unequal, so `train` is `[tasks, 1, n]`, in order of class. `val` is empty.
    """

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
    """`count` tasks of repeated stratified cross-validation, which tests labels evenly."""
    sizes = np.bincount(labels.y)
    if (sizes > 1).sum() < 2:
        raise PGCLError(
            "A sweep scores on held-out labels, so two of the classes need two labels or more. "
            "With fewer, use `pgcl predict` with its default settings, which need no sweep."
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
