"""What makes a set of labels usable, wherever it was read from."""

from collections.abc import Sequence

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.tables.table import Table, shown

MAX_CLASSES = 10_000
NO_LABEL = ("\\N",)  # beside an empty cell. `NA` and `None` may well be classes.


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
        other = spellings.setdefault(name.casefold().removesuffix(".0").rstrip("."), name)
        if other != name:
            say(
                f"Warning: {table.name} has the labels {shown(other)} and {shown(name)}, kept as two classes."
            )


def two_labels(table: Table, instance: str, first: tuple[int, str], second: tuple[int, str]) -> PGCLError:
    """`first` and `second` are (ordinal, label)."""
    return PGCLError(
        f"{table.where(second[0])}: {shown(instance)} has two labels, {shown(second[1])} here and "
        f"{shown(first[1])} in row {table.row_number(first[0])}. Keep one."
    )
