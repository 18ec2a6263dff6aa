"""SGC in SciPy: features smoothed over the graph, then logistic regression.

python -m benchmarks.peer_sgc STORE LABELS.csv OUT.csv
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.peer_head import classify

MAX_HOPS = 10


def smoothed_features(store: Path) -> Iterator[np.ndarray]:
    indptr, indices, x = (np.load(store / f"{name}.npy", "r") for name in ("indptr", "indices", "x"))
    adjacency = sparse.csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(x), len(x)))
    adjacency += sparse.eye_array(len(x), dtype=np.float32)
    scale = adjacency.sum(1) ** -0.5
    adjacency.data *= np.repeat(scale, np.diff(adjacency.indptr)) * scale[adjacency.indices]
    for _ in range(MAX_HOPS):
        x = adjacency @ x
        yield x


if __name__ == "__main__":
    store, labels, out = map(Path, sys.argv[1:])
    classify(smoothed_features(store), labels, out)
