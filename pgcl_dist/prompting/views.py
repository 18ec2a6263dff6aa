"""The frozen views of one graph under one encoder: built on first use, without labels, and kept."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy.special import expit

from pgcl_dist.config import Config, PromptConfig
from pgcl_dist.config.prompting import TaskKind
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.prompting.settings import PromptSettings, resolve
from pgcl_dist.prompting.view_recipes import RECIPES, recipe_name
from pgcl_dist.prompting.workspace import View, Workspace
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.files import atomic_folder, cache_dir, digest

VERSION = 3
ON_DISK_FROM = 50_000  # nodes
MAX_KEPT = 40  # views; a sweep may ask for a new one in every trial
# Pre-training teaches the semantic view to predict a neighbourhood, so it is only as good as the edges.
FOLLOWS_EDGES = ("semantic", "contextual", "diffused", "smoothed", "two_hop")
# Other views usually do better what these do, so they start lower and wait for labels that favour them.
LESSER_VIEWS: dict[str, tuple[str, ...]] = {
    "node": ("semantic", "contextual", "smoothed"),
    "graph": ("semantic",),
    "link": ("semantic", "diffused"),
}
LESSER_WEIGHT = 0.25


@dataclass(frozen=True)
class Bank:
    """The views that one prompt spans, read as if side by side."""

    settings: PromptSettings
    blocks: list[np.ndarray]
    prior: np.ndarray
    """The weight of each view before any label is read. They sum to 1."""
    statistics: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.blocks[0])

    @property
    def widths(self) -> list[int]:
        return [block.shape[1] for block in self.blocks]

    def rows(self, ids: np.ndarray | slice) -> torch.Tensor:
        """`[*ids.shape, channels]`."""
        return torch.from_numpy(np.concatenate([block[ids] for block in self.blocks], -1, dtype=np.float32))

    def weighted_rows(self, ids: np.ndarray | slice) -> np.ndarray:
        """Rows of length about 1 under the prior weights: the best space there is without labels."""
        weights = np.repeat(np.sqrt(self.prior), self.widths).astype(np.float32)
        return torch.nn.functional.normalize(self.rows(ids) * torch.from_numpy(weights), dim=-1).numpy()


class Views:
    """Keep one of these for all the prompts that are tried on a graph: they share whatever they can."""

    def __init__(
        self,
        store: GraphStore,
        embeddings: Embeddings,
        pretrain_lambda: float = 1.0,
        statistics: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """With `statistics` from another graph nothing is fitted, and the views lie in that graph's space."""
        if len(embeddings.semantic) != store.num_instances:
            raise PGCLError(
                f"There are {len(embeddings.semantic):,} embeddings for the "
                f"{store.num_instances:,} instances of {store.name}."
            )
        self.store, self.embeddings, self.pretrain_lambda = store, embeddings, pretrain_lambda
        self._given = statistics
        self._given_key = {
            name: hashlib.sha256(value.tobytes()).hexdigest() for name, value in (statistics or {}).items()
        }
        self._kept: OrderedDict[str, View] = OrderedDict()

    def settings(self, prompt: PromptConfig, is_link: bool = False) -> PromptSettings:
        task: TaskKind = "link" if is_link else "graph" if self.store.is_graph_set else "node"
        return resolve(prompt, task, self.store.num_instances, self.pretrain_lambda)

    def bank(self, prompt: PromptConfig | PromptSettings) -> Bank:
        settings = self.settings(prompt) if isinstance(prompt, PromptConfig) else prompt
        views = [self._view(settings, recipe_name(name, settings)) for name in settings.views]
        statistics = {key: value for view in views for key, value in view.statistics.items()}
        if settings.is_adaptive and settings.task == "node" and settings.homophily is None:
            measured = self._view(settings, "homophily").rows[0, 0]
            settings = replace(settings, homophily=float(expit(8 * (measured - 0.5))))
        return Bank(settings, [view.rows for view in views], _prior(settings), statistics)

    def _view(self, settings: PromptSettings, name: str) -> View:
        recipe = RECIPES[name]
        values = [getattr(settings, setting) for setting in recipe.settings]
        encoder = self.embeddings.key if recipe.reads_encoder else ""
        key = digest(VERSION, name, values, self.store.fingerprint, encoder, self._given_key)
        if key not in self._kept:
            self._kept[key] = self._build(settings, name, key if encoder is not None else None)
            if len(self._kept) > MAX_KEPT:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        return self._kept[key]

    def _build(self, settings: PromptSettings, name: str, cache_key: str | None) -> View:
        cache = cache_dir("views") if self.store.num_nodes >= ON_DISK_FROM else None
        path = cache / cache_key if cache and cache_key else None
        if path and path.is_dir():
            return _read(path)
        others = partial(self._view, settings)
        work = Workspace(name, self.store, self.embeddings, settings, others, self._given, cache)
        rows = RECIPES[name].build(work)
        if path is None or rows is self.embeddings.semantic or rows is self.embeddings.contextual:
            return View(rows, work.statistics)
        with atomic_folder(path) as folder:
            np.save(folder / "rows.npy", rows)
            save_file(work.statistics, folder / "statistics.safetensors")
        return _read(path)


def _prior(settings: PromptSettings) -> np.ndarray:
    """For nodes, the views that follow the edges share `homophily` between them, and the others the rest."""
    is_lesser = np.isin(settings.views, LESSER_VIEWS[settings.task]) & settings.is_adaptive
    weights = np.where(is_lesser, LESSER_WEIGHT, 1.0)
    if settings.is_adaptive and settings.task == "node" and settings.homophily is not None:
        follows = np.isin(settings.views, FOLLOWS_EDGES)
        trust = np.clip(settings.homophily, 0.01, 0.99)  # so that labels can always overrule it
        for side, share in ((follows, trust), (~follows, 1 - trust)):
            weights[side] = share * weights[side] / weights[side].sum()
    return weights / weights.sum()


def _read(folder: Path) -> View:
    try:
        return View(open_array(folder / "rows.npy"), load_file(folder / "statistics.safetensors"))
    except (OSError, SafetensorError, PGCLError) as error:
        raise PGCLError(f"The cached view in {folder} is damaged ({error}). Delete that folder.") from error


def prepare(store: GraphStore, embeddings: Embeddings, config: Config) -> Views:
    """For a link task, `store` is the split's training graph."""
    return Views(store, embeddings, config.pretrain.contextual_weight)
