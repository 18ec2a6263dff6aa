"""What makes a set of labels usable, wherever it was read from."""

import unicodedata
from collections.abc import Sequence

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.table import Table, shown

MAX_CLASSES = 10_000
NO_LABEL = "\\N"  # beside an empty cell. `NA` and `None` may well be classes.


def check_classes(
    table: Table, class_names: Sequence[str], first_ordinal: int, least: int, remedy: str = ""
) -> None:
    if len(class_names) > MAX_CLASSES:
        raise PGCLError(f"{table.name} has more than {MAX_CLASSES:,} different labels, the limit.{remedy}")
    if least and not class_names:
        raise PGCLError(f"{table.name} has no labels: its label column is empty.")
    if len(class_names) < least:
        raise PGCLError(
            f"{table.where(first_ordinal)}: every label is {shown(class_names[0])}, a single class. "
            f"Label at least two classes.{remedy}"
        )
    spellings: dict[str, str] = {}
    for name in class_names:
        other = spellings.setdefault(
            unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip("."), name
        )
        if other != name:
            say(
                f"Warning: {table.name} has the labels {shown(other)} and {shown(name)}, kept as two classes."
            )


def two_labels(instance: str, first: tuple[Table, int, str], second: tuple[Table, int, str]) -> PGCLError:
    """`first` and `second` are (table, ordinal, label)."""
    (table, ordinal, label), (later_table, later_ordinal, later_label) = first, second
    earlier = f"row {table.row_number(ordinal)}" if table is later_table else table.where(ordinal)
    return PGCLError(
        f"{later_table.where(later_ordinal)}: {shown(instance)} has two labels, {shown(later_label)} here "
        f"and {shown(label)} in {earlier}. Keep one."
    )
