"""How the loop tells the outside what it does, without knowing who listens."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StepRecord:
    """One finished step, counted from 1. Losses are those of the global batch."""

    step: int
    loss: float
    semantic_loss: float
    contextual_loss: float
    seeds_per_second: float
    effective_rank: float = 0.0
    """How many directions the finest channels spread the batch over."""


class Observer:
    """Called on every rank. After a resume, steps since the last checkpoint are reported again."""

    def on_steps(self, records: list[StepRecord]) -> None:
        pass

    def on_checkpoint(self, path: Path, step: int) -> None:
        """Rank 0 has written `path`."""
