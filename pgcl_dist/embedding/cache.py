"""Embeddings are computed once per encoder and graph, and then read from the cache."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from pgcl_dist.console import progress
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.embedding.sampled import embed_rows
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.storage.arrays import ArrayAppender, open_array
from pgcl_dist.storage.cache import cache_dir, cached_folder, find_cached
from pgcl_dist.storage.checksums import digest

KIND, VERSION = "embeddings", 1


def embed(frozen: FrozenEncoder, store: GraphStore, device: torch.device | str = "cpu") -> Embeddings:
    cached = cached_embeddings(frozen, store)
    return cached or save_embeddings(
        frozen, store, embed_rows(frozen, store, range(store.num_instances), device)
    )


def cached_embeddings(frozen: FrozenEncoder, store: GraphStore) -> Embeddings | None:
    folder = find_cached(KIND, _key(frozen, store))
    return open_embeddings(folder) if folder else None


def save_embeddings(frozen: FrozenEncoder, store: GraphStore, chunks: Iterable[np.ndarray]) -> Embeddings:
    """Put the chunks of `embed_rows`, for all instances in order, into the cache, unless they are there."""
    shape = (frozen.encoder.out_channels,)

    def fill(folder: Path) -> None:
        with (
            ArrayAppender(folder / "semantic.npy", np.float32, shape) as semantic,
            ArrayAppender(folder / "contextual.npy", np.float32, shape) as contextual,
            progress("Embedding", store.num_instances) as advance,
        ):
            for chunk in chunks:
                semantic.append(chunk[0])
                contextual.append(chunk[1])
                advance(chunk.shape[1])

    return open_embeddings(cached_folder(KIND, _key(frozen, store), fill))


def embeddings_folder(frozen: FrozenEncoder, store: GraphStore) -> Path:
    return cache_dir(KIND) / _key(frozen, store)


def _key(frozen: FrozenEncoder, store: GraphStore) -> str:
    return digest(VERSION, frozen.key, store.fingerprint)


def open_embeddings(folder: Path) -> Embeddings:
    return Embeddings(open_array(folder / "semantic.npy"), open_array(folder / "contextual.npy"), folder.name)
