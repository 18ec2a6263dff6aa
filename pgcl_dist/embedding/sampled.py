"""Embeds a graph with a frozen encoder: fixed samples, no augmentation, no projection head."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from pgcl_dist.console import progress
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.ops.buffers import release_buffers
from pgcl_dist.storage.arrays import ArrayAppender, open_array
from pgcl_dist.storage.files import atomic_folder, cache_dir, digest

VERSION = 1
BATCH_SIZE = 512


def embed(frozen: FrozenEncoder, store: GraphStore, device: torch.device | str = "cpu") -> Embeddings:
    """Computed once per encoder and graph, and then read from the cache."""
    cached = cached_embeddings(frozen, store)
    return cached or save_embeddings(
        frozen, store, embed_rows(frozen, store, range(store.num_instances), device)
    )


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


def cached_embeddings(frozen: FrozenEncoder, store: GraphStore) -> Embeddings | None:
    folder = embeddings_folder(frozen, store)
    return open_embeddings(folder) if folder.is_dir() else None


def save_embeddings(frozen: FrozenEncoder, store: GraphStore, chunks: Iterable[np.ndarray]) -> Embeddings:
    """Put the chunks of `embed_rows`, for all instances in order, into the cache."""
    folder, shape = embeddings_folder(frozen, store), (frozen.encoder.out_channels,)
    with (
        atomic_folder(folder) as draft,
        ArrayAppender(draft / "semantic.npy", np.float32, shape) as semantic,
        ArrayAppender(draft / "contextual.npy", np.float32, shape) as contextual,
        progress("Embedding", store.num_instances) as advance,
    ):
        for chunk in chunks:
            semantic.append(chunk[0])
            contextual.append(chunk[1])
            advance(chunk.shape[1])
    return open_embeddings(folder)


def embeddings_folder(frozen: FrozenEncoder, store: GraphStore) -> Path:
    return cache_dir("embeddings") / digest(VERSION, frozen.key, store.fingerprint)


def open_embeddings(folder: Path) -> Embeddings:
    return Embeddings(open_array(folder / "semantic.npy"), open_array(folder / "contextual.npy"), folder.name)
