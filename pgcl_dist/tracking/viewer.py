"""MLflow's UI on loopback, and our saved view of its table of runs, whose own default shows no score."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

from pgcl_dist.config import TrackingConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.address import is_server, sqlite_file, tracking_uri
from pgcl_dist.tracking.failures import is_outage, reason
from pgcl_dist.tracking.library import MlflowClient, MlflowException, our_settings
from pgcl_dist.tracking.run import COLUMNS
from pgcl_dist.tracking.store import artifacts_uri, client, experiment_id

VIEW = "pgcl"
# The table leaves out those that no run has.
SCORES = ("num_labels", "estimated_accuracy", "average_precision", "estimated_error", "accuracy", "auc")
SHOWN_SWEEPS = 100
DATASET_COLUMN = "attributes.`Dataset`"
WIDTHS = {"attributes.`Run Name`": 320, DATASET_COLUMN: 200}


def save_view(store: MlflowClient, experiment: str) -> str | None:
    """The view's key, or None in a store that we may only read."""
    # A trial's scores are named for the tasks that they were taken on, so each sweep says which it has.
    sweeps = store.search_runs([experiment], f"tags.`{COLUMNS}` != ''", max_results=SHOWN_SWEEPS)
    by_stage = zip_longest(*(sweep.data.tags[COLUMNS].split(",") for sweep in sweeps))
    searched = [name for names in by_stage for name in names if name]  # all trials have a first stage
    widths = WIDTHS | {f"metrics.`{name}`": 50 + 7 * len(name) for name in (*SCORES, *searched, "loss")}
    scores = [column for column in widths if column not in WIDTHS]
    state = {"selectedColumns": [DATASET_COLUMN, *scores], "columnOrder": [*widths], "columnWidths": widths}
    view = {"name": VIEW, "createdAt": int(1000 * time.time()), "state": json.dumps(state)}
    try:
        store.set_experiment_tag(experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))
    except MlflowException:
        return None
    return VIEW


HOST = "127.0.0.1"


@dataclass
class Viewer:
    """Serves until `stop()`, or to the end of a `with` block. No process runs if the store is a server."""

    url: str
    store: str
    experiment: str
    process: subprocess.Popen[bytes] | None = None
    view: str | None = None
    """The key of a saved view of the table."""

    @property
    def page(self) -> str:
        """The experiment's runs. The front page opens in a mode for language models, which lists none."""
        page = f"{self.url}/#/experiments/{self.experiment}/runs?workflowType=machine_learning"
        return f"{page}&viewStateShareKey={self.view}" if self.view else page

    def wait(self) -> None:
        if self.process:
            self.process.wait()

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def to_dict(self) -> dict[str, Any]:
        return {"url": self.url, "page": self.page, "store": self.store}

    def __rich__(self) -> str:
        return f"The MLflow UI is at {self.page}" + (
            f" and shows {self.store} until Ctrl-C." if self.process else ""
        )


@our_settings
def start_viewer(config: TrackingConfig, port: int) -> Viewer:
    uri = tracking_uri(config)
    try:
        experiment = experiment_id(config)  # creates a local store safely, where the server would race
    except MlflowException as error:
        problem = "does not answer." if is_outage(error) else f"refuses: {reason(error)}"
        raise PGCLError(f"MLflow at {without_secrets(uri)} {problem}") from error
    view = save_view(client(config), experiment)
    if is_server(uri):
        return Viewer(without_secrets(uri).rstrip("/"), without_secrets(uri), experiment, view=view)
    try:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise PGCLError(f"Cannot listen on port {port} ({error}). Choose another with --port.") from error
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    if database := sqlite_file(uri):
        command += ["--artifacts-destination", artifacts_uri(database)]
    # One worker and no job runner take 0.4 GB; MLflow's defaults take 2.5 GB.
    environment = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = {"MLFLOW_LOGGING_LEVEL": "WARNING"}
    process = subprocess.Popen(command, env={**quiet, **os.environ, **environment}, stdout=sys.__stderr__)
    viewer = Viewer(f"http://{HOST}:{port}", without_secrets(uri), experiment, process, view)
    try:
        while not _is_listening(port):
            if process.poll() is not None:
                raise PGCLError(f"The MLflow server stopped with exit code {process.returncode}.")
            time.sleep(0.1)
    except BaseException:
        viewer.stop()
        raise
    return viewer


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
