"""Reads the classes that a user describes in words."""

import unicodedata
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.classes import MAX_CLASSES
from pgcl_dist.tables.output import unescape
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.derived import StackedTable
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.sources import Source, is_path, open_table
from pgcl_dist.tables.reading.table import Table, shown

WHAT, HEADER = "the class table", ("label", "description")
CLASS_TITLES = ({"label"}, names.LABEL, {"id"}, {"name", "category", "topic"})


def read_class_texts(source: Source, encoding: str = "utf-8") -> dict[str, str]:
    """From each label to its description, or to itself if it has none. A plain list of labels will do."""
    if isinstance(source, Mapping) or (hasattr(source, "iloc") and source.ndim == 1):
        # Everywhere else a dict or a Series goes from id to label, which would make its values the classes.
        source = pd.DataFrame(list(source.items()), columns=list(HEADER), dtype=object)
    with open_database() as database:
        table = open_table(database, source, WHAT, Hints(None, encoding, HEADER, allow_short_rows=True))
        if is_path(source) and _label_column(table) is None:
            table = open_table(database, source, WHAT, Hints(False, encoding, allow_short_rows=True))
            say(f"{table.name} has no column `label`, so its first row is taken for a class.")
        table.check_has_rows()
        label = _label_column(table) or 0
        chosen = StackedTable([(table, [label, _text_column(table, label)])], list(HEADER))
        with chosen.reading():
            rows = database.run(f"FROM {chosen.numbered_rows} ORDER BY ordinal LIMIT {MAX_CLASSES + 1}")
    if len(rows) > MAX_CLASSES:
        raise PGCLError(f"{table.name} has more than {MAX_CLASSES:,} classes, the limit.")
    texts: dict[str, str] = {}
    for ordinal, name, description in rows:
        if name and name.startswith("```"):  # as a chat program fences a table
            continue
        if name is None:
            raise PGCLError(f"{table.where(ordinal)}: the label is empty.")
        name = unicodedata.normalize(
            "NFC", unescape(pa.array([name]))[0].as_py() if table.separator else name
        )
        if texts.setdefault(name, description or name) != (description or name):
            raise PGCLError(f"{table.where(ordinal)}: {shown(name)} is described twice. Keep one row.")
    return texts


def _label_column(table: Table) -> int | None:
    found = (table.usual(usual, "label", "Call one of them `label`.") for usual in CLASS_TITLES)
    return next((column for column in found if column is not None), None)


def _text_column(table: Table, label: int) -> int | None:
    others = [column for column in table.used_columns if column != label]
    if (column := table.usual({"description"}, "description", "Keep one.")) is not None or not others:
        return column
    if len(others) > 1:
        raise PGCLError(
            f"{table.where(0)}: any of {table.listing(others)} could be the text. Call it `description`."
        )
    return others[0]
