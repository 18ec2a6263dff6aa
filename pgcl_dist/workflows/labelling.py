"""From a user's labels to a fitted prompt, to the labels of a ranking, and to the next rows to label.

`reading` is always what `given_labels` takes: the columns, `keep_label`, `encoding` and the like.
"""

import os
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.answers.ranking import with_class_first
from pgcl_dist.answers.suggestion import blank_sheet, random_rows, suggest_likely_positives, uses_uncertainty
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.class_table import read_class_texts
from pgcl_dist.tables.label_tables import AS_LIKELY, AT_RANDOM, IN_DOUBT, LabelRows
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text
from pgcl_dist.workflows.opening import checked_target, given_labels, label_tables

POSITIVE = "positive"  # the class of the ids in a plain list, unless the user names it


def fit_prompt(
    pipeline: Pipeline, tables: list[Source], classes: Source, target: str, /, **reading: Any
) -> tuple[LabelRows | None, FittedPrompt, Any]:
    """Tune a prompt on label tables, on `classes` that are described in words, or on both.

    Returns:
        The labels, or None if there are none; the prompt; and its estimate, or None with too few labels.
    """
    if classes is None:
        labels, described = given_labels(pipeline, tables, target, **reading), []
    else:
        texts = read_class_texts(classes, reading["encoding"])
        labels = _labels_among(pipeline, tables, texts, reading)
        described = [texts.get(name, name) for name in labels.class_names]
    prompt = pipeline.fit(labels, described)
    if not len(labels.rows):
        say(
            "Without labels there is no estimate of the accuracy. A confidence then only orders the rows, "
            "and is not a probability."
        )
        return None, prompt, None
    estimate = pipeline.estimate(prompt, labels, described)
    if estimate and pipeline.task.config.sweep.labels_read:
        say("A sweep chose these settings. If it used these same labels, the estimate is optimistic.")
    return labels, prompt, estimate


def _labels_among(
    pipeline: Pipeline, tables: list[Source], texts: dict[str, str], reading: dict[str, Any]
) -> LabelRows:
    labels = given_labels(pipeline, tables, min_classes=0, **reading) if tables else LabelRows.none()
    labels = labels.among(list(texts))
    for name in labels.class_names:
        if name not in texts:
            say(
                f"Warning: the label {shown(name)} is not in --classes, so its name is used as its "
                "description."
                f"{did_you_mean(name, texts)}"
            )
    if len(labels.class_names) < 2:
        raise PGCLError("--classes needs two classes or more. To look for one, use `pgcl rank --query`.")
    return labels


def tables_or_ids(labels: Source) -> list[Source]:
    """As `label_tables`, but a list of strings is one table of ids, unless they look like files."""

    def is_file(text: str) -> bool:
        return text.lower().endswith((".csv", ".tsv", ".txt", ".parquet", ".xlsx")) or os.path.isfile(text)  # noqa: PTH113

    if isinstance(labels, set | frozenset):
        labels = sorted(labels, key=str)
    are_ids = isinstance(labels, list | tuple) and all(
        isinstance(each, str) and not is_file(each) for each in labels
    )
    return [labels] if are_ids and labels else label_tables(labels)


def ranking_labels(
    pipeline: Pipeline,
    tables: list[Source],
    class_name: object,
    target: str | None,
    is_described: bool = False,
    /,
    **reading: Any,
) -> LabelRows:
    """The labels, with the class to rank by first. A class that `is_described` in words needs no rows."""
    name = as_label(class_name)
    if (target := checked_target(target)) == "number":
        raise PGCLError("A ranking is for a class. To sort by a number, use `pgcl predict --target number`.")
    if not tables:
        return LabelRows.none().among([name or POSITIVE])
    listed = {"listed_class": name or POSITIVE} if target == "class" else {}
    labels = given_labels(pipeline, tables, target, min_classes=int(target == "class"), **listed, **reading)
    name = name and labels.class_named(name)
    if is_described and name is None and labels.class_names != [POSITIVE]:
        raise PGCLError("Say with --class which label means that a row fits the query.")
    if is_described and name and name not in labels.class_names and target == "class":
        say(f"No row has the label {shown(name)} yet, so all labelled rows count as negatives.")
        labels = labels.among([name])
    if name is None and len(labels.class_names) > 1:
        raise PGCLError(
            f"Say with --class which class to look for: {', '.join(map(shown, labels.class_names[:8]))}."
        )
    return with_class_first(labels, labels.class_names[0] if name is None else name)


def as_label(class_name: object) -> str | None:
    """A class's name as the readers of labels spell it."""
    return None if class_name is None else unicodedata.normalize("NFC", as_text(class_name).strip())


def labels_so_far(
    pipeline: Pipeline, tables: list[Source], class_name: object, target: str | None, /, **reading: Any
) -> LabelRows | None:
    """The labels that a suggestion adds to, which may be of any number of classes. None without tables."""
    if class_name is not None:
        return ranking_labels(pipeline, tables, class_name, target, **reading)
    if not tables:
        return None
    listed = {"listed_class": POSITIVE} if (target := checked_target(target)) == "class" else {}
    return given_labels(pipeline, tables, target, min_classes=0, **listed, **reading)


def suggested_sheet(
    pipeline: Pipeline,
    budget: int,
    candidates: np.ndarray,
    labels: LabelRows | None,
    for_ranking: bool = False,
    at_random: bool = False,
) -> pa.Table:
    """A table to fill in, of up to `budget` unlabelled `candidates`, which records how they were chosen.

    Args:
        for_ranking: Choose among the likeliest to have the first class of `labels`.
        at_random: Draw them uniformly, for an unbiased estimate.
    """
    seed, noun = pipeline.task.config.seed, pipeline.task.noun
    if at_random:
        rows, mark = random_rows(budget, candidates, labels, seed), AT_RANDOM
    elif for_ranking and labels:
        rows, mark = suggest_likely_positives(pipeline.bank, budget, candidates, labels, seed), AS_LIKELY
    else:
        rows, mark = pipeline.suggest(budget, candidates, labels), IN_DOUBT * uses_uncertainty(labels)
    if not len(rows):
        raise PGCLError(f"All {len(candidates):,} {noun} have labels, so there is nothing to suggest.")
    if len(rows) < budget:
        say(f"The table has only {counted(len(rows), 'row')}, as all other {noun} have labels.")
    return blank_sheet(pipeline.ids, rows, mark)
