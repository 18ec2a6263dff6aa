"""Logs a round of labelling (one `predict` or `rank`) as an MLflow run, and its prompt as a model."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from pgcl_dist.answers.bundle import save_bundle
from pgcl_dist.answers.explanation import label_texts
from pgcl_dist.answers.overwriting import Destination
from pgcl_dist.answers.predictions import Answers
from pgcl_dist.config import Config, TrackingConfig, load_config
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.feature_files import TEXT
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.learner.quality import Estimate
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.records import encoder_tags, graph_tags, log_config
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.output import write_table
from pgcl_dist.tables.timed_rows import with_times
from pgcl_dist.timed import TimedPipeline
from pgcl_dist.tracking import Run, start_run
from pgcl_dist.tracking.address import is_away, named_uri, sqlite_file, tracking_uri
from pgcl_dist.tracking.run import DESCRIPTION
from pgcl_dist.workflows.opening import OpenedEncoder

LABELS, REPORT, SUMMARY = "labels.csv", "report.html", "summary.txt"
LOGGED_CLASSES = 20
LONGEST_NAME, LONGEST_DESCRIPTION = 200, 5000  # within MLflow's limits


def record_round(
    opened: OpenedEncoder,
    pipeline: Pipeline,
    stage: str,
    answers: Answers,
    labels: LabelRows | None,
    page: Destination | None,
    params: Mapping[str, object],
) -> str | None:
    """Write the report to `page`, if given, and log the round. `labels` are in `pipeline`'s numbering."""
    if page:
        from pgcl_dist.answers.report import write_report

        page.write(lambda draft: write_report(draft, answers))
    metrics = answers.estimate.metrics() if answers.estimate else {}
    for each in getattr(answers.estimate, "classes", [])[:LOGGED_CLASSES]:
        scores = {f"recall.{each.name}": each.recall, f"precision.{each.name}": each.precision}
        metrics |= {name: value for name, value in scores.items() if value is not None}
    metrics = {name: float(f"{value:.4g}") for name, value in metrics.items()}  # MLflow shows every digit
    used = labels and pa.table({"id": pipeline.ids.take(labels.rows), "label": label_texts(labels)})
    used = labels and with_times(used, pipeline.ids, labels.rows)
    report = page.path if page else None
    return log_round(opened, pipeline, stage, params, metrics, used, "\n".join(answers.notes()), report)


def log_round(
    opened: OpenedEncoder,
    pipeline: Pipeline,
    stage: str,
    params: Mapping[str, object],
    metrics: Mapping[str, float],
    labels: pa.Table | None,
    summary: str,
    report: Path | None,
) -> str | None:
    """Log a round, and return its run's id. Call it last: a failure is only a warning, and gives None.

    An encoder that was trained untracked, or is applied away from its `mlflow.db`, logs a round only if a
    `tracking.*` setting is given.

    Args:
        stage: The command, as `predict` or `rank`.
        params: Its own options; those that are None are left out. The settings are added.
        metrics: Names may hold users' text: what MLflow refuses in one is replaced. `num_labels` is added.
        labels: Those used, with the ids in the first column and no lists. None for a saved prompt.
        summary: Plain text, which the run's page shows as it is.
        report: An HTML file.
    """
    if not _is_wanted(opened):
        return None
    store = pipeline.task.given
    count = None if labels is None else len(labels.group_by(labels.column_names[:-1]).aggregate([]))
    source = "saved prompt" if count is None else counted(count, "label")
    tags = {
        "stage": stage,
        "encoder.address": opened.address,
        **encoder_tags(opened.frozen, opened.run_id),
        **graph_tags(store),
        DESCRIPTION: _verbatim(summary[:LONGEST_DESCRIPTION]),
    }
    try:
        if is_away(uri := tracking_uri(opened.config.tracking)):
            say(f"Warning: MLflow at {without_secrets(uri)} does not answer, so this run is not logged.")
            return None
        name = f"{store.name} {stage}, {source}"
        with start_run(opened.config.tracking, name, opened.run_id, tags=tags) as run:
            log_config(run, opened.config)
            run.log_params({_safe_name(key): value for key, value in params.items() if value is not None})
            run.log_metrics({_safe_name(key): value for key, value in metrics.items()})
            run.log_text(summary, SUMMARY)
            if labels is not None:
                run.log_metrics({"num_labels": count or 0})
                _log_labels(run, labels)
            if report:
                run.log_text(report.read_text(encoding="utf-8"), REPORT)
    except Exception as error:  # the answers are ready, and nothing about tracking is worth losing them
        say(f"Warning: this run is not logged to MLflow. {error}")
        return None
    return run.id


def model_tracking(config: Config, name: str) -> TrackingConfig:
    """The tracking settings that register a model as `NAME` or `NAME@ALIAS`. Call it before the long work."""
    if not config.tracking.enabled:
        raise PGCLError("--log-model needs MLflow, and tracking.enabled is false.")
    try:
        return load_config(config, {"tracking.register_as": name}).tracking
    except PGCLError:
        raise PGCLError(
            f"--log-model takes NAME or NAME@ALIAS in letters, digits, - and _, not {name!r}. "
            "MLflow reserves the aliases `latest` and `v<n>`."
        ) from None


def log_prompt(
    pipeline: Pipeline,
    prompt: FittedPrompt,
    tracking: TrackingConfig,
    encoder_run: str | None,
    estimate: Estimate | None,
) -> str:
    """Log the encoder, the prompt and the graph as one MLflow model, and return its address."""
    from pgcl_dist.tracking.model_logging import log_model

    past = pipeline.past.graph if isinstance(pipeline, TimedPipeline) and pipeline.past else None
    write_bundle = partial(
        save_bundle, frozen=pipeline.frozen, prompt=prompt, store=pipeline.graph, past=past
    )
    tags = {
        "stage": "rank" if prompt.is_ranking else "predict",
        **graph_tags(pipeline.task.given),
        **encoder_tags(pipeline.frozen, encoder_run),
    }
    metrics = estimate.metrics() if estimate else {}
    example = (
        InstanceIds(pipeline.graph)
        .take(np.array([pipeline.graph.is_of(pipeline.task.type).argmax()]))[0]
        .as_py()
    )
    for_new_nodes = ["sentence-transformers"] if TEXT in pipeline.graph.vectors else []
    return log_model(tracking, write_bundle, example, tags, metrics, prompt, for_new_nodes)


def _is_wanted(opened: OpenedEncoder) -> bool:
    tracking = opened.config.tracking
    if tracking.model_fields_set:
        return tracking.enabled
    if not opened.run_id:
        return False
    database = sqlite_file(tracking_uri(tracking))
    if database and not named_uri(tracking) and not database.is_file():
        say("There is no mlflow.db in this folder, so this run is not logged. To log it, set tracking.uri.")
        return False
    return True


def _log_labels(run: Run, labels: pa.Table) -> None:
    with TemporaryDirectory() as scratch:
        write_table(Path(scratch, LABELS), labels)
        run.log_text(Path(scratch, LABELS).read_bytes().decode(), LABELS)


def _safe_name(name: str) -> str:
    """A name that had to change ends in a hash, so that the classes `C+` and `C#` stay apart."""
    safe = re.sub(r"[^\w.\- ]|^\.", "_", name)[:LONGEST_NAME]
    return name if safe == name else f"{safe}-{digest(name)[:4]}"


def _verbatim(text: str) -> str:
    """A run's description is Markdown, in which a class's name could be a link or fetch an image."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
