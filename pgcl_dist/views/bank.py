"""The views of one graph under one encoder: built on first use, kept, and read side by side as a bank."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from pgcl_dist.config import PromptSettings
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, RowMapper
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import digest
from pgcl_dist.views.base import BuiltView, Statistics, View, ViewInputs
from pgcl_dist.views.homophily import Homophily
from pgcl_dist.views.registry import views_of

CACHE_VERSION = 4
ROWS, STATISTICS = "rows.npy", "statistics.safetensors"
ON_DISK_FROM = 50_000  # nodes
MAX_KEPT = 40  # views; a sweep may ask for a new one in every trial


@dataclass(frozen=True)
class Bank:
    """The views that one prompt spans, read as if side by side."""

    source: "Views"
    settings: PromptSettings
    versions: dict[str, int]
    blocks: list[np.ndarray]
    prior: np.ndarray
    """The weight of each view before any label is read. They sum to 1."""
    statistics: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.blocks[0])

    @property
    def store(self) -> GraphStore:
        return self.source.store

    @property
    def widths(self) -> list[int]:
        return [block.shape[1] for block in self.blocks]

    def rows(self, ids: Index) -> torch.Tensor:
        """`[*ids.shape, channels]`."""
        return torch.from_numpy(np.concatenate([block[ids] for block in self.blocks], -1, dtype=np.float32))

    def weighted_rows(self, ids: Index) -> np.ndarray:
        """Rows of length about 1 under the prior weights: the best space there is without labels."""
        weights = np.repeat(np.sqrt(self.prior), self.widths).astype(np.float32)
        return torch.nn.functional.normalize(self.rows(ids) * torch.from_numpy(weights), dim=-1).numpy()

    def with_edges_of(self, store: GraphStore) -> "Bank":
        """The same nodes and embeddings, in the same space."""
        return Views(store, self.source.embeddings, self.statistics).bank(self.settings, self.versions)


class Views:
    """Keep one of these for all the prompts that are tried on a graph: they share whatever they can."""

    def __init__(self, store: GraphStore, embeddings: Embeddings, saved: Statistics | None = None) -> None:
        """With statistics `saved` on another graph nothing is fitted, and the views lie in its space."""
        if len(embeddings.semantic) != store.num_instances:
            raise PGCLError(
                f"There are {len(embeddings.semantic):,} embeddings for the "
                f"{store.num_instances:,} instances of {store.name}."
            )
        self.store, self.embeddings, self._saved = store, embeddings, saved
        self._mapper = RowMapper(cache_dir("views") if store.num_nodes >= ON_DISK_FROM else None)
        self._adjacency = Adjacency(store.indptr, store.indices, self._mapper)
        self._saved_key = {
            name: hashlib.sha256(value.data).hexdigest() for name, value in (saved or {}).items()
        }
        self._kept: OrderedDict[str, BuiltView] = OrderedDict()

    def bank(self, settings: PromptSettings, versions: Mapping[str, int] | None = None) -> Bank:
        """`versions` are those that a saved prompt recorded."""
        views = views_of(settings, versions)
        built = [self._view(settings, view) for view in views]
        weights = np.array([view.weight for view in views])
        if settings.task == "node" and not settings.is_papers:
            if (homophily := settings.homophily) is None:
                homophily = float(self._view(settings, Homophily).rows[0, 0])
            settings, weights = replace(settings, homophily=homophily), _trusting_edges(views, homophily)
        return Bank(
            source=self,
            settings=settings,
            versions={view.name: view.version for view in views},
            blocks=[view.rows for view in built],
            prior=weights / weights.sum(),
            statistics={key: value for view in built for key, value in view.statistics.items()},
        )

    def _view(self, settings: PromptSettings, view: type[View]) -> BuiltView:
        values = [getattr(settings, setting) for setting in ("edition", *view.settings_read)]
        encoder = self.embeddings.key if view.reads_encoder else ""
        content = self.store.fingerprint, encoder, self._saved_key
        key = digest(CACHE_VERSION, view.prefix, view.name, view.version, values, content)
        if key not in self._kept:
            self._kept[key] = self._build(settings, view, None if encoder is None else key)
            if len(self._kept) > MAX_KEPT:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        return self._kept[key]

    def _build(self, settings: PromptSettings, kind: type[View], cache_key: str | None) -> BuiltView:
        others = partial(self._view, settings)
        view = kind(ViewInputs(self.store, self._adjacency, self.embeddings, settings, others, self._saved))
        if (rows := view.stored_rows()) is not None:
            return BuiltView(rows, {})

        def compute(path: Path | None = None) -> np.ndarray:
            return self._mapper.collect(replace(view.fit().rows, compute=view.transform), path)

        def fill(folder: Path) -> None:
            compute(folder / ROWS)
            save_file(view.statistics, folder / STATISTICS)

        if self._mapper.scratch is None or cache_key is None:
            return BuiltView(compute(), view.statistics)
        folder = cached_folder("views", cache_key, fill)
        return BuiltView(open_array(folder / ROWS), load_file(folder / STATISTICS))


def _trusting_edges(views: list[type[View]], homophily: float) -> np.ndarray:
    """The views that follow the edges share `homophily` between them, and the others the rest."""
    weights, follows = np.array([view.weight for view in views]), np.array([v.follows_edges for v in views])
    trust = np.clip(homophily, 0.01, 0.99)  # so that labels can always overrule it
    for side, share in ((follows, trust), (~follows, 1 - trust)):
        weights[side] = share * weights[side] / weights[side].sum()
    return weights
