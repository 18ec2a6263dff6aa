"""`evaluate` scores a frozen encoder with a prompt; `run` pre-trains one first."""

from dataclasses import dataclass, field
from typing import Any

from rich.console import Group

from pgcl_dist.api.devices import embeddings_of, local_device
from pgcl_dist.api.encoders import Address, open_encoder
from pgcl_dist.api.pretraining import PretrainResult, addresses, pretraining, register
from pgcl_dist.api.run_folder import METRICS
from pgcl_dist.api.sources import Source, open_graph, split_sources
from pgcl_dist.config import Config
from pgcl_dist.graph.edge_split import EdgeSplit, split_edges
from pgcl_dist.graph.labels import has_labels, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.prompting.classification import evaluate_classification
from pgcl_dist.prompting.evaluation import Evaluation
from pgcl_dist.prompting.links import evaluate_links
from pgcl_dist.prompting.settings import resolve
from pgcl_dist.prompting.tasks import Tasks, final_tasks
from pgcl_dist.prompting.views import prepare
from pgcl_dist.storage.files import digest, write_manifest
from pgcl_dist.storage.remote import StagedFolder, staged_folder
from pgcl_dist.tracking import Run, start_run
from pgcl_dist.tracking.records import encoder_tags, log_config, log_evaluation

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


def run(*sources: Source, **settings: Any) -> RunResult:
    """Pre-train, then evaluate, as one MLflow run. With no arguments, on the embedded demo.

    Takes what `load_config` takes, and a PyG `Data`, a dataset or a `GraphStore` by position or as `data=`.
    """
    config, store = open_graph(*split_sources(sources, settings))
    exam = set_exam(config, store)  # first, so that missing labels cost no pre-training
    with pretraining(config, store) as trained:
        evaluation = score(trained.frozen, exam, store, config, trained.run)
        _write(evaluation, trained.frozen, config, trained.folder, METRICS)
    done = trained.result
    return RunResult(done.encoder, done.run_id, done.pretrain, evaluation.metrics, evaluation)


def evaluate(encoder: Address, *sources: Source, **settings: Any) -> EvaluateResult:
    """Score a frozen encoder: on its own graph and task, unless the arguments, as for `run`, name others."""
    opened = open_encoder(encoder, *sources, **settings)
    frozen, config, store = opened.frozen, opened.config, opened.store
    local_device(config)
    exam = set_exam(config, store)
    if isinstance(exam, EdgeSplit):
        frozen.check_unseen(exam)
    task = "links" if config.task.kind == "link" else f"{config.task.shots}-shot"
    tags = {"stage": "evaluate", "encoder.address": opened.address, **encoder_tags(frozen, opened.run_id)}
    with start_run(config.tracking, f"{store.name} {task}", parent=opened.run_id, tags=tags) as tracked:
        log_config(tracked, config, store)
        evaluation = score(frozen, exam, store, config, tracked)
        register(frozen, opened.folder, tracked, config)
        if config.out:
            scored = digest(frozen.key, store.fingerprint, config.model_dump(include={"task", "prompt"}))
            with staged_folder(config.out) as folder:
                _write(evaluation, frozen, config, folder, f"evaluation-{scored[:8]}.json")
    return EvaluateResult(opened.address, tracked.id, evaluation.metrics, evaluation)


def set_exam(config: Config, store: GraphStore) -> Tasks | EdgeSplit:
    """The tasks or held-out edges to score on. Raises if they or the prompt do not suit the graph."""
    resolve(config.prompt, config.task.kind, store.num_instances, config.pretrain.contextual_weight)
    if config.task.kind == "link":
        return split_edges(store, config.task.split_seed)
    return final_tasks(load_labels(store), config.task)


def score(
    frozen: FrozenEncoder, exam: Tasks | EdgeSplit, store: GraphStore, config: Config, tracked: Run
) -> Evaluation:
    graph = exam.train if isinstance(exam, EdgeSplit) else store
    embeddings = embeddings_of(frozen, graph, config)
    views = prepare(graph, embeddings, config)
    if isinstance(exam, EdgeSplit):
        evaluation = evaluate_links(views, exam, config.prompt)
    else:
        evaluation = evaluate_classification(views, exam, config.prompt)
    if tracked.id:
        from pgcl_dist.tracking.plots import confusion_plot, embedding_plot

        log_evaluation(tracked, evaluation, config.pretrain.steps)
        labels = load_labels(store) if has_labels(store) else None
        tracked.log_figure(embedding_plot(embeddings, labels), "embeddings.png")
        if evaluation.confusion is not None:
            tracked.log_figure(confusion_plot(evaluation.confusion, evaluation.class_names), "confusion.png")
    return evaluation


def _write(
    evaluation: Evaluation, frozen: FrozenEncoder, config: Config, folder: StagedFolder, name: str
) -> None:
    content = {"encoder_key": frozen.key, "task": config.task.model_dump(), **evaluation.to_dict()}
    write_manifest(folder.path / name, FORMAT, VERSION, content)
    folder.publish(name)
