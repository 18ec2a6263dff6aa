"""What a frozen encoder makes of a graph."""

from dataclasses import dataclass

import numpy as np

NAMES = ("semantic", "contextual")


@dataclass(frozen=True)
class Embeddings:
    """Both views of every instance (eq. 10 and 14): float32 `[instances, channels]`, often memory-mapped."""

    semantic: np.ndarray
    contextual: np.ndarray
    key: str | None = None
    """Stands for the encoder and the graph in the key of any cache derived from these."""
