"""The table that a person fills in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.tables.label_tables import DRAWN

# Leading zeros or a sign, more digits than a double holds, an exponent, a last zero decimal, or a date.
_REWRITTEN = r"^([0+]\d+|-?\d{16,}|\d+(\.\d+)?[eE][+-]?\d+|-?\d+\.\d*0|\d{1,4}[-/]\d{1,2}([-/]\d{1,4})?)$"


def sheet_columns(ids: InstanceIds) -> list[str]:
    return ["id", "label", *ids.detail_names]


def blank_sheet(ids: InstanceIds, rows: np.ndarray, mark: str | None = None) -> pa.Table:
    """A `mark` tells the estimate how these rows were chosen."""
    own, *details = ids.details(rows).columns
    sheet = pa.table([own, pa.nulls(len(rows), pa.string()), *details], names=sheet_columns(ids))
    return sheet.append_column(DRAWN, pa.array([mark] * len(rows))) if mark else sheet


def rewritten_id(sheet: pa.Table) -> str | None:
    """An id that a spreadsheet would save as another number, if there is one."""
    ids = sheet.column(0)
    return next(iter(ids.filter(pc.match_substring_regex(ids, _REWRITTEN)).to_pylist()), None)
