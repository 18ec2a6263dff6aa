"""`predict`: a class, several labels or a number for each instance, from a few labels or a saved prompt."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.commands.results import AnswersResult, Output
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command

Classes = Annotated[
    Any,
    Option(
        "A table of `label` and `description`; needs a text model.",
        "FILE",
        Path,
        python="It may also be a DataFrame, a dict from label to description, or a list of labels.",
    ),
]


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


@command()
def predict(
    encoder: shared.Encoder,
    *sources: shared.Sources,
    out: shared.Out = None,
    type: shared.NodeType = None,
    labels: shared.Labels = None,
    classes: Classes = None,
    target: shared.Target = None,
    prompt: shared.SavedPrompt = None,
    ids: shared.Ids = None,
    new_nodes: shared.NewNodes = None,
    new_edges: shared.NewEdges = None,
    new_features: shared.NewFeatures = None,
    min_confidence: Annotated[float, Option("Give no label below this.", "P")] = 0.0,
    probabilities: Annotated[bool, Option("Add a column for each class.")] = False,
    explain: shared.Explain = False,
    save_prompt: Annotated[shared.FilePath | None, Option("Keep the tuned prompt here.", "DIR", Path)] = None,
    report: shared.Report = None,
    log_model: Annotated[
        str | None, Option("Register encoder and prompt as an MLflow model.", "NAME[@ALIAS]")
    ] = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    keep_label: shared.KeepLabel = (),
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> PredictResult:
    """Write a class, several labels or a number for every node or graph, from a few labels.

    It tunes a prompt on your labels, or loads a saved one. The store's own labels are never read.

    Example:
        >>> predict("model", labels={"P1000": "garden", "P1001": "office"}).to_pandas()
    """
    from pgcl_dist.learner.prompt import load_prompt
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.workflows.additions import Additions, predictions_for
    from pgcl_dist.workflows.labelling import fit_prompt
    from pgcl_dist.workflows.opening import (
        checked_target,
        chosen_rows,
        label_tables,
        open_pipeline,
        outputs_of,
    )
    from pgcl_dist.workflows.rounds import log_prompt, model_tracking, record_round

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
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    label_options: dict[str, Any] = {
        "id_column": id_column,
        "label_column": label_column,
        "keep_label": keep_label,
        "decimal": decimal,
        **reading,
    }
    new_tables = new_nodes, new_edges, new_features

    with keeping_workers():
        type_name = type or (saved.settings.type if saved else None)
        opened, pipeline = open_pipeline(
            encoder, sources, settings, type_name=type_name, labels=tables, **label_options
        )
        outputs = outputs_of(opened, overwrite, [*tables, classes, ids], new_tables, prompt)
        table, page = outputs.table(out), outputs.report(report)
        folder = outputs.prompt(save_prompt, [table, page])
        tracking = None if log_model is None else model_tracking(opened.config, log_model)
        new = Additions.read(pipeline, *new_tables, ids, **reading)
        rows = new.rows if new else chosen_rows(pipeline, ids, **reading)

        if saved is None:
            given, fitted, estimate = fit_prompt(pipeline, tables, classes, target, **label_options)
        else:
            given, fitted, estimate = None, saved, None
            if explain:
                say("A saved prompt holds no labels, so the nearest labelled rows are left blank.")
            opened.frozen.check_tuned_on(saved.encoder_key, Path(str(prompt)).expanduser())
        predictions = predictions_for(pipeline, new, fitted, rows, given, min_confidence, estimate)

        output = Output.of(partial(predictions.tables, probabilities, explain), table)
        if folder:
            folder.write(fitted.save)
        params = {"target": target, "min_confidence": min_confidence or None}
        run_id = record_round(opened, pipeline, "predict", predictions, given, page, params)
        model = log_prompt(pipeline, fitted, tracking, opened.run_id, estimate) if tracking else None
    report_path, prompt_path = (each.path if each else None for each in (page, folder))
    return PredictResult(
        output, predictions, report_path, run_id, prompt_path, model, new.counts if new else None
    )
