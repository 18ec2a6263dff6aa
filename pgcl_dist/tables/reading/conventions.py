"""The row of totals that a spreadsheet or a report puts below a table."""

import re
from collections.abc import Callable, Sequence

from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import Table, shown


def drop_totals_row(table: Table, id_columns: Sequence[int], is_node: Callable[[list[str]], bool]) -> None:
    """It is the last, with a word such as `Total` and otherwise only numbers.

    `is_node` is asked of the row's ids, as a node may well be called `sum`.
    """
    for part, columns in table.columns_by_part(id_columns):
        row = part.last_row() if len(part.sample) > 1 else []
        words = [column for column, cell in enumerate(row) if re.search(r"[^\W\d_eE]", cell)]
        if len(words) != 1 or names.plain(word := row[words[0]]) not in names.TOTALS:
            continue
        ids = [row[column] for column in columns]
        if words[0] not in columns and all(ids) and words[0] != 0:
            continue
        uses = " + ".join(f"count(*) FILTER ({part.text(c)} = $1)" for c in {*columns, words[0]})
        with part.reading():
            is_once = part.database.value(f"SELECT {uses} FROM {part.scan}", word) == 1
        if is_once and not is_node(ids):
            part.leave_out(words[0], word)
            part.notes += (f"{part.name}: the last row, {shown(word)}, holds totals, and was left out.",)
