"""The encoder with its sampler: on the GPU where the graph fits there, else on the host."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from pgcl_dist.config import SamplerConfig
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder import Encoder
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.device import DeviceSampler, fits_device
from pgcl_dist.sampling.host import HostSampler


def uses_tiles(store: GraphStore, config: SamplerConfig, device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and fits_device(store, config, dtype, torch.cuda.mem_get_info(device)[0])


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
        self.sampler: Any = DeviceSampler(*arguments, dtype) if self.uses_tiles else HostSampler(*arguments)

    def inputs(self, requests: Iterable[Request]) -> Iterator[Any]:
        """Batches from the host; or the requests themselves, on the device that samples them."""
        return self.sampler.inputs(requests)

    def forward(self, item: Any) -> Tensor:
        batch = self.sampler(*item) if self.uses_tiles else item
        if self.dtype == torch.float32:
            return self.encoder(batch)
        with torch.autocast(self.device.type, self.dtype):
            return self.encoder(batch).float()
