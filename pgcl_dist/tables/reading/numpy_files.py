"""Matrices in `.npy`, `.npz` and Matrix Market files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.tables.reading.matrix_market import read_matrix_market


def read_matrix(path: Path) -> np.ndarray | sp.sparray:
    if path.suffix.lower() == ".npy":
        return open_array(path)
    if path.suffix.lower() != ".npz":
        return sp.csr_array(read_matrix_market(path))
    try:
        return sp.load_npz(path)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PGCLError(f"{path} is not a sparse matrix that SciPy saved: {error}") from error
