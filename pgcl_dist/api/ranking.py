"""`rank`: the nodes or graphs likeliest to have one class, best first."""

import os
import unicodedata
from functools import partial
from pathlib import Path
from typing import Any

from pgcl_dist.answers.overwriting import report_to_write
from pgcl_dist.answers.ranking import rank_rows, saved_with_class_first, with_class_first
from pgcl_dist.api.answering import AnswersResult, record_round
from pgcl_dist.api.applying import (
    Output,
    check_count,
    checked_target,
    chosen_rows,
    given_labels,
    label_tables,
    open_pipeline,
    table_path,
)
from pgcl_dist.api.devices import keeping_workers
from pgcl_dist.api.encoders import Address
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.heads.fitted import load_prompt
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text

LISTED, MAX_TOP = "positive", 2**31


@keeping_workers()
def rank(
    encoder: Address,
    *sources: Any,
    labels: Source = None,
    class_name: object = None,
    query: str | None = None,
    prompt: Address | None = None,
    top: int | None = None,
    out: Address | None = None,
    ids: Source = None,
    explain: bool = False,
    report: Address | None = None,
    target: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    type: str | None = None,
    **settings: Any,
) -> AnswersResult:
    """List the unlabelled instances, or those among `ids`, by how likely they are to have one class.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        labels: As for `predict`, or a plain list of ids that have the class. Positives alone are enough.
        class_name: The class to look for. It may be left out if the labels have only one.
        query: The class in words, if the store has a text model. `labels` may then be left out.
        prompt: One that `predict` saved, in place of labels; as for another graph or library.
        top: Keep this many.
        out: A table to write. Without one, the result holds it.
        target: `multi-label`, if an id may have several labels.
        explain, report, type, id_column, label_column, encoding, drop_unknown: As for `predict`.

    Example:
        >>> rank("model", labels=["A17", "A230", "A551"], top=100).to_pandas()
    """
    if query is not None and not query.strip():
        raise PGCLError("--query is empty. Describe in words what to look for.")
    tables, name = hunt_tables(labels), _as_name(class_name)
    if (bool(tables) or query is not None) == (prompt is not None):
        raise PGCLError(
            "Give --labels, a list of ids that have the class or a table of ids and labels; or --query; "
            "or else --prompt, a saved prompt."
        )
    saved = None if prompt is None else saved_with_class_first(load_prompt(Path(prompt).expanduser()), name)
    if top is not None:
        check_count(top, "--top", MAX_TOP)
    opened, pipeline = open_pipeline(
        encoder, sources, settings, type_name=type or (saved.settings.type if saved else None)
    )
    path = table_path(pipeline, out, *tables, ids)
    report_path = None if report is None else report_to_write(report)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    candidates = chosen_rows(pipeline, ids, **reading)
    if saved:
        opened.frozen.check_tuned_on(saved.encoder_key, Path(str(prompt)).expanduser())
        ranking = rank_rows(saved.scorer(pipeline.bank_of(saved)), pipeline.ids, candidates, None, top)
    else:
        reading |= {"id_column": id_column, "label_column": label_column}
        given = hunt_labels(pipeline, tables, name, target, bool(query), **reading)
        ranking = pipeline.rank(given, candidates, top, query)

    output = Output.of(partial(ranking.tables, with_reasons=explain), path)
    params = {"class": ranking.class_names[0], "query": query, "top": top}
    run_id = record_round(opened, pipeline, "rank", ranking, ranking.labels, report_path, params)
    return AnswersResult(output, ranking, report_path, run_id)


def hunt_tables(labels: Source) -> list[Source]:
    """Strings are ids, unless they name files or end as tables do."""

    def is_file(text: str) -> bool:
        return text.lower().endswith((".csv", ".tsv", ".txt", ".parquet", ".xlsx")) or os.path.isfile(text)  # noqa: PTH113

    if isinstance(labels, set | frozenset):
        labels = sorted(labels, key=str)
    are_ids = isinstance(labels, list | tuple) and all(
        isinstance(each, str) and not is_file(each) for each in labels
    )
    return [labels] if are_ids and labels else label_tables(labels)


def hunt_labels(
    pipeline: Pipeline,
    tables: list[Source],
    class_name: object,
    target: str | None,
    is_described: bool = False,
    /,
    **reading: Any,
) -> LabelRows:
    """With the class that is looked for first. One that `is_described` in words needs no rows."""
    name = _as_name(class_name)
    if (target := checked_target(target)) == "number":
        raise PGCLError("A ranking is for a class. To sort by a number, use `pgcl predict --target number`.")
    if not tables:
        return LabelRows.none().among([name or LISTED])
    listed = {"listed_class": name or LISTED} if target == "class" else {}
    labels = given_labels(pipeline, tables, target, min_classes=int(target == "class"), **listed, **reading)
    if is_described and name is None and labels.class_names != [LISTED]:
        raise PGCLError("Say with --class which label means that a row fits the query.")
    if is_described and name and name not in labels.class_names and target == "class":
        say(f"No row has the label {shown(name)} yet, so all labelled rows count against the query.")
        labels = labels.among([name])
    if name is None and len(labels.class_names) > 1:
        raise PGCLError(
            f"Say with --class which to look for: {', '.join(map(shown, labels.class_names[:8]))}."
        )
    return with_class_first(labels, labels.class_names[0] if name is None else name)


def _as_name(class_name: object) -> str | None:
    """As the readers of labels spell it."""
    return None if class_name is None else unicodedata.normalize("NFC", as_text(class_name).strip())
