"""SGC in SciPy: features smoothed over the graph, then logistic regression.

python -m benchmarks.peer_sgc STORE LABELS.csv OUT.csv
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.peer_head import classify

MAX_HOPS = 16


def smoothed(x: np.ndarray, store: Path) -> Iterator[np.ndarray]:
    """SGC's rows after each hop, divided by the root of their degree so that they can be centred."""
    indptr, indices = (np.load(store / f"{name}.npy") for name in ("indptr", "indices"))
    adjacency = sparse.csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(x), len(x)))
    adjacency += sparse.eye_array(len(x), dtype=np.float32)
    degrees = adjacency.sum(1)
    adjacency.data /= np.repeat(degrees, np.diff(adjacency.indptr))
    x = x / np.sqrt(degrees)[:, None]
    for _ in range(MAX_HOPS):
        x = adjacency @ x
        yield x


if __name__ == "__main__":
    store, labels, out = map(Path, sys.argv[1:])
    classify(smoothed(np.load(store / "x.npy", "r"), store), labels, out)
