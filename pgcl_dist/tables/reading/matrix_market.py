"""Matrix Market files."""

from pathlib import Path

import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.damage import naming_damage

BANNER = "%MatrixMarket"
MAX_SIDE = 2**31 - 1


def read_matrix_market(path: Path) -> sp.coo_array:
    """Both halves of a symmetric matrix, of which the file has one."""
    from scipy.io import mminfo, mmread

    with naming_damage(f"{path} is not a Matrix Market file that can be read"):
        rows, columns, entries, _, field, _ = mminfo(path)
        if field == "complex":
            raise PGCLError(f"{path} holds complex numbers. Save their real parts or their sizes.")
        if max(rows, columns) > MAX_SIDE:
            raise PGCLError(f"{path} is {rows:,} by {columns:,}; the limit is {MAX_SIDE:,} a side.")
        try:
            return sp.coo_array(mmread(path, spmatrix=False))
        except MemoryError as error:
            raise PGCLError(f"{path} states {entries:,} entries, which do not fit in memory.") from error
