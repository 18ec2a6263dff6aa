"""The encoder joined to its sampler, for training and for embedding from sampled subgraphs.

This is where a batch's layout is chosen: dense tiles if the graph fits on the GPU, else sparse matrices from
the host.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pgcl_dist.config import ModelConfig, SamplerConfig
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.encoder.model import Encoder
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.dense import fits_matmul_kernel
from pgcl_dist.ops.devices import explain_out_of_memory, free_bytes
from pgcl_dist.ops.randomness import embedding_keys
from pgcl_dist.ops.rows import Index, PerDevice, as_ids
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.device import DeviceSampler, fits_device
from pgcl_dist.sampling.host import HostSampler

STREAM_FROM_NODES = 50_000  # below, a batch's subgraphs share so many nodes that projecting each once wins
EMBEDDING_BATCH_SIZE = 512
MEMORY_SETTINGS = "pretrain.batch_size or sampler.num_neighbors of the encoder, or set device=cpu"


def uses_streaming(store: GraphStore, model: ModelConfig) -> bool:
    """Whether `ops.streamed` can run this model, and is the faster way on this graph."""
    is_lone_gcn = (model.backbone, model.num_layers, model.semantic_readout) == ("gcn", 1, "seed")
    is_large_and_dense = store.num_nodes >= STREAM_FROM_NODES and not store.is_sparse
    fits = model.contextual_readout != "max" and fits_matmul_kernel(store.num_features, model.hidden_channels)
    return is_lone_gcn and is_large_and_dense and fits


def uses_tiles(store: GraphStore, config: SamplerConfig, device: torch.device, dtype: torch.dtype) -> bool:
    """Whether `device` is a GPU that can hold the graph and sample from it."""
    return device.type == "cuda" and fits_device(store, config, dtype, free_bytes(device))


class SamplingEncoder(nn.Module):
    """Turns requests into `inputs`, and each of those into float32 `[views, subgraphs, channels]`.

    The encoder computes in `dtype`. Without an `augmentation` there are two views, and with one four.
    """

    def __init__(
        self,
        encoder: Encoder,
        store: GraphStore,
        config: SamplerConfig,
        augmentation: Augmentation | None,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.encoder, self.device, self.dtype = encoder.to(device), device, dtype
        self.uses_tiles = uses_tiles(store, config, device, dtype)
        arguments = store, encoder.scaler, config, augmentation, device
        trains_on_kernels = augmentation is not None and device.type == "cpu" and dtype == torch.float32
        self.sampler: Any = (
            DeviceSampler(*arguments, dtype)
            if self.uses_tiles
            else HostSampler(
                *arguments, streams_features=trains_on_kernels and uses_streaming(store, encoder.config)
            )
        )

    def inputs(self, requests: Iterable[Request]) -> Iterator[Any]:
        """Batches from the host; or the requests themselves, on the device that samples them."""
        return self.sampler.inputs(requests)

    def forward(self, item: Any) -> Tensor:
        batch = self.sampler(*item) if self.uses_tiles else item
        if self.dtype == torch.float32:
            return self.encoder(batch)
        with torch.autocast(self.device.type, self.dtype):
            return self.encoder(batch).float()


def sampled_rows(frozen: FrozenEncoder, store: GraphStore) -> Callable[[Index], np.ndarray]:
    """Returns a function that embeds distinct nodes, each from its sampled subgraph, or graphs of a set.

    Its result is `[2, n, channels]`, semantic then contextual. The samples are always the same, and are not
    augmented. A GPU is sent the graph once.
    """
    size, sampler = min(EMBEDDING_BATCH_SIZE, frozen.config.pretrain.batch_size), frozen.config.sampler
    encoder = PerDevice(
        lambda device: SamplingEncoder(deepcopy(frozen.encoder), store, sampler, None, device)
    )

    def embed(index: Index) -> np.ndarray:
        rows, keys = as_ids(index, store.num_instances), embedding_keys()
        requests = (Request(rows[start : start + size], keys) for start in range(0, len(rows), size))
        with explain_out_of_memory(MEMORY_SETTINGS):
            model = encoder()
            with torch.no_grad(), torch.device("cpu"):  # the sampler says itself what goes to the device
                return np.concatenate([model(item).cpu().numpy() for item in model.inputs(requests)], axis=1)

    return embed
