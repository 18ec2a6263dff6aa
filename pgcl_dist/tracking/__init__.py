"""The only importer of MLflow. Importing this package itself does not load it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pgcl_dist.config import TrackingConfig
from pgcl_dist.tracking.run import Run

# MLflow reads these as it is imported. Its own retries would hold a run for minutes when a server is gone.
_QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}
for _variable, _value in _QUIET_MLFLOW.items():
    os.environ.setdefault(_variable, _value)


@contextmanager
def start_run(
    config: TrackingConfig,
    name: str,
    parent: str | None = None,
    resume: str | None = None,
    tags: Mapping[str, object] | None = None,
) -> Iterator[Run]:
    """A run to log to: `resume` if the store has it, else a new one, nested under `parent` if it has that."""
    if config.enabled:
        from pgcl_dist.tracking.mlflow_run import open_run

        run = open_run(config, name, parent, resume, tags or {})
    else:
        run = Run()
    status = "KILLED"
    try:
        yield run
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        run.end(status)


__all__ = ["Run", "start_run"]
