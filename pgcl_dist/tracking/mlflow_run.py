"""A run in MLflow."""

import threading
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_SOURCE_NAME

from pgcl_dist.config import TrackingConfig
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.outbox import Outbox
from pgcl_dist.tracking.run import Run
from pgcl_dist.tracking.store import client, experiment_id, is_outage, tracking_uri

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRICS_PER_REQUEST = 1000  # MLflow's limit


class MlflowRun(Run):
    id: str

    def __init__(self, store: MlflowClient, run_id: str, earlier: entities.RunData | None = None) -> None:
        self.id, self._store = run_id, store
        self._earlier = earlier or entities.RunData()
        self._open_batch: list[entities.Metric] | None = None
        self._batch_lock = threading.Lock()
        self._outbox = Outbox(
            f"MLflow at {without_secrets(store.tracking_uri)}", partial(store.get_run, run_id)
        )
        self._outbox.put(partial(store.update_run, run_id, status="RUNNING"))

    def last_step(self, metric: str) -> int:
        return max((m.step for m in self._earlier.to_proto().metrics if m.key == metric), default=0)

    def has_tag(self, key: str, value: str) -> bool:
        return self._earlier.tags.get(key) == value

    def log_params(self, params: Mapping[str, object]) -> None:
        self._outbox.put(partial(self._send_params, {key: str(value) for key, value in params.items()}))

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(1000 * time.time())
        with self._batch_lock:
            if self._open_batch is None or len(self._open_batch) + len(metrics) > METRICS_PER_REQUEST:
                self._open_batch = []
                self._outbox.put(partial(self._send_metrics, self._open_batch))
            self._open_batch += [entities.Metric(k, float(value), now, step) for k, value in metrics.items()]

    def set_tags(self, tags: Mapping[str, object]) -> None:
        batch = [entities.RunTag(key, str(value)) for key, value in tags.items()]
        self._outbox.put(partial(self._store.log_batch, self.id, tags=batch))

    def log_text(self, text: str, name: str) -> None:
        self._outbox.put(partial(self._store.log_text, self.id, text, name))

    def log_figure(self, figure: "Figure", name: str) -> None:
        self._outbox.put(partial(self._store.log_figure, self.id, figure, name))

    def log_folder(self, folder: Path, name: str) -> None:
        self._outbox.put(partial(self._store.log_artifacts, self.id, str(folder), name))

    def send_now(self) -> None:
        self._outbox.wake()

    def end(self, status: str) -> None:
        self._outbox.put(partial(self._store.set_terminated, self.id, status))
        self._outbox.close()

    def _send_metrics(self, batch: list[entities.Metric]) -> None:
        with self._batch_lock:
            if batch is self._open_batch:
                self._open_batch = None
        self._store.log_batch(self.id, metrics=batch)

    def _send_params(self, params: dict[str, str]) -> None:
        logged = self._store.get_run(self.id).data
        latest = {**logged.params, **logged.tags}
        new = [entities.Param(key, value) for key, value in params.items() if key not in logged.params]
        changed = [
            entities.RunTag(key, value)
            for key, value in params.items()
            if key in logged.params and latest[key] != value
        ]
        self._store.log_batch(self.id, params=new, tags=changed)


def open_run(
    config: TrackingConfig, name: str, parent: str | None, resume: str | None, tags: Mapping[str, object]
) -> Run:
    store, address = client(config), without_secrets(tracking_uri(config))
    try:
        if earlier := _find(store, resume):
            return MlflowRun(store, earlier.info.run_id, earlier.data)
        experiment = experiment_id(config)
        all_tags = {MLFLOW_SOURCE_NAME: "pgcl", **{key: str(value) for key, value in tags.items()}}
        # The UI hides a run whose parent is in another experiment.
        if (parent_run := _find(store, parent)) and parent_run.info.experiment_id == experiment:
            all_tags[MLFLOW_PARENT_RUN_ID] = parent_run.info.run_id
        return MlflowRun(store, store.create_run(experiment, tags=all_tags, run_name=name).info.run_id)
    except MlflowException as error:
        if not is_outage(error):
            raise PGCLError(f"MLflow at {address} refused to start a run: {error}") from error
    if resume:
        return MlflowRun(store, resume)
    say(f"Warning: MLflow at {address} does not answer. Work goes on untracked.")
    return Run()


def _find(store: MlflowClient, run_id: str | None) -> entities.Run | None:
    try:
        run = store.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return run if run and run.info.lifecycle_stage == "active" else None
