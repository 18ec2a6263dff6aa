"""What decides a batch, and what the encoder needs of it, whichever way it is laid out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config.settings import Readout
from pgcl_dist.ops.randomness import StepKeys

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda h: h,
    "relu": F.relu,
    "tanh": torch.tanh,
    "elu": F.elu,
}


class Request(NamedTuple):
    """All that decides a batch."""

    centres: np.ndarray
    keys: StepKeys


class Augmentation(NamedTuple):
    feature_mask: float
    edge_drop: float


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """From pinned memory, so that the copy does not hold the host up."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Pooling(NamedTuple):
    readout: Readout
    smoothing: int = 0
    """Rounds of `propagate` before the readout."""


class Topology(ABC):
    """The batch's subgraphs under one adjacency. It decides what a row of `h` stands for."""

    @abstractmethod
    def expand(self, z: Tensor) -> Tensor:
        """From the rows that `Batch.project` returns to this topology's own."""

    @abstractmethod
    def propagate(self, h: Tensor) -> Tensor:
        """`D^-1/2 (A + I) D^-1/2 h`."""

    @abstractmethod
    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        """The sum or the mean over each row's neighbours."""

    @abstractmethod
    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        """`[subgraphs, channels]` (eq. 5)."""

    def convolve(
        self, z: Tensor, bias: Tensor, activation: str, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        """A GCN layer after its weights, and its readout. The last layer's rows may come back empty."""
        h = ACTIVATIONS[activation](self.propagate(self.expand(z) if is_first else z) + bias.to(z.dtype))
        return h, self.pool(h, pooling)


class Unconnected(Topology):
    """The semantic view, whose adjacency is the identity (eq. 10): a node's only neighbour is itself."""

    def expand(self, z: Tensor) -> Tensor:
        return z

    def propagate(self, h: Tensor) -> Tensor:
        return h

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        return h


class Batch(Protocol):
    @property
    def connected(self) -> Topology: ...

    @property
    def dropped(self) -> Topology | None:
        """After eq. 13; absent when embedding."""

    def isolated(self, seeds_only: bool) -> Topology: ...

    def project(self, weight: Tensor, seeds_only: bool) -> tuple[Tensor, Tensor | None]:
        """`X W`, and the same under the feature mask of eq. 9 (absent when embedding).

        With `seeds_only` the second need serve no topology but `isolated(True)`.
        """
