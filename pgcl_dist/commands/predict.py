"""`predict`: a class, several labels or a number for each instance, from a few labels or a saved prompt."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.commands.results import AnswersResult, Output
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command

Classes = Annotated[
    Any,
    Option(
        "A table that describes each class in words, with the columns `label` and `description`. The graph "
        "must have been imported with --text-model.",
        "FILE",
        Path,
        python="It may also be a DataFrame, a dict from label to description, or a list of labels.",
    ),
]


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
    as_of: shared.AsOf = None,
    new_nodes: shared.NewNodes = None,
    new_edges: shared.NewEdges = None,
    new_features: shared.NewFeatures = None,
    min_confidence: Annotated[
        float, Option("Leave out a label whose probability is below P, from 0 to 1.", "P")
    ] = 0.0,
    probabilities: Annotated[bool, Option("Add a column with the probability of each class.")] = False,
    explain: shared.Explain = False,
    save_prompt: shared.SavePrompt = None,
    report: shared.Report = None,
    log_model: shared.LogModel = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    keep_label: shared.KeepLabel = (),
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> AnswersResult:
    """Predict a class, several labels or a number, from a few labels.

    It tunes a prompt (a small model on top of the frozen encoder) on your labels, or loads a saved one. Then
    it answers for every node or graph, and estimates how good the answers are. A row that you labelled keeps
    your label. Labels that were imported with the graph are never read.

    Returns:
        An `AnswersResult`. Its `to_pandas()` has the column `id`, and then `label` and `confidence` for
        classes, `labels` for several labels, or `value`, `low` and `high` for a number.

    Example:
        >>> predict("model", labels={"P1000": "garden", "P1001": "office"}).to_pandas()
    """
    from pgcl_dist.learner.prompt import load_prompt
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.workflows.answering import Destinations, Round
    from pgcl_dist.workflows.labelling import fit_prompt
    from pgcl_dist.workflows.opening import checked_target, label_tables

    tables = label_tables(labels)
    if (bool(tables) or classes is not None) == (prompt is not None):
        raise PGCLError(
            "Give either --labels, a table of ids and labels, or --prompt, a saved prompt, but not both. "
            "--classes, a table that describes each class in words, may go with --labels or replace it."
        )
    if not 0 <= min_confidence <= 1:
        raise PGCLError(f"--min-confidence is a probability, from 0 to 1, not {min_confidence}.")
    saved = None if prompt is None else load_prompt(Path(prompt).expanduser())
    if saved and saved.is_ranking:
        raise PGCLError(
            "This prompt was saved by `pgcl rank`, and only gives an order. Use `pgcl rank --prompt`."
        )
    if saved and target not in (None, saved.target.name):
        raise PGCLError(f"This prompt was tuned with --target {saved.target.name}, not {target}.")
    target = checked_target(saved.target.name if saved else target)
    if target == "number" and (probabilities or min_confidence):
        raise PGCLError(
            "--probabilities and --min-confidence do not go with --target number. A predicted number has "
            "an interval instead, in the columns `low` and `high`."
        )
    if classes is not None and target != "class":
        raise PGCLError(
            f"--classes predicts one class for each id, so it does not go with --target {target}."
        )
    reading: dict[str, Any] = {
        "id_column": id_column,
        "label_column": label_column,
        "keep_label": keep_label,
        "decimal": decimal,
        "encoding": encoding,
        "drop_unknown": drop_unknown,
    }

    with keeping_workers():
        job = Round(encoder, sources, settings, type, tables, reading, saved, prompt, ids, as_of)
        places = Destinations(out, report, save_prompt, log_model, overwrite)
        job.prepare(places, (new_nodes, new_edges, new_features), [classes])
        if saved is None:
            given, fitted, estimate = fit_prompt(job.pipeline, tables, classes, target, **reading)
        else:
            given, fitted, estimate = None, saved, None
        pipeline, rows, known = job.asked(given)
        predictions = pipeline.predict(fitted, rows, known, min_confidence, estimate)
        output = Output.of(partial(predictions.tables, probabilities, explain), job.table)
        params = {"target": target, "min_confidence": min_confidence or None}
        return AnswersResult(output, predictions, **job.record("predict", predictions, given, params))
