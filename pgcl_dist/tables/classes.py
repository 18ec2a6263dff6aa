"""What makes a set of labels usable, wherever it was read from."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import looks_measured
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.table import Table, shown

MAX_CLASSES = 10_000
# What programs write for a missing value. `Na`, `none` and `-` are more often classes.
MISSING_SIGNS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL", "null", "?"})


def missing_signs(table: Table, counts: Mapping[str, int], kept: Collection[str]) -> list[str]:
    """Which of these labels mean that there is none. It says what it took each doubtful one for.

    Only text files need such signs: Parquet and DataFrames have a missing value of their own.
    """
    doubtful = sorted(label for label in counts if label.lower() in values.NO_NUMBER and label not in kept)
    missing = [label for label in doubtful if table.separator and label in MISSING_SIGNS]
    for label in doubtful:
        found = f"Warning: {table.name} has the label {shown(label)} in {counts[label]:,} row(s), taken for"
        if label in missing:
            say(f"{found} no label. If it is a class, pass --keep-label {shown(label)}.")
        else:
            say(f"{found} a class. If it means no label, leave those cells empty.")
    return missing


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
    spellings: dict[str, str] = {}
    for name in class_names:
        spelling = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".")
        if (other := spellings.setdefault(spelling, name)) != name:
            say(
                f"Warning: {table.name} has the labels {shown(other)} and {shown(name)}, kept as two classes."
            )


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
