"""Which class each label means, however it was typed; and checks on those classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import looks_measured
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.table import Table, shown

MAX_CLASSES = 10_000
"""The most different labels that a table may have."""
MAX_WARNINGS = 5
# What programs write for a missing value. `Na`, `none` and `-` are more often classes.
MISSING_SIGNS = frozenset({"NA", "N/A", "n/a", "<NA>", "nan", "NaN", "NULL", "null", "?"})
TRUTH_VALUES = ("true", "false", "yes", "no")  # each program has its own letter case for them


def class_of_labels(
    table: Table, counts: Mapping[str, int], kept: Collection[str], stored: Sequence[str] = ()
) -> dict[str, str | None]:
    """The class of each label, or None if it means that there is none. `counts` has the rows of each.

    Labels that differ only in spelling, as `TRUE` and `true` do, are one class under the commonest spelling.
    One that is `kept` is a class of its own, whatever it looks like. The labels are judged together with
    the classes that are `stored` already, whose spelling they take.
    """
    settled = {*stored, *set(kept).intersection(counts)}
    classes: dict[str, str | None] = {label: label for label in settled}
    classes |= dict.fromkeys(_missing_signs(table, counts, settled))
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts.keys() - classes.keys(), key=lambda label: (-counts[label], label)):
        spellings.setdefault(spelling_key(label), []).append(label)
    for name in reversed(stored):
        spellings.get(spelling_key(name), []).insert(0, name)
    others = {*spellings, *map(spelling_key, settled)} - {"-1"}
    if "-1" in spellings and spellings["-1"][0] not in stored and _marks_no_label(table, others):
        for label in spellings.pop("-1"):
            _warn_of_sign(table, label, counts[label], is_missing=True)
            classes[label] = None
    merged = [own for own in spellings.values() if len(own) > 1]
    for own in merged:
        _check_case_is_idle(table, own, settled, is_alone=len(spellings) == 1 and not settled)
    for first, other, *_ in merged[:MAX_WARNINGS]:
        say(
            f"{table.name} has the labels {shown(first)} and {shown(other)}, taken for one class. "
            f"To keep them apart, pass --keep-label {shown(other)}."
        )
    return {label: own[0] for own in spellings.values() for label in own} | classes


def doubtful_classes(class_names: Sequence[str]) -> list[str]:
    """Those that `class_of_labels` might merge, refuse or take for no label, unless they are kept."""
    uses = Counter(map(spelling_key, class_names))
    return [
        name
        for name in class_names
        if uses[key := spelling_key(name)] > 1 or key == "-1" or name.lower() in values.NO_NUMBER
    ]


def spelling_key(label: str) -> str:
    """The same for `Gold`, `gold` and `gold.`, and for `3` and `3.0`."""
    return re.sub(r"^(-?\d+)\.0+$|([^\W\d_])\.$", r"\1\2", unicodedata.normalize("NFKC", label).lower())


def _check_case_is_idle(table: Table, merged: list[str], settled: set[str], is_alone: bool) -> None:
    """Letter case may be what tells classes apart, as in the genotypes `AA`, `Aa` and `aa`."""
    key = spelling_key(merged[0])
    alike = {*merged, *(name for name in settled if spelling_key(name) == key)}
    cases = {"".join(filter(str.isalpha, unicodedata.normalize("NFKC", label))) for label in alike}
    if key not in TRUTH_VALUES and len(cases) > (1 if is_alone else 2):
        options = " ".join(f"--keep-label {shown(label)}" for label in sorted(alike - settled))
        raise PGCLError(
            f"{table.name}: the labels {', '.join(map(shown, sorted(alike)))} are ambiguous, as they differ "
            f"only in letter case. If each is a class, pass {options}. If they are one, spell them alike."
        )


def _marks_no_label(table: Table, others: set[str]) -> bool:
    """Whether -1 means "unlabelled", as in scikit-learn, beside these other classes. It may end a scale."""
    if len(others) > 1 and others == set(map(str, range(len(others)))):
        raise PGCLError(
            f"{table.name} has the label '-1' beside the classes 0 to {len(others) - 1}, which is ambiguous. "
            "If '-1' is a class, pass --keep-label=-1. If it means no label, empty those cells."
        )
    return len(others) > 1 and not any(re.fullmatch(r"-\d.*|\d*[.,]\d+", label) for label in others)


def _missing_signs(table: Table, counts: Mapping[str, int], kept: Collection[str]) -> list[str]:
    """Which of these labels mean that there is none. It says what it took each doubtful one for.

    Only text files need such signs: Parquet and DataFrames have a missing value of their own.
    """
    doubtful = sorted(label for label in counts if label.lower() in values.NO_NUMBER and label not in kept)
    signs = {*values.ERROR_CELLS, *values.INFINITIES, *(MISSING_SIGNS if table.separator else ())}
    for label in doubtful:
        _warn_of_sign(table, label, counts[label], label in signs)
    return [label for label in doubtful if label in signs]


def _warn_of_sign(table: Table, label: str, count: int, is_missing: bool) -> None:
    found = f"Warning: {table.name} has the label {shown(label)} in {counted(count, 'row')}, taken for"
    if is_missing:
        say(f"{found} no label. If it is a class, pass --keep-label {shown(label)}.")
    else:
        say(f"{found} a class. If it means no label, leave those cells empty.")


def check_classes(
    table: Table, class_names: Sequence[str], first_ordinal: int, least: int, remedy: str = ""
) -> None:
    advice = _advice_on_measurements(class_names)
    if len(class_names) > MAX_CLASSES:
        raise PGCLError(
            f"{table.name} has more than {MAX_CLASSES:,} different labels, the limit.{advice}{remedy}"
        )
    if least and not class_names:
        raise PGCLError(f"{table.name} has no labels: its label column is empty.")
    if len(class_names) < least:
        raise PGCLError(
            f"{table.where(first_ordinal)}: every label is {shown(class_names[0])}, a single class. "
            f"Label at least two classes.{remedy}"
        )
    if advice:
        say(f"Warning: the labels of {table.name} became {len(class_names):,} classes.{advice}{remedy}")


def _advice_on_measurements(class_names: Sequence[str]) -> str:
    for mark in ".,":
        numbers, _ = values.as_numbers(pa.array(class_names, pa.string()), mark)
        (found,) = np.nonzero(np.isfinite(numbers))
        if len(found) > 0.9 * len(numbers) and looks_measured(numbers[found]):
            return (
                f" Values such as {shown(class_names[found[-1]])} look like measurements, not classes. "
                "To estimate them, use `pgcl predict --target number`. Or group them into a few ranges, "
                "or name another column with --label-column."
            )
    return ""


def two_labels(
    table: Table, instance: str, first: tuple[int, str], second: tuple[int, str], remedy: str = ""
) -> PGCLError:
    """`first` and `second` are (ordinal, label)."""
    return PGCLError(
        f"{table.where(second[0])}: {shown(instance)} has two labels, {shown(second[1])} here "
        f"and {shown(first[1])} in {table.where(first[0], seen_from=second[0])}. Keep one.{remedy}"
    )
