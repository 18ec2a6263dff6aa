"""Gets batches to the encoder: sampled on the GPU where the graph fits there, else on the host."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pgcl_dist.config import SamplerConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder import Encoder
from pgcl_dist.sampling.device import DeviceSampler, fits_device
from pgcl_dist.sampling.loader import Augmentation, EgoLoader, Request


def uses_tiles(store: GraphStore, config: SamplerConfig, device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and fits_device(store, config, dtype, torch.cuda.mem_get_info(device)[0])


class Pipeline(nn.Module):
    """`pipeline(item)` encodes an item of `pipeline.inputs(...)`, and returns float32."""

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
        self.encoder, self.store, self.config = encoder.to(device), store, config
        self.augmentation, self.device, self.dtype = augmentation, device, dtype
        self.sampler: DeviceSampler | None = None
        if uses_tiles(store, config, device, dtype):
            self.sampler = DeviceSampler(store, encoder.scaler, config, augmentation, device, dtype)

    def inputs(self, request: Callable[[int], Request], numbers: range) -> Iterable[Any]:
        if self.sampler is not None:
            return (self._upload(request(number)) for number in numbers)
        scaler = self.encoder.scaler
        return EgoLoader(self.store, scaler, self.config, request, numbers, self.augmentation, self.device)

    def _upload(self, request: Request) -> tuple[Tensor, ...]:
        tensors = (
            torch.tensor(part, dtype=torch.long, pin_memory=self.device.type == "cuda") for part in request
        )
        return tuple(tensor.to(self.device, non_blocking=True) for tensor in tensors)

    def forward(self, item: Any) -> Tensor:
        batch = item if self.sampler is None else self.sampler(*item)
        if self.dtype == torch.float32:
            return self.encoder(batch)
        with torch.autocast(self.device.type, self.dtype):
            return self.encoder(batch).float()


@contextmanager
def explain_out_of_memory(settings: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU torch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise PGCLError(f"Out of memory. Lower {settings}.") from error
        raise
