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
        "A table of ids and labels, or a plain list of positives.",
        "It may also be a DataFrame, a Series, a dict, or a list of ids.",
    ),
]
ClassName = Annotated[
    object, Option("The class to look for, unless the labels have only one.", "NAME", flag="--class")
]


@command()
def rank(
    encoder: shared.Encoder,
    *sources: shared.Sources,
    out: shared.Out = None,
    type: shared.NodeType = None,
    labels: Labels = None,
    class_name: ClassName = None,
    query: Annotated[str | None, Option("The class in words; needs a text model.", "TEXT")] = None,
    prompt: shared.SavedPrompt = None,
    top: Annotated[int | None, Option("Keep the best K. Default: all.", "K")] = None,
    ids: shared.Ids = None,
    explain: shared.Explain = False,
    report: shared.Report = None,
    target: Annotated[str | None, Option("If an id may have several labels.", "multi-label")] = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    keep_label: shared.KeepLabel = (),
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> AnswersResult:
    """Write the unlabelled nodes or graphs likeliest to have one class, best first.

    Positives alone are enough, and so is a query in words.

    Example:
        >>> rank("model", labels=["A17", "A230", "A551"], top=100).to_pandas()
    """
    from pgcl_dist.answers.ranking import rank_rows, saved_with_class_first
    from pgcl_dist.learner.prompt import load_prompt
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.workflows.labelling import as_label, ranking_labels, tables_or_ids
    from pgcl_dist.workflows.opening import check_count, chosen_rows, open_pipeline, outputs_of
    from pgcl_dist.workflows.rounds import record_round

    if query is not None and not query.strip():
        raise PGCLError("--query is empty. Describe in words what to look for.")
    tables, name = tables_or_ids(labels), as_label(class_name)
    if (bool(tables) or query is not None) == (prompt is not None):
        raise PGCLError(
            "Give --labels, a list of ids that have the class or a table of ids and labels; or --query; "
            "or else --prompt, a saved prompt."
        )
    saved = None if prompt is None else saved_with_class_first(load_prompt(Path(prompt).expanduser()), name)
    if top is not None:
        check_count(top, "--top", MAX_TOP)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    label_options: dict[str, Any] = {
        "id_column": id_column,
        "label_column": label_column,
        "keep_label": keep_label,
        **reading,
    }

    with keeping_workers():
        type_name = type or (saved.settings.type if saved else None)
        opened, pipeline = open_pipeline(
            encoder, sources, settings, type_name=type_name, labels=tables, **label_options
        )
        outputs = outputs_of(opened, overwrite, [*tables, ids], prompt=prompt)
        table, page = outputs.table(out), outputs.report(report)
        candidates = chosen_rows(pipeline, ids, **reading)
        if saved:
            opened.frozen.check_tuned_on(saved.encoder_key, Path(str(prompt)).expanduser())
            ranking = rank_rows(saved.scorer(pipeline.bank_of(saved)), pipeline.ids, candidates, None, top)
        else:
            given = ranking_labels(pipeline, tables, name, target, bool(query), **label_options)
            ranking = pipeline.rank(given, candidates, top, query)

        output = Output.of(partial(ranking.tables, with_reasons=explain), table)
        params = {"class": ranking.class_names[0], "query": query, "top": top}
        run_id = record_round(opened, pipeline, "rank", ranking, ranking.labels, page, params)
    return AnswersResult(output, ranking, page.path if page else None, run_id)
