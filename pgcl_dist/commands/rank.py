"""`rank`: the nodes or graphs likeliest to have one class, best first."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.commands.results import AnswersResult, Output
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command, files

MAX_TOP = 2**31

Labels = Annotated[
    Any,
    files(
        "A table of ids and labels, or a plain list of the ids that have the class.",
        "It may also be a DataFrame, a Series, a dict, or a list of ids.",
    ),
]
ClassName = Annotated[
    object, Option("The class to look for. Needed if the labels have several.", "NAME", flag="--class")
]


@command()
def rank(
    encoder: shared.Encoder,
    *sources: shared.Sources,
    out: shared.Out = None,
    type: shared.NodeType = None,
    labels: Labels = None,
    class_name: ClassName = None,
    query: Annotated[
        str | None,
        Option(
            "Describe in words what to look for. The graph must have been imported with --text-model.", "TEXT"
        ),
    ] = None,
    prompt: shared.SavedPrompt = None,
    top: Annotated[int | None, Option("Write only the best K rows. Default: all.", "K")] = None,
    ids: shared.Ids = None,
    as_of: shared.AsOf = None,
    new_nodes: shared.NewNodes = None,
    new_edges: shared.NewEdges = None,
    new_features: shared.NewFeatures = None,
    explain: shared.Explain = False,
    save_prompt: shared.SavePrompt = None,
    report: shared.Report = None,
    log_model: shared.LogModel = None,
    target: Annotated[
        str | None, Option("Pass multi-label if an id may have several labels.", "multi-label")
    ] = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    keep_label: shared.KeepLabel = (),
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> AnswersResult:
    """Find the nodes or graphs likeliest to have one class.

    It ranks the unlabelled ones, and suits a rare class. A few ids that have the class (positives) are
    enough, and so is a query in words. Ids that are known not to have it (negatives) are optional.

    Returns:
        An `AnswersResult`. Its `to_pandas()` has the columns `id`, `score` and `rank`, best first, followed
        by the columns that identify a row, such as its name.

    Example:
        >>> rank("model", labels=["A17", "A230", "A551"], top=100).to_pandas()
    """
    from pgcl_dist.answers.ranking import saved_with_class_first
    from pgcl_dist.learner.prompt import load_prompt
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.workflows.answering import Destinations, Round
    from pgcl_dist.workflows.labelling import as_label, ranking_labels, tables_or_ids
    from pgcl_dist.workflows.opening import check_count

    if query is not None and not query.strip():
        raise PGCLError("--query is empty. Describe in words what to look for.")
    tables, name = tables_or_ids(labels), as_label(class_name)
    if (bool(tables) or query is not None) == (prompt is not None):
        raise PGCLError(
            "Give --labels (a list of ids that have the class, or a table of ids and labels), --query (the "
            "class in words) or both. Or give --prompt, a saved prompt, without either."
        )
    saved = None if prompt is None else saved_with_class_first(load_prompt(Path(prompt).expanduser()), name)
    if top is not None:
        check_count(top, "--top", MAX_TOP)
    reading: dict[str, Any] = {
        "id_column": id_column,
        "label_column": label_column,
        "keep_label": keep_label,
        "encoding": encoding,
        "drop_unknown": drop_unknown,
    }

    with keeping_workers():
        job = Round(encoder, sources, settings, type, tables, reading, saved, prompt, ids, as_of)
        places = Destinations(out, report, save_prompt, log_model, overwrite)
        job.prepare(places, (new_nodes, new_edges, new_features))
        if saved is None:
            found = ranking_labels(job.pipeline, tables, name, target, bool(query), **reading)
            job.check_some_unlabelled(found)
            fitted, estimate = job.pipeline.fit_ranking(found, top, query)
            given = found if len(found.rows) else None
        else:
            given, fitted, estimate = None, saved, None
        pipeline, rows, known = job.asked(given)
        ranking = pipeline.rank(fitted, rows, known, top, estimate)
        output = Output.of(partial(ranking.tables, with_reasons=explain), job.table)
        params = {"class": ranking.class_names[0], "query": query, "top": top}
        return AnswersResult(output, ranking, **job.record("rank", ranking, given, params))
