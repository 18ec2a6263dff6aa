"""The table of `--classes`, which names the classes and may describe each in words."""

from collections.abc import Mapping

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.classes import MAX_CLASSES
from pgcl_dist.tables.id_tables import ChosenColumns, LoadedRows, open_tables, say_columns
from pgcl_dist.tables.ids import is_row_counter
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.sources import Source, is_path
from pgcl_dist.tables.reading.table import Table, shown

WHAT, TITLES = "the class table", ["label", "description"]
_CLASS_TITLES = ({"label"}, names.LABEL, {"id"}, {"name", "category", "topic"})


def read_class_texts(source: Source, encoding: str = "utf-8") -> dict[str, str]:
    """From each label to its description, or to itself if it has none. A plain list of labels will do."""
    if isinstance(source, Mapping) or (hasattr(source, "iloc") and source.ndim == 1):
        # Everywhere else a dict or a Series goes from id to label, which would make its values the classes.
        source = list(source.items())
    with open_tables([source], WHAT, None, encoding, TITLES, 1) as (table,):
        if not is_path(source) or _class_column(table) is not None:
            return _class_texts(source, table)
    with open_tables([source], WHAT, None, encoding, [], 1, header=False) as (table,):
        say(f"{table.name} has no column `label`, so its first row is taken for a class.")
        return _class_texts(source, table)


def _class_texts(source: Source, table: Table) -> dict[str, str]:
    table.check_has_rows()
    label = _class_column(table) or 0
    text = _text_column(table, label)
    described = [] if text is None else [f"descriptions from {table.listing([text])}"]
    say_columns(source, table, f"classes from {table.listing([label])}", *described)
    loaded = LoadedRows([ChosenColumns(table, [label, text])], TITLES, ids=[])
    if len(loaded.ordinals) > MAX_CLASSES:
        raise PGCLError(f"{table.name} has more than {MAX_CLASSES:,} classes, the limit.")
    texts: dict[str, str] = {}
    for row, (name, description) in enumerate(
        zip(*(loaded.texts(c).to_pylist() for c in (0, 1)), strict=True)
    ):
        if name is None:
            raise PGCLError(f"{loaded.where(row)}: the label is empty.")
        if name.startswith("```"):  # as a chat program fences a table
            continue
        if texts.setdefault(name, description or name) != (description or name):
            raise PGCLError(f"{loaded.where(row)}: {shown(name)} is described twice. Keep one row.")
    return texts


def _class_column(table: Table) -> int | None:
    found = (table.find_by_names(usual, "label", "Call one of them `label`.") for usual in _CLASS_TITLES)
    return next((column for column in found if column is not None), None)


def _text_column(table: Table, label: int) -> int | None:
    if (column := table.find_by_names({"description"}, "description", "Keep one.")) is not None:
        return column
    taken = label, *table.added_columns
    others = [c for c in table.used_columns if c not in taken and not is_row_counter(table, c)]
    if len(others) > 1:
        raise PGCLError(
            f"{table.where(0)}: any of {table.listing(others)} could be the text. Call it `description`."
        )
    return next(iter(others), None)
