"""Embeds each node from its sampled subgraph, or each graph of a set: fixed samples, no augmentation."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.model.sampled import SamplingEncoder
from pgcl_dist.ops.randomness import embedding_keys
from pgcl_dist.ops.rows import Index, PerDevice, as_ids
from pgcl_dist.sampling.batch import Request
from pgcl_dist.training.devices import explain_out_of_memory

BATCH_SIZE = 512
REMEDY = "pretrain.batch_size or sampler.num_neighbors of the encoder, or set device=cpu"


def sampled_rows(frozen: FrozenEncoder, store: GraphStore) -> Callable[[Index], np.ndarray]:
    """From distinct instances to `[2, n, channels]`, semantic then contextual. A GPU gets the graph once."""
    size, sampler = min(BATCH_SIZE, frozen.config.pretrain.batch_size), frozen.config.sampler
    encoder = PerDevice(
        lambda device: SamplingEncoder(deepcopy(frozen.encoder), store, sampler, None, device)
    )

    def embed(index: Index) -> np.ndarray:
        rows, keys = as_ids(index, store.num_instances), embedding_keys()
        requests = (Request(rows[start : start + size], keys) for start in range(0, len(rows), size))
        with explain_out_of_memory(REMEDY):
            model = encoder()
            with torch.no_grad(), torch.device("cpu"):  # the sampler says itself what goes to the device
                return np.concatenate([model(item).cpu().numpy() for item in model.inputs(requests)], axis=1)

    return embed
