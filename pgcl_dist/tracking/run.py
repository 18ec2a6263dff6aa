"""What can be logged. This run keeps nothing; it stands in when tracking is off."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run:
    id: str | None = None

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

    def log_text(self, text: str, name: str) -> None:
        pass

    def log_figure(self, figure: "Figure", name: str) -> None:
        pass

    def log_folder(self, folder: Path, name: str) -> None:
        """`folder` must stay in place until the run ends."""

    def send_now(self) -> None:
        """Start sending what is queued, without waiting for it."""

    def end(self, status: str) -> None:
        pass
