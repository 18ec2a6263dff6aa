"""Files that hold a matrix: Matrix Market, `.npy`, SciPy's `.npz`, and JSON maps from ids to feature ids."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.tables.reading.table import naming_damage, shown
from pgcl_dist.tables.reading.text_files import open_text

BANNER = "%MatrixMarket"
MAX_CHARACTERS = 500_000_000  # JSON is read whole
MAX_SIDE = 2**31 - 1


def read_matrix_market(path: Path) -> sp.coo_array:
    """Both halves of a symmetric matrix, of which the file has one."""
    from scipy.io import mminfo, mmread

    with naming_damage(f"{path} is not a Matrix Market file that can be read"):
        rows, columns, entries, _, field, _ = mminfo(path)
        if field == "complex":
            raise PGCLError(f"{path} holds complex numbers. Save their real parts or their absolute values.")
        if max(rows, columns) > MAX_SIDE:
            raise PGCLError(f"{path} is {rows:,} by {columns:,}; the limit is {MAX_SIDE:,} a side.")
        try:
            return sp.coo_array(mmread(path, spmatrix=False))
        except MemoryError as error:
            raise PGCLError(f"{path} states {entries:,} entries, which do not fit in memory.") from error


def read_matrix(path: Path) -> np.ndarray | sp.sparray:
    if path.suffix.lower() == ".npy":
        return open_array(path)
    if path.suffix.lower() != ".npz":
        return sp.csr_array(read_matrix_market(path))
    with naming_damage(f"{path} is not a sparse matrix that SciPy saved", zipfile.BadZipFile):
        return sp.load_npz(path)


class Entries(list[tuple[Any, Any]]):
    """A JSON object as its pairs, so that a repeated key is seen."""


def read_json_map(path: Path, encoding: str) -> Entries:
    with open_text(path, encoding) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise PGCLError(f"{path} is over {MAX_CHARACTERS:,} characters, the limit.")
    try:
        content = json.loads(text, object_pairs_hook=Entries) if text.strip() else Entries()
    except json.JSONDecodeError as error:
        near = shown(text[max(0, error.pos - 20) : error.pos + 20])
        raise PGCLError(f"{path}, row {error.lineno}: not JSON near {near}: {error.msg}.") from error
    if not isinstance(content, Entries):
        raise PGCLError(f'{path} must map each node id to a list of feature ids, as in {{"a": [3, 17]}}.')
    return content
