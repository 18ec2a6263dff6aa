"""Pre-training as a run: from a graph to a frozen encoder, in a folder and in MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.text import Text

from pgcl_dist.config import Config, load_config
from pgcl_dist.console import counted, say
from pgcl_dist.encoder.checkpoint import CHECKPOINT, StepRecord
from pgcl_dist.encoder.folder import is_encoder
from pgcl_dist.encoder.frozen import FROZEN_SETTINGS, FrozenEncoder, freeze, load_encoder
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.devices import local_device, train_somewhere, uses_ray
from pgcl_dist.runs.folder import PretrainSummary, RunRecord, add_encoder, find_out, keep_graph, write_origins
from pgcl_dist.runs.records import Curves, graph_tags, log_config, log_encoders, log_graph, register
from pgcl_dist.runs.saved_encoder import ENCODER
from pgcl_dist.sampling.backends import load_backend
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.tracking import Run, start_run


@dataclass(frozen=True)
class PretrainResult:
    """What `pretrain` returns. It can be passed wherever an encoder's path is expected."""

    encoder: str
    """The encoder's folder or S3 address."""
    run_id: str | None
    """The id of the MLflow run, or None if it was not logged."""
    pretrain: PretrainSummary
    """How training went: its `steps`, last `loss`, `seeds_per_second` and `resumed_from_step`."""

    def __fspath__(self) -> str:
        return self.encoder

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `--json` prints it."""
        return {"encoder": self.encoder, "run_id": self.run_id, "pretrain": asdict(self.pretrain)}

    def __rich__(self) -> Group:
        summary = self.pretrain
        trained = "none, the encoder is untrained"
        if summary.loss is not None:
            trained = f"{counted(summary.steps, 'step')}, loss {summary.loss:.4f}"
            trained += f", {summary.seeds_per_second:,.0f} samples/s"
        if summary.resumed_from_step:
            trained += f", resumed from step {summary.resumed_from_step:,}"
        return Group(Text(f"Pre-training: {trained}"), *addresses(self.encoder, self.run_id))


def addresses(encoder: str, run_id: str | None) -> list[Text]:
    """Lines that are never cut or wrapped, since they get copied."""
    lines = [f"Encoder: {encoder}", *([f"MLflow run: {run_id} (see it with `pgcl ui`)"] if run_id else [])]
    return [Text(line, overflow="ignore", no_wrap=True) for line in lines]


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
    asked: Config, store: GraphStore, parent: str | None = None, stage: str = "pretrain"
) -> Iterator[OpenRun]:
    """Pre-train as far as is still needed. The folder and the MLflow run, under `parent`, stay open.

    `asked` holds the user's settings and names `store`. `stage` follows the dataset in the name of a new run.
    """
    local_device(asked)
    if not uses_ray(asked):
        load_backend(asked.sampler.backend)
    with staged_folder(find_out(asked, store)) as folder:
        record = RunRecord(folder, asked, store)
        task = task_of(record.config, store, record.row_order)
        task.training_graph  # noqa: B018 (a graph that cannot be split is refused before anything is written)
        config, path = keep_graph(folder, record.config, store), folder.path / ENCODER
        name, tags = f"{store.name} {stage}", {"stage": "pretrain", **graph_tags(store)}
        with start_run(config.tracking, name, parent, record.run_id, tags) as run:
            record.save()
            if not run.is_beginning:
                _note_run(record, run)
            log_config(run, config)
            log_graph(run, config, store)
            if record.summary and is_encoder(path):
                say(f"{without_secrets(folder.address)} is already trained.")
                summary = replace(record.summary, resumed_from_step=record.summary.steps)
                _log_last_step(run, summary)
            else:
                summary = record.summary = _train(config, task, folder, record, run)
                record.save()
            _note_run(record, run)
            frozen = load_encoder(path)
            # The same graph under other ids finds this folder, but splits otherwise.
            task.check_unseen(frozen)
            log_encoders(run, frozen, folder.path, write_origins(folder, config.data.name, run.id))
            register(frozen, path, run, config)
            address = without_secrets(child(folder.address, ENCODER))
            yield OpenRun(frozen, task, PretrainResult(address, run.id, summary), run, folder)


def _note_run(record: RunRecord, run: Run) -> None:
    """So that the same command goes on in the same MLflow run."""
    if run.id not in (None, record.run_id):
        record.run_id = run.id
        record.save()


def _log_last_step(run: Run, summary: PretrainSummary) -> None:
    if summary.loss is not None and run.last_step("loss") < summary.steps:  # MLflow was off or away
        run.log_metrics({"loss": summary.loss, "seeds_per_second": summary.seeds_per_second}, summary.steps)


def _train(
    config: Config, task: Task[Any], folder: StagedFolder, record: RunRecord, run: Run
) -> PretrainSummary:
    graph = task.training_graph
    observer = _CheckpointUploader(run, folder, record)
    result = train_somewhere(graph, config, folder.path, observer)
    # Where and how widely it was trained is no property of the encoder, and addresses can hold passwords.
    own = config.model_dump(include={*FROZEN_SETTINGS, "data", "task", "prompt"})
    frozen = freeze(
        result.encoder,
        load_config(own, {"data.name": without_secrets(config.data.name), "pretrain.steps": result.steps}),
        graph,
        task.row_order,
    )
    add_encoder(folder, replace(frozen, asked_steps=config.pretrain.steps))
    return PretrainSummary(result.steps, result.loss, result.seeds_per_second, result.resumed_from_step)


class _CheckpointUploader(Curves):
    def __init__(self, run: Run, folder: StagedFolder, record: RunRecord) -> None:
        super().__init__(run)
        self._folder, self._record = folder, record

    def on_steps(self, records: list[StepRecord]) -> None:
        super().on_steps(records)
        if not self._run.is_beginning:
            _note_run(self._record, self._run)

    def on_checkpoint(self, path: Path, step: int) -> None:
        super().on_checkpoint(path, step)
        _note_run(self._record, self._run)
        self._folder.publish(CHECKPOINT)
