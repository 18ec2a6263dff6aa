"""The only importer of MLflow. Importing this package itself does not load it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from pgcl_dist.config import TrackingConfig
from pgcl_dist.tracking.apart import Tracker
from pgcl_dist.tracking.run import Run, TrialRecord


def start_run(
    config: TrackingConfig,
    name: str,
    parent: str | None = None,
    resume: str | None = None,
    tags: Mapping[str, object] | None = None,
) -> AbstractContextManager[Run]:
    """A run to log to: `resume` if the store has it, else a new one, nested under `parent` if it has that."""
    if not config.enabled:
        return nullcontext(Run())
    if Tracker.current:
        return Tracker.current.tracked_run(config, name, parent, resume, tags or {})
    from pgcl_dist.tracking.mlflow_run import tracked_run

    return tracked_run(config, name, parent, resume, tags or {})


__all__ = ["Run", "TrialRecord", "start_run"]
