"""An actor beside the driver, through which the workers' progress and checkpoints pass.

Only the driver writes to `out` and to MLflow. So workers need neither, and none can write once the driver is
gone. This module imports no torch, so the actor starts at once.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Updates:
    """What the workers posted since the driver last asked."""

    starts: list[int] = field(default_factory=list)
    """The number of workers at each start."""
    records: list[dict[str, Any]] = field(default_factory=list)
    """The fields of each `StepRecord`, whose own module would load torch."""
    checkpoint: tuple[int, bytes] | None = None
    error: str | None = None
    """The message of a `PGCLError`, which no restart would mend."""


class Relay:
    def __init__(self, checkpoint: bytes | None) -> None:
        self._checkpoint, self._updates = checkpoint, Updates()

    def latest_checkpoint(self) -> bytes | None:
        return self._checkpoint

    def post_start(self, workers: int) -> None:
        self._updates.starts.append(workers)

    def post_records(self, records: list[dict[str, Any]]) -> None:
        self._updates.records += records

    def post_checkpoint(self, step: int, content: bytes) -> None:
        self._checkpoint, self._updates.checkpoint = content, (step, content)

    def post_error(self, message: str) -> None:
        self._updates.error = message

    def take_updates(self) -> Updates:
        updates, self._updates = self._updates, Updates()
        return updates
