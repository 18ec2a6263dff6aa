"""`evaluate` scores a frozen encoder with a prompt; `run` pre-trains one first."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Group

from pgcl_dist.config import Config, load_config, with_defaults
from pgcl_dist.console import say
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.metrics import Evaluation
from pgcl_dist.evaluation.tasks import FutureLinkTask, Task, task_of
from pgcl_dist.graph.labels import has_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.devices import keeping_workers, local_device, pipeline_of
from pgcl_dist.runs.folder import METRICS
from pgcl_dist.runs.pretraining import PretrainResult, addresses, pretraining
from pgcl_dist.runs.records import encoder_tags, graph_tags, log_config, log_evaluation, log_graph, register
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.manifests import write_manifest
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.tracking import Run, start_run
from pgcl_dist.workflows.opening import OpenedEncoder

FORMAT, VERSION = "evaluation", 1


@dataclass(frozen=True)
class EvaluateResult:
    """What `evaluate` returns."""

    encoder: str
    """The encoder's folder or address."""
    run_id: str | None
    """The id of the MLflow run, or None if it was not logged."""
    metrics: dict[str, float]
    """The scores by name, such as `accuracy`, in percent; and a few counts, such as `tuned_parameters`."""
    evaluation: Evaluation = field(repr=False)
    """The details, such as the scores `per_task` and the `view_weights`."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `--json` prints it."""
        return {"encoder": self.encoder, "run_id": self.run_id, "metrics": self.metrics}

    def __rich__(self) -> Group:
        return Group(self.evaluation, *addresses(self.encoder, self.run_id))


@dataclass(frozen=True)
class RunResult(PretrainResult):
    """What `run` returns: the result of `pretrain`, with the scores."""

    metrics: dict[str, float]
    """The scores by name, such as `accuracy`, in percent; and a few counts, such as `tuned_parameters`."""
    evaluation: Evaluation = field(repr=False)
    """The details, such as the scores `per_task` and the `view_weights`."""

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "metrics": self.metrics}

    def __rich__(self) -> Group:
        return Group(self.evaluation, super().__rich__())


def pretrain_and_score(asked: Config, store: GraphStore) -> RunResult:
    """Pre-train on `store` under the settings that the user `asked` for, and score, as one MLflow run."""
    config = with_defaults(asked, store.fixed_size, store.is_graph_set)
    task_of(config, store).test_split()  # first, so that missing labels cost no pre-training
    with keeping_workers(), pretraining(asked, store, stage="pretrain and evaluate") as trained:
        evaluation = score(trained.frozen, trained.task, trained.run)
        _write(evaluation, trained.frozen, trained.task.config, trained.folder, METRICS)
    done = trained.result
    return RunResult(done.encoder, done.run_id, done.pretrain, evaluation.metrics, evaluation)


def evaluate_encoder(opened: OpenedEncoder) -> EvaluateResult:
    """Score an encoder on its task, in an MLflow run under the one that trained it."""
    frozen, config, store = opened.frozen, opened.config, opened.store
    local_device(config)
    task = opened.task
    task.test_split()  # these refuse before a run is begun
    if isinstance(task, FutureLinkTask):
        frozen = opened.before(task.test_split().fitted_from).frozen
    task.check_unseen(frozen)
    tags = {"stage": "evaluate", "encoder.address": opened.address, **encoder_tags(frozen, opened.run_id)}
    name = f"{store.name} evaluate, {task.title}"
    with start_run(config.tracking, name, parent=opened.run_id, tags=tags | graph_tags(store)) as tracked:
        log_config(tracked, config)
        evaluation = score(frozen, task, tracked)
        if config.tracking.register_as:
            _register_with_graph(opened, tracked)
        if config.out:
            scored = digest(frozen.key, store.content_key, config.model_dump(include={"task", "prompt"}))
            with staged_folder(config.out) as folder:
                _write(evaluation, frozen, config, folder, f"evaluation-{scored[:8]}.json")
    return EvaluateResult(opened.address, tracked.id, evaluation.metrics, evaluation)


def _register_with_graph(opened: OpenedEncoder, run: Run) -> None:
    """The graph is the encoder's own, whichever it was scored on."""
    try:
        name = opened.saved.graph_address()
    except PGCLError as error:
        say(f"Warning: the registered encoder will need a data.name. {error}")
    else:
        if Path(name).is_absolute():
            own = {"data.name": name, "tracking.max_graph_mb": opened.config.tracking.max_graph_mb}
            log_graph(run, load_config(opened.frozen.config, own), GraphStore(name))
    register(opened.frozen, opened.folder, run, opened.config)


def score(frozen: FrozenEncoder, task: Task[Any], tracked: Run) -> Evaluation:
    task.check_unseen(frozen)
    pipeline = pipeline_of(frozen, task, task.training_graph)
    evaluation = pipeline.evaluate(task.test_split())
    if tracked.id:
        from pgcl_dist.evaluation.plots import confusion_plot, embedding_plot

        log_evaluation(tracked, evaluation, int(frozen.config.pretrain.steps))
        has_all_nodes = task.training_graph.num_nodes == task.given.num_nodes  # an earlier graph has fewer
        labels = task.labels if has_all_nodes and has_labels(task.given) else None
        tracked.log_figure(embedding_plot(pipeline.embeddings, labels), "embeddings.png")
        if evaluation.confusion is not None:
            tracked.log_figure(confusion_plot(evaluation.confusion, evaluation.class_names), "confusion.png")
    return evaluation


def _write(
    evaluation: Evaluation, frozen: FrozenEncoder, config: Config, folder: StagedFolder, name: str
) -> None:
    content = {"encoder_key": frozen.key, "task": config.task.model_dump(), **evaluation.to_dict()}
    write_manifest(folder.path / name, FORMAT, VERSION, content)
    folder.publish(name)
