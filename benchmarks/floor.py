"""The least time that a GCN step's arithmetic and bytes allow on this machine."""

import torch

from benchmarks.measure import now
from pgcl_dist.config import ModelConfig
from pgcl_dist.ops.fused import Csr
from pgcl_dist.sampling.sparse_batch import SparseBatch


def machine_rates(device: torch.device, dtype: torch.dtype) -> tuple[float, float]:
    """The best FLOP/s of a large matrix product, and the best bytes/s of a large copy."""
    size = 8192 if device.type == "cuda" else 1024
    square, product = torch.rand(2, size, size, device=device, dtype=dtype)
    source, target = torch.ones(2, 1 << 26, device=device)
    flops = bandwidth = 0.0
    for _ in range(10):
        start = now(device)
        torch.mm(square, square, out=product)
        middle = now(device)
        target.copy_(source)
        flops = max(flops, 2 * size**3 / (middle - start))
        bandwidth = max(bandwidth, 2 * source.nbytes / (now(device) - middle))
    return flops, bandwidth


def step_work(batch: SparseBatch, model: ModelConfig, itemsize: int) -> tuple[float, float]:
    """FLOPs and bytes of a step with sum readouts, given that work on a node is shared between subgraphs.

    Bytes count the features once, and each hidden row once written and once read in either direction.
    """
    seeds, nodes, slots, width = batch.num_subgraphs, len(batch.n_id), len(batch.batch), model.hidden_channels
    values = len(batch.x.indices) if isinstance(batch.x, Csr) else batch.x.numel()
    rows = 2 * (nodes + slots)  # of the four passes
    first_layer = 2 * values * width  # the product, and the weights' gradient
    later_layers = 3 * rows * width**2 * (model.num_layers - 1)
    propagation = 2 * model.num_layers * 2 * len(batch.adjacency.indices) * width
    head_and_loss = 3 * (4 * seeds * (model.num_layers + 1) * width**2 + 2 * seeds**2 * width)
    flops = 2 * (first_layer + later_layers + propagation + head_and_loss)
    return flops, itemsize * (values + 4 * rows * width * model.num_layers)
