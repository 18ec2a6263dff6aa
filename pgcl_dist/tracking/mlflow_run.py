"""A run in MLflow."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pgcl_dist.config import TrackingConfig
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import explain_full_disk
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.address import sqlite_file, tracking_uri
from pgcl_dist.tracking.artifacts import LoggedGraph, check_bucket, upload_folder
from pgcl_dist.tracking.failures import is_outage, reason
from pgcl_dist.tracking.library import MlflowClient, MlflowException, entities, our_settings, transfer_timeout
from pgcl_dist.tracking.outbox import Outbox
from pgcl_dist.tracking.run import DATASET, GRAPH_RECEIPT, INCOMPLETE, PARENT, SOURCE_TAGS, Run, TrialRecord
from pgcl_dist.tracking.store import client, experiment_id, log_dataset
from pgcl_dist.tracking.trials import TrialRuns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRICS_PER_REQUEST = 1000  # MLflow's limit


class MlflowRun(Run):
    def __init__(self, store: MlflowClient, run_id: str, found: entities.Run | None) -> None:
        """`found` is the run as the store has it, unless the store is away."""
        self._id, self._store, self._trials = run_id, store, TrialRuns(store, run_id)
        self._earlier = found.data if found else entities.RunData()
        self._open_batch: list[entities.Metric] | None = None
        self._batch_lock = threading.Lock()
        self._outbox = Outbox(
            f"MLflow at {without_secrets(store.tracking_uri)}", partial(store.get_run, run_id)
        )
        self._outbox.put(partial(store.update_run, run_id, status="RUNNING"))

    @property
    def id(self) -> str:
        return self._id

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

    def log_dataset(self, tags: Mapping[str, object]) -> None:
        self._outbox.put(partial(log_dataset, self._store, self.id, tags))

    def log_text(self, text: str, name: str) -> None:
        self._outbox.put(partial(transfer_timeout(self._store.log_text), self.id, text, name), name)

    def log_figure(self, figure: "Figure", name: str) -> None:
        self._outbox.put(partial(transfer_timeout(self._store.log_figure), self.id, figure, name), name)

    def log_folder(self, folder: Path, name: str) -> None:
        self._outbox.put(partial(upload_folder, self._store, self.id, folder, name), f"{name}/")

    def log_graph(self, folder: Path, files: Sequence[Path], key: str) -> None:
        def send() -> None:
            experiment = self._store.get_run(self.id).info.experiment_id
            LoggedGraph(self._store, experiment, key).upload(folder, files)

        with self.receipt(GRAPH_RECEIPT, key):
            self._outbox.put(send, "the graph")

    def log_trial(self, trial: TrialRecord) -> None:
        self._outbox.put(partial(self._trials.send, trial, int(1000 * time.time())))

    @contextmanager
    def receipt(self, key: str, value: str) -> Iterator[None]:
        self.set_tags({key: INCOMPLETE})
        self._outbox.put(self._outbox.refused.clear)
        yield
        self._outbox.put(lambda: self._outbox.refused or self._store.set_tag(self.id, key, value))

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


@contextmanager
def tracked_run(
    config: TrackingConfig, name: str, parent: str | None, resume: str | None, tags: Mapping[str, object]
) -> Iterator[Run]:
    with our_settings:
        store, address = client(config), without_secrets(tracking_uri(config))
        try:
            database = sqlite_file(store.tracking_uri)
            with explain_full_disk(database) if database else nullcontext():
                found = _find(store, resume) or _create(store, config, name, parent, tags)
        except MlflowException as error:
            if not is_outage(error):
                raise PGCLError(f"Could not start a run in MLflow at {address}: {reason(error)}") from error
            found = None
        if run_id := found.info.run_id if found else resume:
            run: Run = MlflowRun(store, run_id, found)
        else:
            say(f"Warning: MLflow at {address} does not answer. The command goes on without logging.")
            run = Run()
        status = "KILLED"
        try:
            if found:
                check_bucket(store, found.info)
            if DATASET in tags:
                run.log_dataset(tags)
            yield run
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            run.end(status)


def _create(
    store: MlflowClient, config: TrackingConfig, name: str, parent: str | None, tags: Mapping[str, object]
) -> entities.Run:
    all_tags = SOURCE_TAGS | {key: str(value) for key, value in tags.items()}
    # The UI hides a run whose parent is in another experiment.
    if (parent_run := _find(store, parent)) and "experiment" not in config.model_fields_set:
        experiment = parent_run.info.experiment_id
    else:
        experiment = experiment_id(config)
    if parent_run and parent_run.info.experiment_id == experiment:
        all_tags[PARENT] = parent_run.info.run_id
    return store.create_run(experiment, tags=all_tags, run_name=name)


def _find(store: MlflowClient, run_id: str | None) -> entities.Run | None:
    try:
        run = store.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return run if run and run.info.lifecycle_stage == "active" else None
