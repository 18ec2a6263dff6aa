"""Embeds a graph with a frozen encoder: fixed samples, no augmentation, no projection head."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.model.sampled import SamplingEncoder
from pgcl_dist.ops.buffers import release_buffers
from pgcl_dist.ops.randomness import embedding_keys
from pgcl_dist.sampling.batch import Request
from pgcl_dist.training.devices import explain_out_of_memory

BATCH_SIZE = 512


def embed_rows(
    frozen: FrozenEncoder, store: GraphStore, rows: range | np.ndarray, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    """Chunks `[2, n, channels]`, semantic then contextual, for distinct `rows` in their order."""
    return RowEmbedder(frozen, store, torch.device(device)).chunks(rows)


class RowEmbedder:
    """`embed_rows` for many calls. The graph goes to the device at the first, and stays."""

    def __init__(self, frozen: FrozenEncoder, store: GraphStore, device: torch.device) -> None:
        self.frozen, self.store, self.device = frozen, store, device

    @cached_property
    def _model(self) -> SamplingEncoder:
        frozen = self.frozen
        frozen.check_fits(self.store)
        return SamplingEncoder(deepcopy(frozen.encoder), self.store, frozen.config.sampler, None, self.device)

    def chunks(self, rows: range | np.ndarray) -> Iterator[np.ndarray]:
        keys, size = embedding_keys(), min(BATCH_SIZE, self.frozen.config.pretrain.batch_size)
        requests = (Request(np.asarray(rows[i : i + size]), keys) for i in range(0, len(rows), size))
        with explain_out_of_memory(
            "pretrain.batch_size or sampler.num_neighbors of the encoder, or set device=cpu"
        ):
            for item in self._model.inputs(requests):
                with torch.no_grad():
                    views = self._model(item).cpu().numpy()
                if not np.isfinite(views).all():
                    name = self.store.name
                    raise PGCLError(f"The embeddings of {name} overflow. Check model.feature_scaling.")
                yield views
        release_buffers()
