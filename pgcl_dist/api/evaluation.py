"""`evaluate` scores a frozen encoder with a prompt; `run` pre-trains one first."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Group

from pgcl_dist.api.encoders import Address, OpenedEncoder, open_encoder
from pgcl_dist.api.sources import Source, named_graph, split_sources
from pgcl_dist.config import Config, load_config, with_defaults
from pgcl_dist.console import say
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.metrics import Evaluation
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.graph.labels import has_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.devices import local_device, pipeline_of
from pgcl_dist.runs.folder import METRICS
from pgcl_dist.runs.pretraining import PretrainResult, addresses, pretraining
from pgcl_dist.runs.records import encoder_tags, graph_tags, log_config, log_evaluation, log_graph, register
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.manifests import write_manifest
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.tracking import Run, start_run

FORMAT, VERSION = "evaluation", 1


@dataclass(frozen=True)
class EvaluateResult:
    encoder: str
    run_id: str | None
    metrics: dict[str, float]
    """In percent."""
    evaluation: Evaluation = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {"encoder": self.encoder, "run_id": self.run_id, "metrics": self.metrics}

    def __rich__(self) -> Group:
        return Group(self.evaluation, *addresses(self.encoder, self.run_id))


@dataclass(frozen=True)
class RunResult(PretrainResult):
    metrics: dict[str, float]
    """In percent."""
    evaluation: Evaluation = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "metrics": self.metrics}

    def __rich__(self) -> Group:
        return Group(self.evaluation, super().__rich__())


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
    with pretraining(*named_graph(*split_sources(sources, settings))) as trained:
        return trained.result


def run(*sources: Source, **settings: Any) -> RunResult:
    """Pre-train, then evaluate, as one MLflow run. With no arguments, on the embedded demo.

    Args:
        *sources, **settings: What `load_config` takes, and a PyG `Data`, a dataset or a `GraphStore`, by
            position or as `data=`.

    Example:
        >>> run("data.name=Cora", task={"shots": 5}).metrics["accuracy"]
    """
    asked, store = named_graph(*split_sources(sources, settings))
    config = with_defaults(asked, store.num_instances, store.is_graph_set)
    task_of(config, store).test_split()  # first, so that missing labels cost no pre-training
    with pretraining(asked, store, stage="pretrain and evaluate") as trained:
        evaluation = score(trained.frozen, trained.task, trained.run)
        _write(evaluation, trained.frozen, trained.task.config, trained.folder, METRICS)
    done = trained.result
    return RunResult(done.encoder, done.run_id, done.pretrain, evaluation.metrics, evaluation)


def evaluate(encoder: Address, *sources: Source, **settings: Any) -> EvaluateResult:
    """Score a frozen encoder: on its own graph and task, unless the arguments name others.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address.
        *sources, **settings: As for `run`. The encoder keeps its `seed`, `sampler`, `model` and `pretrain`.

    Example:
        >>> evaluate("models:/cora@best", "task.shots=5").metrics["accuracy"]
    """
    opened = open_encoder(encoder, *sources, **settings)
    frozen, config, store = opened.frozen, opened.config, opened.store
    local_device(config)
    task = opened.task
    task.test_split()  # these refuse before a run is begun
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
            log_graph(run, load_config(opened.config, {"data.name": name}), GraphStore(name))
    register(opened.frozen, opened.folder, run, opened.config)


def score(frozen: FrozenEncoder, task: Task[Any], tracked: Run) -> Evaluation:
    task.check_unseen(frozen)
    pipeline = pipeline_of(frozen, task, task.training_graph)
    evaluation = pipeline.evaluate(task.test_split())
    if tracked.id:
        from pgcl_dist.evaluation.plots import confusion_plot, embedding_plot

        log_evaluation(tracked, evaluation, task.config.pretrain.steps)
        labels = task.labels if has_labels(task.given) else None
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
