"""What goes into a run, under the same names for every command."""

import json
import platform
import shutil
from collections.abc import Sequence
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import yaml
from rich.filesize import decimal

from pgcl_dist import __version__
from pgcl_dist.config import Config, flatten
from pgcl_dist.console import say
from pgcl_dist.encoder.checkpoint import Observer, StepRecord
from pgcl_dist.encoder.folder import own_files
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.evaluation.metrics import Evaluation
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.events import TEXT_TABLE
from pgcl_dist.graph.ids import copy_store
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.saved_encoder import ENCODER
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest_files
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tables.snapshots import snapshot
from pgcl_dist.tracking.run import (
    DATASET,
    ENCODER_ARTIFACT,
    ENCODER_KEY,
    ENCODER_RECEIPT,
    FINGERPRINT,
    GRAPH_RECEIPT,
    Run,
)

CURVE_POINTS = 2000
LIBRARIES = ("torch", "torch_geometric", "numba", "numpy", "ray", "mlflow", "optuna")


def versions() -> dict[str, str]:
    """Read from the packages' metadata, so nothing is imported."""
    found = {"pgcl_dist": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "not installed"
    return found


def log_config(run: Run, config: Config) -> None:
    """The settings, as parameters and as a file that `pgcl` takes, and the versions."""
    settings: dict[str, Any] = config.model_dump(mode="json", exclude={"tracking", "sweep"})
    settings["data"]["name"] = without_secrets(config.data.name)
    settings["out"] = config.out and without_secrets(config.out)
    run.log_params(flatten(settings))
    run.log_text(yaml.safe_dump({**settings, "out": None}, sort_keys=False), "config.yaml")
    run.set_tags(flatten(versions(), "version."))


def graph_tags(store: GraphStore) -> dict[str, str]:
    """A run that starts with these has its Dataset column filled."""
    return {
        DATASET: store.name,
        FINGERPRINT: store.fingerprint,
        "data.num_nodes": str(store.num_nodes),
        "data.num_edges": str(store.num_edges),
        "data.num_features": str(store.num_features),
    }


def encoder_tags(frozen: FrozenEncoder, run_id: str | None) -> dict[str, str]:
    """Ties a run to the encoder that it made or scored, and to the run that trained it."""
    return {ENCODER_KEY: frozen.key, **({"encoder.run_id": run_id} if run_id else {})}


def log_graph(run: Run, config: Config, store: GraphStore) -> None:
    """Send the graph that `config.data.name` names to MLflow, or say why an encoder there will lack it.

    A named dataset or an S3 address can be read from any machine, and is not copied.
    """
    if not ((run.is_beginning or run.id) and Path(config.data.name).is_absolute()):
        return
    size = sum((store.path / file).stat().st_size for file in store.files)
    if size > config.tracking.max_graph_mb * 1e6:
        say(
            f"The graph ({decimal(size)}) is over tracking.max_graph_mb, so it is not copied to MLflow. The "
            f"encoder can then be used only where {config.data.name} can be read. To use it elsewhere, raise "
            "that limit, or keep the graph at an s3:// address."
        )
        return
    is_of_snapshot = config.data.as_of is not None or config.task.kind == "link"
    if is_of_snapshot and any(file.name.startswith(TEXT_TABLE) for file in store.files):
        # The copy has no free text, so it needs the features finished as the encoder reads them.
        store = snapshot(store, float("inf"), task_of(config, store).training_graph.path)
    if not run.has_tag(GRAPH_RECEIPT, store.files_key):
        say(
            f"The graph ({decimal(size)}, with its ids and any labels) is kept in MLflow, so that the "
            "encoder can be used on other machines. To keep it out, set tracking.max_graph_mb=0."
        )
        copy = partial(copy_store, store, with_labels=True, with_details=False)
        sent = GraphStore(cached_folder("uploads", store.files_key, copy))
        run.log_graph(sent.path, sent.files, store.files_key)


def log_encoders(run: Run, frozen: FrozenEncoder, folder: Path, earlier: Sequence[str]) -> None:
    """Upload those that the run lacks of a run `folder`'s encoders: the `earlier` ones, and `frozen`."""
    if not run.id:
        return
    for name in earlier:
        if not run.has_tag(name, "uploaded"):
            with run.receipt(name, "uploaded"):
                run.log_folder(_for_upload(folder / name), name)
    run.set_tags(encoder_tags(frozen, run.id))
    if not run.has_tag(ENCODER_RECEIPT, frozen.key):
        with run.receipt(ENCODER_RECEIPT, frozen.key):
            run.log_folder(_for_upload(folder / ENCODER), ENCODER_ARTIFACT)


def register(frozen: FrozenEncoder, folder: Path, run: Run, config: Config) -> None:
    """Add the encoder in `folder` to the model registry, if `tracking.register_as` asks for that."""
    if config.tracking.register_as:
        from pgcl_dist.tracking.registry import register_encoder

        register_encoder(_for_upload(folder), frozen.key, run.id, config.tracking)


def _for_upload(folder: Path) -> Path:
    """A copy of an encoder without the files that its user keeps beside it."""
    files = own_files(folder)

    def copy(target: Path) -> None:
        for file in files:
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / file, target / file)

    return cached_folder("uploads", digest_files(*(folder / file for file in files)), copy)


def log_evaluation(run: Run, evaluation: Evaluation, step: int) -> None:
    """`step` is the encoder's last, so a run that is trained further shows its scores as a curve."""
    run.log_metrics(evaluation.metrics, step)
    if not run.last_step("prompt_loss"):
        for epoch, loss in enumerate(evaluation.loss_curve, 1):
            run.log_metrics({"prompt_loss": loss}, epoch)
    run.set_tags({"transductive": evaluation.transductive})
    details = {
        **evaluation.to_dict(),
        "per_task": {name: scores.tolist() for name, scores in evaluation.per_task.items()},
        "class_names": evaluation.class_names,
        "confusion": None if evaluation.confusion is None else evaluation.confusion.tolist(),
    }
    run.log_text(json.dumps(details), "evaluation.json")


class Curves(Observer):
    """Logs the losses and the throughput: each step at first, and then at ever longer intervals."""

    def __init__(self, run: Run) -> None:
        self._run, self._latest = run, list[StepRecord]()
        self._last_logged = run.last_step("loss")

    def on_steps(self, records: list[StepRecord]) -> None:
        self._latest = records[-1:]
        stride = 2 ** (records[0].step // CURVE_POINTS).bit_length()
        self._log([record for record in records if record.step % stride == 0])

    def on_checkpoint(self, path: Path, step: int) -> None:
        self._log(self._latest)  # the last step always has a checkpoint
        self._run.send_now()

    def _log(self, records: list[StepRecord]) -> None:
        for record in records:
            if record.step > self._last_logged:
                metrics = dict(vars(record))
                self._last_logged = metrics.pop("step")
                self._run.log_metrics(metrics, record.step)
