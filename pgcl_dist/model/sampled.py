"""The encoder with its sampler: on the GPU where the graph fits there, else on the host."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from pgcl_dist.config import ModelConfig, SamplerConfig
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder import Encoder
from pgcl_dist.ops.linear import suits_kernel
from pgcl_dist.ops.memory import free_bytes
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.device import DeviceSampler, fits_device
from pgcl_dist.sampling.host import HostSampler

STREAM_FROM_NODES = 50_000  # below, a batch's subgraphs share so many nodes that projecting each once wins


def streams(store: GraphStore, model: ModelConfig) -> bool:
    """Whether `ops.streamed` serves this model, and pays on this graph."""
    is_lone_gcn = (model.backbone, model.num_layers, model.semantic_readout) == ("gcn", 1, "seed")
    is_large_and_dense = store.num_nodes >= STREAM_FROM_NODES and not store.is_sparse
    fits = model.contextual_readout != "max" and suits_kernel(store.num_features, model.hidden_channels)
    return is_lone_gcn and is_large_and_dense and fits


def uses_tiles(store: GraphStore, config: SamplerConfig, device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and fits_device(store, config, dtype, free_bytes(device))


class SamplingEncoder(nn.Module):
    """Encodes an item of its own `inputs`, and returns float32."""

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
            else HostSampler(*arguments, leaves_rows=trains_on_kernels and streams(store, encoder.config))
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
