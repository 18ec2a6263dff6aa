"""An actor beside the driver, through which the workers' news and checkpoints pass.

Only the driver writes to `out` and to MLflow. So workers need neither, and none can write once the driver is
gone. This module imports no torch, so the actor starts at once.
"""

from dataclasses import dataclass, field

from pgcl_dist.training.observer import StepRecord


@dataclass
class News:
    starts: list[int] = field(default_factory=list)
    """The number of workers at each start."""
    records: list[StepRecord] = field(default_factory=list)
    checkpoint: tuple[int, bytes] | None = None
    refusal: str | None = None
    """The message of a `PGCLError`, which no restart would mend."""


class Relay:
    def __init__(self, checkpoint: bytes | None) -> None:
        self._checkpoint, self._news = checkpoint, News()

    def latest_checkpoint(self) -> bytes | None:
        return self._checkpoint

    def post_start(self, workers: int) -> None:
        self._news.starts.append(workers)

    def post_records(self, records: list[StepRecord]) -> None:
        self._news.records += records

    def post_checkpoint(self, step: int, content: bytes) -> None:
        self._checkpoint, self._news.checkpoint = content, (step, content)

    def post_refusal(self, message: str) -> None:
        self._news.refusal = message

    def take_news(self) -> News:
        news, self._news = self._news, News()
        return news
