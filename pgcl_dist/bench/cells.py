"""One measured cell of a table, and the folder that keeps cells between runs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.storage.staging import Ledger, StagedFolder


@dataclass(frozen=True)
class Cell:
    """One method on one benchmark with one pre-training seed."""

    scores: dict[str, list[float]]
    """Each metric in percent, per task or per edge split."""
    tuned_parameters: int = 0
    is_transductive: bool = False
    chosen: dict[str, Any] = field(default_factory=dict)
    """What a baseline's search chose."""
    candidates: int = 1
    cpu_seconds: float = 0.0


def as_lists(per_task: Mapping[str, Any]) -> dict[str, list[float]]:
    """Each metric's scores as a flat list, rounded for the cell's file."""
    return {metric: np.round(np.ravel(scores), 4).tolist() for metric, scores in per_task.items()}


def joined(splits: Sequence[Cell]) -> Cell:
    """The scores on every edge split, with the other facts of the first."""
    scores = {name: [score for cell in splits for score in cell.scores[name]] for name in splits[0].scores}
    return replace(splits[0], scores=scores)


@dataclass(frozen=True)
class MeanScore:
    mean: float
    error: float


def estimate(seeds: Sequence[Cell], metric: str) -> MeanScore:
    """A metric's mean and standard error over the cells of several seeds."""
    return estimate_mean(np.array([cell.scores[metric] for cell in seeds]))


def estimate_mean(scores: np.ndarray) -> MeanScore:
    """The mean of `[seeds, tasks]` scores, with a standard error that counts both as drawn at random.

    Every seed meets the same tasks, so the scores are not `seeds * tasks` independent draws.
    """
    margins = scores.mean(0), scores.mean(1)
    variance = sum(margin.var(ddof=1) / len(margin) for margin in margins if len(margin) > 1)
    return MeanScore(float(scores.mean()), float(np.sqrt(variance)))


class CellFolder:
    """Measured cells, one JSON file for each key."""

    def __init__(self, path: Path) -> None:
        self._folder = StagedFolder(str(path), path)

    def get(self, key: str) -> Cell | None:
        return self._ledger(key).read(
            lambda name, cell: Cell(**cell), " Delete it to measure that cell again."
        )

    def put(self, key: str, cell: Cell, name: str) -> None:
        self._ledger(key).write({"name": name, "cell": asdict(cell)})

    def _ledger(self, key: str) -> Ledger:
        return Ledger(self._folder, f"{key}.json", "result cell")
