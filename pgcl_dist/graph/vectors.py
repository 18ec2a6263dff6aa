"""Rows that describe each instance beside the features. Views read them, and the encoder does not."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import ArrayAppender, open_array

PATTERN = "vectors_*.npy"
TEXT, FINGERPRINT, DESCRIPTORS = "text", "fingerprint", "descriptors"


@dataclass(frozen=True)
class Vectors:
    origin: str
    """What made them, such as a text model's revision. Only rows of one origin can be compared."""
    rows: np.ndarray


def vectors_file(folder: Path, name: str) -> Path:
    return folder / PATTERN.replace("*", name)


def open_vectors(folder: Path, name: str, origin: str, num_instances: int) -> Vectors:
    rows = open_array(path := vectors_file(folder, name))
    if rows.ndim != 2 or len(rows) != num_instances:
        raise PGCLError(f"{path} is damaged: it does not hold {num_instances:,} rows.")
    return Vectors(origin, rows)


def write_vectors(folder: Path, name: str, chunks: Iterable[np.ndarray]) -> None:
    """They keep the type of the first chunk."""
    first = next(chunks := iter(chunks))
    with ArrayAppender(vectors_file(folder, name), first.dtype, first.shape[1:]) as file:
        for chunk in chain([first], chunks):
            file.append(chunk)
