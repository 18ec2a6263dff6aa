"""What each fast path is worth: the time of a step without it, over the time with it.

`python -m benchmarks.step --ablate` runs this. Steps are timed by CPU time on one thread, with sampling, and
the variants take turns on the same batches.
"""

import sys
import time
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.config import Config, with_defaults
from pgcl_dist.encoder import loss, sampled
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.encoder.training import untrained_encoder
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops import dense, devices, fused
from pgcl_dist.ops.fused import Csr, multiply
from pgcl_dist.sampling import sparse_batch
from pgcl_dist.sampling.batch import Topology

STEPS = 2  # in a variant's turn


def _never(*_: object) -> bool:
    return False


def _plain_projection(weight: Tensor, x: Csr, kept: Tensor, masked_rows: int) -> tuple[Tensor, Tensor]:
    end = x.indptr[masked_rows]
    first_rows = Csr(x.indptr[: masked_rows + 1], x.indices[:end], x.weights[:end])
    return multiply(x, weight), multiply(first_rows, weight * kept[:, None])


_IN_TORCH = patch.object(dense, "uses_cpu_kernels", _never)
_NO_STREAMING = sampled, "uses_streaming", _never
# For each column, the attributes to replace. The first replaces none, and so shows the noise.
WITHOUT: dict[str, list[tuple[Any, str, Any]]] = {
    "nothing": [],
    "fused GCN": [(sparse_batch._Connected, "convolve", Topology.convolve), _NO_STREAMING],
    "fused activation": [(sparse_batch._DistinctNodes, "convolve", Topology.convolve)],
    "sparse linear": [(fused.SparseLinear, "apply", _plain_projection)],
    "sparse product": [(sparse_batch, "multiply", lambda matrix, h, _=None: multiply(matrix, h))],
    "matmul": [(dense, "fits_matmul_kernel", _never)],
    "softmax": [(loss, name, _IN_TORCH(getattr(dense, name))) for name in ("softmax", "cross_entropy_")],
    "buffers": [(devices, "_MIN_VALUES", sys.maxsize)],
    "streaming": [_NO_STREAMING],
    "all": [
        *((module, "uses_cpu_kernels", _never) for module in (dense, fused, sparse_batch)),
        _NO_STREAMING,
    ],
}


def ablate(store: GraphStore, config: Config, rounds: int = 15) -> tuple[float, list[float]]:
    """The seconds of a step, and the median ratio for each entry of `WITHOUT`."""
    config = with_defaults(config, store.fixed_size, store.is_graph_set)
    encoder, order = untrained_encoder(store, config), np.random.default_rng(0)
    seconds: dict[str, list[float]] = {name: [] for name in ("usual", *WITHOUT)}
    for turn in range(1 + rounds):
        for name in order.permutation(list(seconds)):  # each inherits the caches of the one before
            with ExitStack() as stack:
                for replacement in WITHOUT.get(name, []):
                    stack.enter_context(patch.object(*replacement))
                stepper = Stepper(encoder, store, config, torch.device("cpu"))
                start = time.process_time()
                for item in stepper.inputs(range(turn * STEPS, (turn + 1) * STEPS)):
                    stepper(item)
                seconds[name].append((time.process_time() - start) / STEPS)
    usual, *others = np.array(list(seconds.values()))[:, 1:]  # the first turn compiles the kernels
    return float(np.median(usual)), np.median(others / usual, axis=1).tolist()
