"""One optimiser step of pre-training (eq. 16), alone or as one rank of several."""

import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed import ProcessGroup
from torch.nn.parallel import DistributedDataParallel

from pgcl_dist.config import Config
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder import Encoder
from pgcl_dist.model.loss import contrastive_losses, share_of
from pgcl_dist.model.sampled import SamplingEncoder
from pgcl_dist.ops.randomness import centres_of_step, step_keys
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.training.compiled import CompiledOrEager

# Compiling takes in the order of a minute. An estimate: it has not been measured on a GPU.
COMPILE_ABOVE_SEEDS = 4_000_000


def _dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bfloat16" if is_fast else "float32"
    return getattr(torch, precision)


class Stepper:
    def __init__(
        self,
        encoder: Encoder,
        store: GraphStore,
        config: Config,
        device: torch.device,
        group: ProcessGroup | None = None,
    ) -> None:
        self.store, self.config = store, config
        self.rank, self.world_size = (0, 1) if group is None else (group.rank(), group.size())
        self.group = group if self.world_size > 1 else None
        settings = config.pretrain
        self.batch_size = min(settings.batch_size, store.num_instances)
        self.share = share_of(self.rank, self.world_size, self.batch_size)

        augmentation = Augmentation(settings.feature_mask, settings.edge_drop)
        dtype = _dtype(settings.precision, device)
        self.encoder = SamplingEncoder(encoder, store, config.sampler, augmentation, device, dtype)
        is_long = settings.steps * self.batch_size >= COMPILE_ABOVE_SEEDS * self.world_size
        wants_compile = settings.compile == "always" or (settings.compile == "auto" and is_long)
        self.model: nn.Module = self.encoder
        if wants_compile and self.encoder.uses_tiles:
            self.model = CompiledOrEager(self.encoder, device)
        if self.group is not None:
            # All ranks start from one seed or checkpoint, and the graph's buffers must not be sent around.
            # Newer torch deprecates the argument, but its successor is missing from the older ones.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.model = DistributedDataParallel(
                    self.model, process_group=group, broadcast_buffers=False, init_sync=False
                )
        self.optimizer = torch.optim.Adam(
            encoder.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def request(self, step: int) -> Request:
        centres = centres_of_step(self.config.seed, step, self.store.num_instances, self.batch_size)
        return Request(centres[self.share.start : self.share.stop], step_keys(self.config.seed, step))

    def inputs(self, steps: range) -> Iterator[Any]:
        return self.encoder.inputs(map(self.request, steps))

    def forward(self, item: Any) -> Tensor:
        """Begins a step. Returns this rank's part of the total, semantic and contextual loss."""
        self.optimizer.zero_grad()  # first, since a captured step writes over the last one's gradients
        settings = self.config.pretrain
        losses = contrastive_losses(
            self.model(item),
            self.share.start,
            self.batch_size,
            settings.temperature,
            settings.soft_positives,
            settings.cross_view,
            self.group,
        )
        return torch.stack([losses[0] + settings.contextual_weight * losses[1], *losses])

    def backward(self, losses: Tensor) -> None:
        (losses[0] * self.world_size).backward()  # DDP averages the ranks' gradients, and we need their sum

    def __call__(self, item: Any) -> Tensor:
        losses = self.forward(item)
        self.backward(losses)
        self.optimizer.step()
        return losses.detach()
