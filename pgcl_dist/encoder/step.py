"""One optimiser step of pre-training, alone or as one of several workers."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice, tee
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed import GradBucket, ProcessGroup
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from pgcl_dist.config import Config
from pgcl_dist.config.defaults import channels_by_scale, fine_share, semantic_weight, walk_share
from pgcl_dist.encoder.compiled import CompiledOrEager
from pgcl_dist.encoder.loss import BatchLayout, ChannelGroup, contrastive_losses
from pgcl_dist.encoder.model import Encoder
from pgcl_dist.encoder.sampled import SamplingEncoder
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.optimizers import Adam
from pgcl_dist.ops.randomness import centres_of_step, step_keys, walk_key
from pgcl_dist.sampling.batch import Augmentation, Request, add_walk_partners, upload

# Compiling takes in the order of a minute. An estimate: it has not been measured on a GPU.
COMPILE_ABOVE_SEEDS = 4_000_000


def _dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bfloat16" if is_fast else "float32"
    return getattr(torch, precision)


def channel_groups(config: Config, width: int) -> list[ChannelGroup]:
    """Splits `width` channels into the coarse group and, if there is one, the fine group.

    Soft and walk positives draw a community together. The fine channels have little of either.
    """
    settings, walks = config.pretrain, walk_share(config)
    coarse, *fine = channels_by_scale(width, fine_share(config))
    return [
        ChannelGroup(settings.temperature, settings.soft_positives, walks, coarse),
        *(ChannelGroup(settings.fine_temperature, 0.0, walks / 2, channels) for channels in fine),
    ]


class StepInput(NamedTuple):
    """What one step reads: an item of `SamplingEncoder.inputs`, and each centre's walk partner, `[n]`."""

    batch: Any
    partners: Tensor | None = None


class _LookAhead:
    """Hands out a step's inputs, and builds the next while the workers' gradients are under way."""

    def __init__(self, group: ProcessGroup | None) -> None:
        self.group = group
        self.items: Iterator[StepInput] = iter(())
        self.ready: list[StepInput] = []

    def over(self, items: Generator[StepInput, None, None]) -> Iterator[StepInput]:
        ready: list[StepInput] = []
        self.items, self.ready = items, ready
        with closing(items):
            for item in items:
                yield item
                while ready:
                    yield ready.pop()

    def reduce(self, bucket: GradBucket) -> Future[Tensor]:
        """DDP's communication hook."""
        averaged = allreduce_hook(self.group, bucket)  # type: ignore[arg-type]
        if bucket.is_last() and not self.ready:
            self.ready.extend(islice(self.items, 1))
        return averaged


class Stepper:
    """Takes optimiser steps on `encoder` (eq. 16), alone or as one rank of `group`.

    Example:
        >>> stepper = Stepper(encoder, store, config, torch.device("cpu"))
        >>> losses = [stepper(item) for item in stepper.inputs(range(100))]
    """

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
        num_blocks = -(-self.batch_size // (settings.contrast_size or self.batch_size))
        self.layout = BatchLayout(self.batch_size, num_blocks, self.rank, self.world_size)
        self._ahead = _LookAhead(self.group)

        self.channel_groups = channel_groups(config, encoder.out_channels)

        augmentation = Augmentation(settings.feature_mask, settings.edge_drop)
        dtype = _dtype(settings.precision, device)
        self.encoder = SamplingEncoder(encoder, store, config.sampler, augmentation, device, dtype)
        seeds = 0 if settings.steps == "auto" else settings.steps * self.batch_size  # that are certain
        is_long = seeds >= COMPILE_ABOVE_SEEDS * self.world_size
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
            if device.type == "cpu":  # a GPU's host samples beside the step anyway
                self.model.register_comm_hook(self._ahead, _LookAhead.reduce)
        self.optimizer = Adam(encoder.parameters(), settings.learning_rate, settings.weight_decay)

    def draw(self, step: int) -> tuple[Request, np.ndarray | None]:
        """This rank's centres and keys for `step`, and their walk partners' positions in their blocks."""
        seed, layout = self.config.seed, self.layout
        centres, partners = centres_of_step(seed, step, self.store.num_instances, self.batch_size), None
        if self.channel_groups[0].walk_share:
            partners = np.empty_like(centres)
            for block in layout.blocks:
                rows = slice(block.start, block.stop)
                centres[rows], partners[rows] = add_walk_partners(
                    self.store, centres[rows], walk_key(seed, step)
                )
        own = slice(layout.share.start, layout.share.stop)
        return Request(centres[own], step_keys(seed, step)), None if partners is None else partners[own]

    def inputs(self, steps: range) -> Iterator[StepInput]:
        """The input of each of `steps`, sampled ahead of its use."""
        return self._ahead.over(self._inputs(steps))

    def _inputs(self, steps: range) -> Generator[StepInput, None, None]:
        ahead, behind = tee(map(self.draw, steps))
        for batch, (_, partners) in zip(
            self.encoder.inputs(request for request, _ in ahead), behind, strict=True
        ):
            yield StepInput(
                batch, None if partners is None else upload(torch.tensor(partners), self.encoder.device)
            )

    def forward(self, item: StepInput) -> Tensor:
        """Clears the gradients, and returns this rank's share of four figures.

        They are the total, semantic and contextual loss, and the effective rank.
        """
        self.optimizer.zero_grad()  # first, since a captured step writes over the last one's gradients
        settings = self.config.pretrain
        losses, rank = contrastive_losses(
            self.model(item.batch),
            self.layout,
            self.channel_groups,
            settings.cross_view,
            self.group,
            item.partners,
        )
        total = semantic_weight(self.config) * losses[0] + settings.contextual_weight * losses[1]
        return torch.stack([total, *losses, rank])

    def backward(self, losses: Tensor) -> None:
        """Computes the gradients of the total loss in what `forward` returned."""
        (losses[0] * self.world_size).backward()  # DDP averages the ranks' gradients, and we need their sum

    def __call__(self, item: StepInput) -> Tensor:
        losses = self.forward(item)
        self.backward(losses)
        self.optimizer.step()
        return losses.detach()
