"""Embeds a graph with a frozen encoder: fixed samples, no augmentation, no projection head."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.ops.buffers import release_buffers

BATCH_SIZE = 512


def embed_rows(
    frozen: FrozenEncoder, store: GraphStore, rows: range | np.ndarray, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    """Chunks `[2, n, channels]`, semantic then contextual, for distinct `rows` in their order."""
    # The loader brings in PyG, which takes seconds that a cached result should not cost.
    from pgcl_dist.ops.randomness import embedding_keys
    from pgcl_dist.sampling.loader import Request
    from pgcl_dist.training.batches import Pipeline, explain_out_of_memory

    frozen.check_fits(store)
    keys, size = embedding_keys(), min(BATCH_SIZE, frozen.config.pretrain.batch_size)

    def request(start: int) -> Request:
        return Request(np.asarray(rows[start : start + size]), keys)

    with explain_out_of_memory(
        "pretrain.batch_size or sampler.num_neighbors of the encoder, or set device=cpu"
    ):
        pipeline = Pipeline(
            deepcopy(frozen.encoder), store, frozen.config.sampler, None, torch.device(device)
        )
        for item in pipeline.inputs(request, range(0, len(rows), size)):
            with torch.no_grad():
                views = pipeline(item).cpu().numpy()
            if not np.isfinite(views).all():
                raise PGCLError(f"The embeddings of {store.name} overflow. Check model.feature_scaling.")
            yield views
    release_buffers()
