"""`predict`: a class, several labels or a number for each instance, from a few labels or a saved prompt."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.answers.bundle import save_bundle
from pgcl_dist.answers.estimates import Verdict
from pgcl_dist.answers.overwriting import prompt_to_write, report_to_write
from pgcl_dist.api.additions import Additions
from pgcl_dist.api.answering import AnswersResult, record_round
from pgcl_dist.api.applying import (
    Output,
    checked_target,
    chosen_rows,
    given_labels,
    label_tables,
    open_pipeline,
    table_path,
)
from pgcl_dist.api.devices import keeping_workers
from pgcl_dist.api.encoders import Address
from pgcl_dist.api.records import encoder_tags, graph_tags
from pgcl_dist.config import Config, TrackingConfig, load_config
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.vectors import TEXT
from pgcl_dist.heads.fitted import FittedPrompt, load_prompt
from pgcl_dist.new_nodes import NearbyPipeline
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.class_texts import read_class_texts
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import shown


@dataclass(frozen=True)
class PredictResult(AnswersResult):
    prompt: Path | None
    model: str | None
    """The MLflow address of the logged model."""
    new: dict[str, int] | None = None
    """Counts of the new nodes and edges, if there were any."""

    def to_dict(self) -> dict[str, Any]:
        places = {"prompt": self.prompt and str(self.prompt), "model": self.model}
        return super().to_dict() | places | ({"new": self.new} if self.new else {})

    def _places(self) -> dict[str, object]:
        return {"Prompt": self.prompt, **super()._places(), "MLflow model": self.model}


@keeping_workers()
def predict(
    encoder: Address,
    *sources: Any,
    labels: Source = None,
    prompt: Address | None = None,
    out: Address | None = None,
    ids: Source = None,
    new_nodes: Source = None,
    new_edges: Source = None,
    new_features: Source = None,
    min_confidence: float = 0.0,
    probabilities: bool = False,
    save_prompt: Address | None = None,
    report: Address | None = None,
    log_model: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    type: str | None = None,
    target: str | None = None,
    explain: bool = False,
    classes: Source = None,
    **settings: Any,
) -> PredictResult:
    """Tune a prompt on `labels`, or load a saved `prompt`, and answer for every instance or those in `ids`.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        type: On a graph with types, that of the nodes, unless only one has labels or a table.
        labels: A file, a DataFrame, a Series or dict from id to label, or a list of those. The store's own
            labels are never read.
        target: `class` (the default), `multi-label` or `number`. A saved prompt knows its own.
        classes: A table of `label` and, if wanted, `description`; a dict of those; or a list of labels. With
            a text model in the store, these texts are the start, and `labels` may be left out.
        out: A table to write. Without one, the result holds it.
        new_nodes, new_edges, new_features: What has come since the import, as for `import_tables`; any may
            be left out. The rows are then for the new nodes, or for `ids`, and the store stays as it is.
        min_confidence: Below this a class is left blank, and one of several labels is left out.
        probabilities: Add a column for each class or label.
        explain: Add the nearest labelled rows, and the views that decided.
        save_prompt, report: A folder for the tuned prompt, and an HTML page about the predictions.
        log_model: `NAME` or `NAME@ALIAS`, under which encoder and prompt are registered in MLflow.
        id_column, label_column, encoding, drop_unknown: How the tables are read. The columns are those
            of `labels`.

    Example:
        >>> predict("model", labels={"P1000": "garden", "P1001": "office"}).to_pandas()
    """
    tables = label_tables(labels)
    if (bool(tables) or classes is not None) == (prompt is not None):
        raise PGCLError(
            "Give either --labels, a table of ids and labels, or --prompt, a saved prompt. --classes, a "
            "table of classes in words, goes with --labels or stands in for them."
        )
    if not 0 <= min_confidence <= 1:
        raise PGCLError(f"--min-confidence is a probability, from 0 to 1, not {min_confidence}.")
    saved = None if prompt is None else load_prompt(Path(prompt).expanduser())
    if saved and target not in (None, saved.target.name):
        raise PGCLError(f"This prompt was tuned with --target {saved.target.name}, not {target}.")
    target = checked_target(saved.target.name if saved else target)
    if target == "number" and (probabilities or min_confidence):
        raise PGCLError("A number has an interval, and neither --probabilities nor --min-confidence.")
    if classes is not None and target != "class":
        raise PGCLError(f"--classes gives one class an id, and does not go with --target {target}.")
    opened, pipeline = open_pipeline(
        encoder, sources, settings, type_name=type or (saved.settings.type if saved else None)
    )
    path = table_path(
        pipeline,
        out,
        *tables,
        classes,
        ids,
        new_nodes,
        new_edges,
        new_features,
        writes_labels=target == "multi-label",
    )
    report_path = None if report is None else report_to_write(report)
    prompt_path = None if save_prompt is None else prompt_to_write(save_prompt, [path, report_path])
    tracking = None if log_model is None else model_tracking(opened.config, log_model)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    new = Additions.read(pipeline, new_nodes, new_edges, new_features, ids, **reading)
    rows = new.rows if new else chosen_rows(pipeline, ids, **reading)

    if saved is None:
        options = {"id_column": id_column, "label_column": label_column, **reading}
        given, fitted = _fit(pipeline, tables, classes, target, options)
        estimate = pipeline.estimate(fitted, given, classes is not None) if given else None
        if not given:
            say("Without labels there is no estimate, and a confidence only gives an order.")
        if opened.config.sweep.labels_read:
            say("A sweep chose these settings. If it read these labels, the estimate is optimistic.")
    else:
        given, fitted, estimate = None, saved, None
        if explain:
            say("A saved prompt holds no labels, so the nearest labelled rows are left blank.")
        opened.frozen.check_tuned_on(saved.encoder_key, Path(str(prompt)).expanduser())
    if new:
        nearby = NearbyPipeline(pipeline, new.grown, rows, given)
        predictions = nearby.predict(fitted, nearby.rows, nearby.labels, min_confidence, estimate)
    else:
        predictions = pipeline.predict(fitted, rows, given, min_confidence, estimate)

    output = Output.of(partial(predictions.tables, probabilities, explain), path)
    if prompt_path:
        fitted.save(prompt_path)
    params = {"target": target, "min_confidence": min_confidence or None}
    run_id = record_round(opened, pipeline, "predict", predictions, given, report_path, params)
    model = log_prompt(pipeline, fitted, tracking, opened.run_id, estimate) if tracking else None
    return PredictResult(
        output, predictions, report_path, run_id, prompt_path, model, new.counts if new else None
    )


def _fit(
    pipeline: Pipeline, tables: list[Source], classes: Source, target: str, options: dict[str, Any]
) -> tuple[LabelRows | None, FittedPrompt]:
    if classes is None:
        labels = given_labels(pipeline, tables, target, **options)
        return labels, pipeline.fit(labels)
    texts = read_class_texts(classes, options["encoding"])
    labels = given_labels(pipeline, tables, min_classes=0, **options) if tables else LabelRows.none()
    for name in labels.class_names:
        if name not in texts:
            say(
                f"Warning: the label {shown(name)} is not in --classes, so its name describes it."
                f"{did_you_mean(name, texts)}"
            )
    labels = labels.among(list(texts))
    if len(labels.class_names) < 2:
        raise PGCLError("--classes needs two classes or more. To look for one, use `pgcl rank --query`.")
    fitted = pipeline.fit(labels, [texts.get(name, name) for name in labels.class_names])
    return labels if len(labels.rows) else None, fitted


def model_tracking(config: Config, name: str) -> TrackingConfig:
    if not config.tracking.enabled:
        raise PGCLError("--log-model needs MLflow, and tracking.enabled is false.")
    try:
        return load_config(config, {"tracking.register_as": name}).tracking
    except PGCLError as error:
        raise PGCLError(str(error).replace("tracking.register_as", "--log-model")) from None


def log_prompt(
    pipeline: Pipeline,
    prompt: FittedPrompt,
    tracking: TrackingConfig,
    encoder_run: str | None,
    estimate: Verdict | None,
) -> str:
    from pgcl_dist.tracking.model_logging import log_model

    write_bundle = partial(save_bundle, frozen=pipeline.frozen, prompt=prompt, store=pipeline.graph)
    tags = {
        "stage": "predict",
        **graph_tags(pipeline.task.given),
        **encoder_tags(pipeline.frozen, encoder_run),
    }
    metrics = estimate.metrics() if estimate else {}
    example = pipeline.ids.take(np.array([pipeline.graph.is_of(pipeline.task.type).argmax()]))[0].as_py()
    for_new_nodes = ["sentence-transformers"] if TEXT in pipeline.graph.vectors else []
    return log_model(tracking, write_bundle, example, tags, metrics, prompt.target.name, for_new_nodes)
