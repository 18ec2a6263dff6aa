"""`Views` builds and caches the views of one graph. A `Bank` is those that a prompt reads."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import safetensors.numpy
import torch

from pgcl_dist.config import PromptSettings
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, LazyRows, RowMapper, is_large, local_mapper, read
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.cache import cached_folder, find_cached
from pgcl_dist.storage.checksums import digest
from pgcl_dist.views.base import BuiltView, Statistics, View, ViewInputs, sample_of
from pgcl_dist.views.history import with_history_share
from pgcl_dist.views.prior import prior_weights, with_measured_shares
from pgcl_dist.views.registry import views_of

KIND, CACHE_VERSION = "views", 7
ROWS, STATISTICS = "rows.npy", "statistics.safetensors"
MAX_VIEWS_IN_MEMORY = 64  # a sweep may ask for a new view in every trial


@dataclass(frozen=True)
class Bank:
    """The views that one prompt reads. An instance's row is its rows in all of them, concatenated."""

    source: "Views"
    store: GraphStore
    settings: PromptSettings
    blocks: list[np.ndarray]
    """One `[instances, width]` array for each of `settings.views`."""
    prior: np.ndarray
    """The weight of each view before any label is read. They sum to 1."""
    statistics: dict[str, np.ndarray]
    has_times: ClassVar[bool] = False
    """Whether its instances are nodes at times of their own, and so not the rows of `store`."""

    def __len__(self) -> int:
        return len(self.blocks[0])

    @property
    def widths(self) -> list[int]:
        return [block.shape[1] for block in self.blocks]

    def sample(self, limit: int) -> np.ndarray:
        """Some instances of the task's type: always the same, and chosen without labels."""
        return sample_of(self.store, self.settings.type, limit)

    def rows(self, ids: Index) -> torch.Tensor:
        """The concatenated views of these instances, as `[*ids.shape, channels]`."""
        return torch.cat([read(block, ids) for block in self.blocks], -1)

    def weighted_rows(self, ids: Index) -> np.ndarray:
        """`[n, channels]` rows of length 1, with each view scaled by the root of its prior weight."""
        weights = np.repeat(np.sqrt(self.prior), self.widths).astype(np.float32)
        return torch.nn.functional.normalize(self.rows(ids) * torch.from_numpy(weights), dim=-1).numpy()

    def with_edges_of(self, store: GraphStore) -> "Bank":
        """This bank rebuilt on the edges of `store`, with the same embeddings and statistics."""
        return Views(store, self.source.embeddings, self.statistics, self.source.mapper).bank(self.settings)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"source": None}  # a worker only reads the rows


class Views:
    """Builds each view on first use. Prompts that are tried on one graph should share one of these."""

    def __init__(
        self,
        store: GraphStore,
        embeddings: Embeddings,
        saved: Statistics | None = None,
        mapper: RowMapper | None = None,
    ) -> None:
        """With statistics `saved` on another graph nothing is fitted, and the views lie in its space."""
        if len(embeddings.semantic) != store.num_instances:
            raise PGCLError(
                f"There are {len(embeddings.semantic):,} embeddings for the "
                f"{store.num_instances:,} instances of {store.name}."
            )
        self.store, self.embeddings, self._saved = store, embeddings, saved
        self.mapper = mapper or local_mapper(store.num_nodes)
        self._adjacency = Adjacency(store.indptr, store.indices, self.mapper)
        self._saved_hashes = _hashes(saved or {})
        self._kept: OrderedDict[str, BuiltView] = OrderedDict()

    def bank(self, settings: PromptSettings) -> Bank:
        """The views that `settings` name, with their weights before any label is read."""
        views = views_of(settings)
        weights = np.array([view.weight for view in views])
        with self.mapper.session():
            built = [self.view(settings, view) for view in views]
            if settings.task == "node" and not settings.is_papers:
                asked = settings
                settings = with_measured_shares(
                    self.store, asked, views, lambda view: float(self.view(asked, view).rows[0, 0])
                )
                weights = with_history_share(self.store, views, prior_weights(views, settings), settings)
        return Bank(
            source=self,
            store=self.store,
            settings=settings,
            blocks=[view.rows for view in built],
            prior=weights / weights.sum(),
            statistics={key: value for view in built for key, value in view.statistics.items()},
        )

    def view(self, settings: PromptSettings, view: type[View]) -> BuiltView:
        """Build one view and its sources, or return it from memory or the cache."""
        sources = {source: self.view(settings, source) for source in view.sources}
        # A source that was made again may lie in another basis, which rows made from the old one do not fit.
        key = digest(self._key(settings, view), [_hashes(source.statistics) for source in sources.values()])
        if key not in self._kept:
            self._kept[key] = self._build(view(self.inputs(settings, sources)), key)
            if len(self._kept) > MAX_VIEWS_IN_MEMORY:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        return self._kept[key]

    def inputs(self, settings: PromptSettings, sources: Mapping[type[View], BuiltView]) -> ViewInputs:
        return ViewInputs(self.store, self._adjacency, self.embeddings, settings, sources, self._saved)

    def _key(self, settings: PromptSettings, view: type[View]) -> str:
        values = [getattr(settings, setting) for setting in ("half_precision", "type", *view.settings_read)]
        encoder = self.embeddings.key if view.reads_encoder else ""
        inputs = self.store.ids_key, encoder, [self._key(settings, source) for source in view.sources]
        return digest(CACHE_VERSION, view.prefix, view.name, values, inputs)

    def _build(self, view: View, key: str) -> BuiltView:
        if (rows := view.stored_rows()) is not None:
            return BuiltView(rows, {})

        def compute(path: Path | None = None) -> np.ndarray:
            rows = view.fit().rows
            is_float16 = (
                is_large(self.store.num_nodes) and view.has_unit_rows and view.settings.half_precision
            )
            dtype = np.dtype(np.float16 if is_float16 else np.float32)
            return self.mapper.collect(LazyRows(view.transform, len(rows), rows.cost, dtype), path)

        def fill(folder: Path) -> None:
            compute(folder / ROWS)
            (folder / STATISTICS).write_bytes(safetensors.numpy.save(view.statistics))

        if self.mapper.scratch is None or self.embeddings.key is None:
            return BuiltView(compute(), view.statistics)
        if self._saved is None:
            return _read(cached_folder(KIND, key, fill))
        # On the graph that a prompt was fitted on, the views that it was fitted on serve again.
        fresh = (folder := find_cached(KIND, key)) and _read(folder)
        if fresh and _hashes(fresh.statistics).items() <= self._saved_hashes.items():
            return fresh
        return _read(cached_folder(KIND, digest(key, self._saved_hashes), fill))


def _read(folder: Path) -> BuiltView:
    return BuiltView(open_array(folder / ROWS), safetensors.numpy.load_file(folder / STATISTICS))


def _hashes(statistics: Statistics) -> dict[str, str]:
    return {name: hashlib.sha256(value.data).hexdigest() for name, value in statistics.items()}
