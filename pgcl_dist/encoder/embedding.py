"""The frozen encoder's output for every node or graph.

With seed readouts the whole graph is embedded layer by layer, in a few sparse products. Any other readout
needs a sampled subgraph for each node. What reads the edges is computed once, and then kept in the cache.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.config import ModelConfig
from pgcl_dist.console import progress
from pgcl_dist.encoder.event_input import with_events
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.encoder.model import Encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.devices import release_buffers
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, RowMapper, Rows, as_ids, local_mapper, mapped, read
from pgcl_dist.sampling.batch import Pooling, Unconnected
from pgcl_dist.storage.arrays import create_array, open_array, row_chunks
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import digest

NAMES = ("semantic", "contextual")
KIND, VERSION = "embeddings", 1


class Embeddings:
    """Both views of every instance (eq. 10 and 14), as float32 `[instances, channels]`.

    Args:
        semantic: Its rows may be computed as they are read.
        contextual: The rows, or a function that gives them when they are first needed.
        key: Stands for the encoder and the graph in the key of any cache derived from these.
    """

    def __init__(
        self, semantic: Rows, contextual: np.ndarray | Callable[[], np.ndarray], key: str | None = None
    ) -> None:
        self.semantic, self._contextual, self.key = semantic, contextual, key

    @cached_property
    def contextual(self) -> np.ndarray:
        return self._contextual() if callable(self._contextual) else self._contextual


def is_layerwise(model: ModelConfig) -> bool:
    """Whether to embed layer by layer. Only a seed's own row is defined without a subgraph around it."""
    return model.embedding == "auto" and model.semantic_readout == model.contextual_readout == "seed"


class LayerwiseEncoder:
    """Applies the encoder's layers to a whole graph. Its results are `[nodes, channels]` and lazy."""

    def __init__(self, encoder: Encoder, store: GraphStore) -> None:
        self._encoder, self._store = encoder, store
        self._layers: PerDevice[Any] = PerDevice(lambda device: deepcopy(encoder).to(device).layers)

    def semantic(self) -> LazyRows:
        """A node's row depends on its own features alone, so nothing is computed in advance."""
        outputs: list[Rows] = []
        for depth in range(self._encoder.config.num_layers):
            outputs.append(self._layer(depth, self._projected(depth, outputs)))
        return _side_by_side(outputs)

    def contextual(self, mapper: RowMapper) -> LazyRows:
        """Each layer's input is computed here, through `mapper`."""
        adjacency, outputs = Adjacency(self._store.indptr, self._store.indices, mapper), list[Rows]()
        for depth in range(self._encoder.config.num_layers):
            outputs = [mapper.collect(rows) for rows in outputs]
            outputs.append(self._layer(depth, mapper.collect(self._projected(depth, outputs)), adjacency))
        outputs[-1] = adjacency.diffuse(outputs[-1], self._encoder.config.smoothing)
        return _side_by_side(outputs)

    def _projected(self, depth: int, outputs: list[Rows]) -> LazyRows:
        """The input of the layer `depth` times its weight, given the `outputs` of the layers before it."""
        layers, store, scaler = self._layers, self._store, self._encoder.scaler
        if depth:
            return mapped(lambda rows: rows @ layers()[depth].weight, outputs[-1])
        weight = self._encoder.get_parameter("layers.0.weight").detach().numpy()

        def project(index: Index) -> Tensor:
            return scaler.project(store.x, as_ids(index, store.num_nodes), weight)

        return LazyRows(project, store.num_nodes, max(256, store.x.size // store.num_nodes))

    def _layer(self, depth: int, z: Rows, adjacency: Adjacency | None = None) -> LazyRows:
        layers = self._layers
        graph = adjacency and (adjacency, adjacency.propagate(z), adjacency.neighbor_mean(z, False))

        def compute(index: Index) -> Tensor:
            topology = _WholeGraph(*graph, index) if graph else Unconnected()
            return layers()[depth](read(z, index), topology, Pooling("seed"), False, False)[0]

        cost = z.cost if isinstance(z, LazyRows) else 256
        return LazyRows(compute, len(z), max(cost, 2 * self._encoder.out_channels))


def _side_by_side(layers: list[Rows]) -> LazyRows:
    return mapped(lambda *parts: parts[0] if len(parts) == 1 else torch.hstack(parts), *layers)


@dataclass(frozen=True)
class _WholeGraph(Unconnected):
    """The nodes `index` with all their neighbours in the graph.

    The products are those of the layer's whole input, and are computed only if the layer reads them. `h` is
    always the rows `index` of that input, or their first columns.
    """

    adjacency: Adjacency
    propagated: LazyRows
    means: LazyRows
    index: Index

    def propagate(self, h: Tensor) -> Tensor:
        return read(self.propagated, self.index)

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        means = read(self.means, self.index)[:, : h.shape[1]]
        return means if mean else means * torch.as_tensor(self.adjacency.degrees(self.index))[:, None]


def compute_embeddings(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, folder: Path | None = None
) -> Embeddings:
    """Embeds every instance of `store`, past the cache: into files in `folder`, or as `mapper` keeps rows."""
    frozen.check_fits(store)
    paths = [folder and folder / f"{name}.npy" for name in NAMES]
    with mapper.session():
        compute = _by_layers if is_layerwise(frozen.config.model) else _by_subgraphs
        return Embeddings(*compute(frozen, with_events(store, frozen.event_input), mapper, paths))


def _by_layers(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, paths: list[Path | None]
) -> tuple[np.ndarray, np.ndarray]:
    layers, check = LayerwiseEncoder(frozen.encoder, store), partial(_finite, graph_name=store.name)
    semantic = mapper.collect(mapped(check, layers.semantic()), paths[0])
    return semantic, mapper.collect(mapped(check, layers.contextual(mapper)), paths[1])


def _by_subgraphs(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, paths: list[Path | None]
) -> tuple[np.ndarray, np.ndarray]:
    from pgcl_dist.encoder.sampled import sampled_rows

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
    if not torch.stack(z.aminmax()).isfinite().all():
        raise PGCLError(f"The embeddings of {graph_name} overflow. Check model.feature_scaling.")
    return z


def embed(frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper | None = None) -> Embeddings:
    """The embeddings of every instance of `store`, from the cache. They are computed on first use."""

    def fill(folder: Path) -> None:
        compute_embeddings(frozen, store, mapper or local_mapper(store.num_nodes), folder)

    return open_embeddings(cached_folder(KIND, _key(frozen, store), fill))


def embed_lazily(frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper | None = None) -> Embeddings:
    """Like `embed`, but a layerwise encoder passes over the edges only if the contextual view is read."""
    if not is_layerwise(frozen.config.model):
        return embed(frozen, store, mapper)
    layers = LayerwiseEncoder(frozen.encoder, with_events(store, frozen.event_input))
    semantic = mapped(partial(_finite, graph_name=store.name), layers.semantic())
    return Embeddings(semantic, lambda: embed(frozen, store, mapper).contextual, _key(frozen, store))


def embeddings_folder(frozen: FrozenEncoder, store: GraphStore) -> Path:
    """Where the cache keeps what `embed` returns. The folder need not exist."""
    return cache_dir(KIND) / _key(frozen, store)


def _key(frozen: FrozenEncoder, store: GraphStore) -> str:
    return digest(VERSION, frozen.key, store.fingerprint)


def open_embeddings(folder: Path) -> Embeddings:
    """Maps the embeddings in a folder of the cache into memory."""
    semantic, contextual = (open_array(folder / f"{name}.npy") for name in NAMES)
    return Embeddings(semantic, contextual, folder.name)
