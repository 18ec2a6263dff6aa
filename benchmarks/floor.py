"""The least time that a GCN step's arithmetic and bytes allow on this machine."""

import torch

from benchmarks.measure import now
from pgcl_dist.config import Config
from pgcl_dist.ops.dense import matmul
from pgcl_dist.ops.fused import Csr
from pgcl_dist.sampling.sparse_batch import SparseBatch


def machine_rates(device: torch.device, dtype: torch.dtype) -> tuple[float, float]:
    """The best FLOP/s of a matrix product, torch's or ours, and the best bytes/s of a large copy."""
    size = 8192 if device.type == "cuda" else 1024
    square, product = torch.rand(2, size, size, device=device, dtype=dtype)
    source, target = torch.ones(2, 1 << 26, device=device)
    tall, weight = square.view(-1, 128), square[:128, :128]
    flops = bandwidth = 0.0
    for _ in range(10):
        start = now(device)
        matmul(tall, weight)
        flops = max(flops, 2 * len(tall) * weight.numel() / (now(device) - start))
        start = now(device)
        torch.mm(square, square, out=product)
        middle = now(device)
        target.copy_(source)
        flops = max(flops, 2 * size**3 / (middle - start))
        bandwidth = max(bandwidth, 2 * source.nbytes / (now(device) - middle))
    return flops, bandwidth


def step_work(batch: SparseBatch, config: Config, itemsize: int) -> tuple[float, float]:
    """FLOPs and bytes of a step, given that work on a node is shared between subgraphs.

    Bytes count the features once, and each hidden row once written and once read in either direction.
    Sampling, activations and the softmax count as free.
    """
    model, seeds, width = config.model, batch.num_subgraphs, config.model.hidden_channels
    values = len(batch.x.indices) if isinstance(batch.x, Csr) else batch.x.numel()
    semantic_rows = seeds if model.semantic_readout == "seed" else len(batch.n_id)
    rows = 2 * (semantic_rows + len(batch.batch))  # of the four passes
    first_layer = 2 * values * width  # the product, and the weights' gradient
    later_layers = 3 * rows * width**2 * (model.num_layers - 1)
    propagation = 2 * model.num_layers * 2 * len(batch.adjacency.indices) * width
    head = 3 * 4 * seeds * (model.num_layers + 1) * width**2 * model.projection_head
    loss = 3 * 2 * seeds * min(seeds, config.pretrain.contrast_size or seeds) * width
    flops = 2 * (first_layer + later_layers + propagation + head + loss)
    return flops, itemsize * (values + 4 * rows * width * model.num_layers)
