"""`pretrain`: from a graph to a frozen encoder, in a folder and in MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.text import Text

from pgcl_dist.api.addresses import ENCODER
from pgcl_dist.api.devices import local_device, train_somewhere, uses_ray
from pgcl_dist.api.encoders import FROZEN_SETTINGS
from pgcl_dist.api.own_graph import keep_graph
from pgcl_dist.api.records import Curves, graph_tags, log_config
from pgcl_dist.api.released_batch import open_work
from pgcl_dist.api.run_encoders import add_encoder, record_encoders, register
from pgcl_dist.api.run_folder import PretrainSummary, RunRecord, default_out
from pgcl_dist.api.sources import Source, split_sources
from pgcl_dist.config import Config, load_config
from pgcl_dist.console import say
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder_folder import is_encoder
from pgcl_dist.model.frozen import FrozenEncoder, freeze, load_encoder
from pgcl_dist.sampling.backends import load_backend
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.tasks.base import Task
from pgcl_dist.tasks.registry import task_of
from pgcl_dist.tracking import Run, start_run
from pgcl_dist.training.checkpoint import CHECKPOINT


@dataclass(frozen=True)
class PretrainResult:
    encoder: str
    """The encoder's folder or S3 address."""
    run_id: str | None
    pretrain: PretrainSummary

    def __fspath__(self) -> str:
        return self.encoder

    def to_dict(self) -> dict[str, Any]:
        return {"encoder": self.encoder, "run_id": self.run_id, "pretrain": asdict(self.pretrain)}

    def __rich__(self) -> Group:
        summary = self.pretrain
        trained = "none, the encoder is untrained"
        if summary.loss is not None:
            trained = (
                f"{summary.steps:,} steps, loss {summary.loss:.4f}, {summary.seeds_per_second:,.0f} seeds/s"
            )
        if summary.resumed_from_step:
            trained += f", resumed from step {summary.resumed_from_step:,}"
        return Group(Text(f"Pre-training: {trained}"), *addresses(self.encoder, self.run_id))


def addresses(encoder: str, run_id: str | None) -> list[Text]:
    """Lines that are never cut or wrapped, since they get copied."""
    lines = [f"Encoder: {encoder}", *([f"MLflow run: {run_id} (see it with `pgcl ui`)"] if run_id else [])]
    return [Text(line, overflow="ignore", no_wrap=True) for line in lines]


def pretrain(*sources: Source, **settings: Any) -> PretrainResult:
    """Pre-train an encoder without labels, or resume doing so, and freeze it.

    Args:
        *sources: What `load_config` takes, and at most one graph: a PyG `Data` or dataset, a NetworkX graph,
            a DataFrame of edges or a `GraphStore`. Without one, `data.name` is used.
        **settings: Top-level keys such as `out`, or sections as mappings. `data` may also be the graph.

    Returns:
        The `encoder`'s address, the MLflow `run_id` and a summary, `pretrain`. It serves as that address.

    Example:
        >>> trained = pretrain("data.name=Cora", "pretrain.steps=200", out="runs/cora")
        >>> pgcl_dist.evaluate(trained, "task.shots=5").metrics["accuracy"]
    """
    with pretraining(*open_work(*split_sources(sources, settings))) as trained:
        return trained.result


@dataclass(frozen=True)
class OpenRun:
    frozen: FrozenEncoder
    task: Task[Any]
    """Under the config that the run's folder settled."""
    result: PretrainResult
    run: Run
    folder: StagedFolder


@contextmanager
def pretraining(
    config: Config, store: GraphStore, parent: str | None = None, stage: str = "pretrain"
) -> Iterator[OpenRun]:
    """Pre-train as far as is still needed. The folder and the MLflow run, under `parent`, stay open.

    `stage` follows the dataset in the name of a new run.
    """
    local_device(config)
    if not uses_ray(config):
        load_backend(config.sampler.backend)
    with staged_folder(config.out or default_out(config, store)) as folder:
        record = RunRecord(folder, load_config(config, out=folder.address), store)
        task = task_of(record.config, store)
        graph = task.training_graph
        config, path = keep_graph(folder, record.config), folder.path / ENCODER
        name, tags = f"{store.name} {stage}", {"stage": "pretrain", **graph_tags(store)}
        with start_run(config.tracking, name, parent, record.run_id, tags) as run:
            record.run_id = run.id or record.run_id
            record.save()
            log_config(run, config)
            if record.summary and is_encoder(path):
                say(f"{without_secrets(folder.address)} is already trained.")
                summary = replace(record.summary, resumed_from_step=record.summary.steps)
                _log_last_step(run, summary)
            else:
                summary = record.summary = _train(config, graph, folder, run)
                record.save()
            frozen = load_encoder(path)
            task.check_unseen(
                frozen
            )  # the same graph under other ids finds this folder, but splits otherwise
            record_encoders(folder, frozen, config, run)
            register(frozen, path, run, config)
            address = without_secrets(child(folder.address, ENCODER))
            yield OpenRun(frozen, task, PretrainResult(address, run.id, summary), run, folder)


def _log_last_step(run: Run, summary: PretrainSummary) -> None:
    if summary.loss is not None and run.last_step("loss") < summary.steps:  # MLflow was off or away
        run.log_metrics({"loss": summary.loss, "seeds_per_second": summary.seeds_per_second}, summary.steps)


def _train(config: Config, graph: GraphStore, folder: StagedFolder, run: Run) -> PretrainSummary:
    observer = _CheckpointUploader(run, config.pretrain.steps, folder)
    result = train_somewhere(graph, config, folder.path, observer)
    # Where and how widely it was trained is no property of the encoder, and addresses can hold passwords.
    own = config.model_dump(include={*FROZEN_SETTINGS, "data", "task", "prompt"})
    frozen = freeze(result.encoder, load_config(own, {"data.name": without_secrets(config.data.name)}), graph)
    add_encoder(folder, frozen)
    return PretrainSummary(result.steps, result.loss, result.seeds_per_second, result.resumed_from_step)


class _CheckpointUploader(Curves):
    def __init__(self, run: Run, steps: int, folder: StagedFolder) -> None:
        super().__init__(run, steps)
        self._folder = folder

    def on_checkpoint(self, path: Path, step: int) -> None:
        super().on_checkpoint(path, step)
        self._folder.publish(CHECKPOINT)
