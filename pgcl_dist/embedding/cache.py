"""Embeddings are computed once per encoder and graph, and then read from the cache."""

from pathlib import Path

from pgcl_dist.embedding.embeddings import NAMES, Embeddings
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.ops.mapper import RowMapper, local_mapper
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import digest

KIND, VERSION = "embeddings", 1


def embed(frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper | None = None) -> Embeddings:
    def fill(folder: Path) -> None:
        from pgcl_dist.embedding.compute import compute_embeddings  # a cached result needs no kernels

        compute_embeddings(frozen, store, mapper or local_mapper(store.num_nodes), folder)

    return open_embeddings(cached_folder(KIND, _key(frozen, store), fill))


def embeddings_folder(frozen: FrozenEncoder, store: GraphStore) -> Path:
    return cache_dir(KIND) / _key(frozen, store)


def _key(frozen: FrozenEncoder, store: GraphStore) -> str:
    return digest(VERSION, frozen.key, store.fingerprint)


def open_embeddings(folder: Path) -> Embeddings:
    semantic, contextual = (open_array(folder / f"{name}.npy") for name in NAMES)
    return Embeddings(semantic, contextual, folder.name)
