"""Every instance's embeddings, in whichever way the encoder allows."""

from pathlib import Path

import numpy as np
import torch

from pgcl_dist.console import progress
from pgcl_dist.embedding.embeddings import NAMES, Embeddings
from pgcl_dist.embedding.layerwise import is_layerwise, layerwise_rows
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.ops.buffers import release_buffers
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.ops.rows import LazyRows, mapped
from pgcl_dist.storage.arrays import create_array, row_chunks


def compute_embeddings(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, folder: Path | None = None
) -> Embeddings:
    """Into files in `folder`, or else as `mapper` keeps its results."""
    frozen.check_fits(store)
    paths = [folder and folder / f"{name}.npy" for name in NAMES]
    with mapper.session():
        compute = _by_layers if is_layerwise(frozen.config.model) else _by_subgraphs
        return Embeddings(*compute(frozen, store, mapper, paths))


def _by_layers(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, paths: list[Path | None]
) -> tuple[np.ndarray, np.ndarray]:
    name = store.name

    def collect(rows: LazyRows, path: Path | None) -> np.ndarray:
        return mapper.collect(mapped(lambda z: _finite(z, name), rows), path)

    semantic, contextual = map(collect, layerwise_rows(frozen.encoder, store, mapper), paths)
    return semantic, contextual


def _by_subgraphs(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, paths: list[Path | None]
) -> tuple[np.ndarray, np.ndarray]:
    from pgcl_dist.embedding.sampled import sampled_rows  # the samplers take a while to load

    shape = store.num_instances, frozen.encoder.out_channels
    semantic, contextual = (
        create_array(path, shape) if path else np.empty(shape, np.float32) for path in paths
    )
    ranges = list(row_chunks(store.num_instances, 4 * shape[1]))
    with progress("Embedding", store.num_instances) as advance:
        for part, views in zip(ranges, mapper.map(sampled_rows(frozen, store), ranges, True), strict=True):
            semantic[part], contextual[part] = _finite(torch.tensor(views), store.name).numpy()
            advance(part.stop - part.start)
    release_buffers()
    return semantic, contextual


def _finite(z: torch.Tensor, graph_name: str) -> torch.Tensor:
    if not z.abs().max().isfinite():
        raise PGCLError(f"The embeddings of {graph_name} overflow. Check model.feature_scaling.")
    return z
