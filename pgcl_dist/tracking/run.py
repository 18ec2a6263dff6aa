"""What can be logged. This run keeps nothing; it stands in when tracking is off."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENCODER_ARTIFACT, ENCODER_KEY, ENCODER_RECEIPT = "encoder", "encoder.key", "uploaded.encoder"
GRAPH_RECEIPT = "uploaded.graph"
PARENT, DESCRIPTION = "mlflow.parentRunId", "mlflow.note.content"
DATASET, FINGERPRINT = "dataset", "data.fingerprint"
SOURCE_TAGS = {"mlflow.source.name": "pgcl"}
COLUMNS = "sweep.columns"
INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class TrialRecord:
    number: int
    params: Mapping[str, str]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]
    seconds: float
    has_failed: bool
    was_stopped: bool = False
    """Early, because others led."""
    is_winner: bool = False


class Run:
    @property
    def id(self) -> str | None:
        """None if nothing is kept. Asking waits while the run `is_beginning`."""
        return None

    @property
    def is_beginning(self) -> bool:
        """Whether its store is still being made. It takes records meanwhile."""
        return False

    def last_step(self, metric: str) -> int:
        """The last step of `metric` that an earlier process logged to this run, or 0."""
        return 0

    def has_tag(self, key: str, value: str) -> bool:
        """Whether an earlier process set this tag."""
        return False

    def log_params(self, params: Mapping[str, object]) -> None:
        """MLflow fixes a parameter once, so a value that changes on a resume becomes a tag of that name."""

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        pass

    def set_tags(self, tags: Mapping[str, object]) -> None:
        pass

    def log_dataset(self, tags: Mapping[str, object]) -> None:
        """The graph that `tags` describe, as an input. A run that starts with a `DATASET` tag has it."""

    def log_text(self, text: str, name: str) -> None:
        pass

    def log_figure(self, figure: "Figure", name: str) -> None:
        pass

    def log_folder(self, folder: Path, name: str) -> None:
        """`folder` must stay in place until the run ends."""

    def log_graph(self, folder: Path, files: Sequence[Path], key: str) -> None:
        """The `files` of the store in `folder`, unless the experiment has the graph with this `key`."""

    def log_trial(self, trial: TrialRecord) -> None:
        """As a run nested under this one."""

    @contextmanager
    def receipt(self, key: str, value: str) -> Iterator[None]:
        """Sets this tag once all that the block logs has arrived. Until then the tag is `INCOMPLETE`."""
        yield

    def send_now(self) -> None:
        """Start sending what is queued, without waiting for it."""

    def end(self, status: str) -> None:
        pass
