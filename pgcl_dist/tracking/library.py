"""MLflow itself, and the settings under which we call it. The other modules take it from here.

MLflow reads its settings from the environment only, so they are set while we use it and then taken back.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager

from pgcl_dist.process import environment, log_level
from pgcl_dist.tracking.address import TIMEOUT

TRANSFER_SECONDS = 600
SILENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# MLflow's own defaults would hold a run for minutes when a server is gone.
DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", TIMEOUT: "15"}
POOL = "MLFLOW_SQLALCHEMYSTORE_"  # how the settings of the pool of database connections begin

# ruff: noqa: F401
with environment(SILENT):
    import mlflow
    from mlflow import MlflowClient, entities
    from mlflow.exceptions import MlflowException
    from mlflow.models import ModelSignature
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.store.artifact.utils.models import get_model_name_and_version
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Object, Property


class _SharedBlock(ContextDecorator):
    """Opened by the first thread that enters and closed by the last that leaves, in whatever order."""

    def __init__(self, block: Callable[[], AbstractContextManager[None]]) -> None:
        self._block, self._users = block, 0
        self._stack, self._lock = ExitStack(), threading.Lock()
        os.register_at_fork(  # so that no child starts with the lock held by a thread that it lacks
            before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._lock.release
        )

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._block())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@_SharedBlock
@contextmanager
def our_settings() -> Iterator[None]:
    unset = {name: value for name, value in DEFAULTS.items() if name not in os.environ}
    if not any(name.startswith(POOL) for name in os.environ):
        unset[f"{POOL}POOLCLASS"] = "NullPool"  # a connection left open would be shared with forked children
    level = os.environ.get("MLFLOW_LOGGING_LEVEL") or "WARNING"
    with (
        environment(SILENT | unset),
        log_level("mlflow", level.upper()),
        log_level("mlflow.store.db.utils", "CRITICAL"),  # it logs a traceback for each error that it raises
    ):
        yield


@_SharedBlock
@contextmanager
def transfer_timeout() -> Iterator[None]:
    """MLflow has one timeout for all requests, and a server may answer an upload only once it is stored."""
    with our_settings, environment({TIMEOUT: str(max(TRANSFER_SECONDS, int(os.environ[TIMEOUT])))}):
        yield
