"""The base class of every view, and the steps that views share.

A view describes each instance (a node, or a graph of a set) by one row of numbers. It is fitted without
labels, on a sample of the instances. What it fits (means, scales and bases) are its statistics, which a saved
prompt keeps so that another graph maps into the same space.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import Moments
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import principal_axes
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import FIT_ROWS, Index, LazyRows, Rows, mapped, read, sample_ids
from pgcl_dist.ops.scaling import inverse_spread

TINY = 1e-6
LOW_WEIGHT = 0.25
"""The starting weight of a view that is usually weak. An ordinary view has 1."""
RowFunction = Callable[[Tensor], Tensor]
Statistics = Mapping[str, np.ndarray]


def unit(rows: Tensor) -> Tensor:
    """Rows of length 1. A row that is zero but for rounding stays near zero."""
    return F.normalize(rows, dim=1, eps=TINY)


def sample_of(store: GraphStore, types: str, limit: int = FIT_ROWS) -> np.ndarray:
    """A fixed sample of at most `limit` instances of these types, or of any type if `types` is empty."""
    if not types:
        return sample_ids(store.num_instances, limit)
    nodes = np.flatnonzero(store.is_of(types))
    return nodes[sample_ids(len(nodes), limit)]


def unchanged(rows: Tensor) -> Tensor:
    return rows


@dataclass(frozen=True)
class BuiltView:
    rows: np.ndarray
    """`[instances, channels]`. On a large graph they are memory-mapped, and float16 if of length 1."""
    statistics: Statistics
    """The means, scales and bases behind the rows. With them, another graph maps into the same space."""


@dataclass(frozen=True)
class ViewInputs:
    """Everything that a view may read. It holds no labels."""

    store: GraphStore
    adjacency: Adjacency
    embeddings: Embeddings
    settings: PromptSettings
    sources: Mapping[type["View"], BuiltView]
    saved: Statistics | None
    """Statistics of a saved prompt, to use instead of fitting."""
    moments: Moments | None = None
    fitted_on: np.ndarray | None = None
    """The instances, if they are nodes at times of their own, and those of them that may be fitted on."""


class View(ABC):
    """One label-free description of every instance.

    A subclass implements `describe`, and may replace `normalizer`. It computes each statistic through
    `fitted`, so that the statistic is saved with a prompt.
    """

    name: ClassVar[str]
    """As `prompt.views` lists it. Saved prompts read views by name, so a changed view needs a new one."""
    prefix: ClassVar[str] = ""
    """Keeps apart the statistics of views that share a name."""
    settings_read: ClassVar[tuple[str, ...]] = ("components", "center")
    """The fields of `PromptSettings` that change its rows. They are part of its cache key."""
    reads_encoder: ClassVar[bool] = False
    sources: ClassVar[tuple[type["View"], ...]] = ()
    """The views that it reads through `source_rows`."""
    follows_edges: ClassVar[bool] = False
    """Whether it averages over neighbours, and so helps only where neighbours are alike."""
    is_structure: ClassVar[bool] = False
    """Whether it reads the edges alone."""
    suits_heterophily: ClassVar[bool] = False
    """Whether this view of structure gets extra weight where neighbours are not alike."""
    downweight_if_homophilous: ClassVar[bool] = False
    """Whether its prior weight falls as homophily rises, where its smoothed twin is better."""
    weight: ClassVar[float] = 1.0
    """Relative to the other views, before any label is read."""
    weight_setting: ClassVar[str | None] = None
    """The field of `PromptSettings` that `weight` is multiplied by, in a bank for node classes."""
    describes: ClassVar[str | None] = None
    """`content`, `community` or `role`, if it is one of the views that `prompt.follows` favours."""
    argument: ClassVar[str] = ""
    """What follows the colon of a name such as `ties:out`."""
    own_type: ClassVar[str | None] = None
    """The type of the nodes that it describes, if that is not the task's."""

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        """The view `name:argument`. Only some take one."""
        raise PGCLError(f"The view '{cls.name}' takes no argument, and was given '{argument}'.")

    @classmethod
    @cache
    def variant(cls, argument: str, **attributes: Any) -> type[Self]:
        """The subclass for the view `name:argument`, with these class attributes replaced."""
        named = {"name": f"{cls.name}:{argument}", "argument": argument, "__module__": cls.__module__}
        return type(cls.__name__, (cls,), named | attributes)

    def __init__(self, inputs: ViewInputs) -> None:
        self.store, self.adjacency, self.embeddings = inputs.store, inputs.adjacency, inputs.embeddings
        self.settings, self._sources, self._saved = inputs.settings, inputs.sources, inputs.saved
        self.statistics: dict[str, np.ndarray] = {}

    @abstractmethod
    def describe(self) -> Rows:
        """The `[instances, channels]` rows before they are normalised. They may be computed lazily."""

    def normalizer(self, z: Rows) -> RowFunction:
        """A function that gives rows of length 1, or else `unchanged`."""
        return self.centering(z)

    def stored_rows(self) -> np.ndarray | None:
        """The view itself, where it exists already and a copy would only cost space."""
        return None

    def fit(self) -> Self:
        """Learn the statistics, from a sample of the instances."""
        described = self.describe()
        normalize = self.normalizer(described)
        self.rows, self.has_unit_rows = mapped(normalize, described), normalize is not unchanged
        if self.node_type and len(self.rows) == self.store.num_nodes:
            self.rows = _only_of(self.store, self.node_type, self.rows)
        return self

    def transform(self, index: Index) -> Tensor:
        """The finished `[n, channels]` rows of the instances `index`. Call `fit` first."""
        return read(self.rows, index)

    def __getstate__(self) -> dict[str, object]:
        return {"rows": self.rows}  # a worker only transforms

    def fitted(self, step: str, fit: Callable[[], np.ndarray], dtype: type = np.float32) -> np.ndarray:
        """The statistic called `step`: the saved prompt's if there is one, and else the result of `fit`."""
        key = f"{self.prefix}{self.name}.{step}"
        if self._saved is not None and key not in self._saved:
            raise PGCLError(f"The saved prompt is damaged: it lacks '{key}'.")
        value = fit() if self._saved is None else self._saved[key]
        self.statistics[key] = np.array(value, dtype, order="C", ndmin=1)
        return self.statistics[key]

    @property
    def node_type(self) -> str:
        """The type of the nodes that it describes and is fitted on. Other nodes get zero rows."""
        return self.settings.type if self.own_type is None else self.own_type

    def sample(self, z: Rows, limit: int = FIT_ROWS) -> np.ndarray:
        """The rows that statistics are fitted on."""
        ids = sample_of(self.store, self.node_type, limit) if self.node_type else sample_ids(len(z), limit)
        return read(z, ids).numpy()

    def source_rows(self, view: type["View"]) -> np.ndarray:
        """The rows of one of `sources`, which are built once for all that read them."""
        built = self._sources[view]
        self.statistics |= built.statistics
        return built.rows

    def centering(self, z: Rows, step: str = "center") -> RowFunction:
        """Normalise, subtract the mean (if `prompt.center`), normalise."""
        if not self.settings.center:
            return unit
        mean = self.fitted(step, lambda: self.sample(mapped(unit, z)).mean(0, dtype=np.float64))
        return lambda rows: unit(unit(rows) - torch.as_tensor(mean))

    def centering_nonzero(self, z: Rows) -> RowFunction:
        """Like `centering`, but zero rows (nothing is known) stay zero and do not count in the mean."""

        def mean_of_known() -> np.ndarray:
            rows = self.sample(mapped(unit, z))
            return rows.sum(0, dtype=np.float64) / max(rows.any(1).sum(), 1) * self.settings.center

        mean = self.fitted("center", mean_of_known)
        return lambda rows: unit(unit(rows) - torch.as_tensor(mean)) * rows.any(1, keepdim=True)

    def pca(self, z: Rows) -> RowFunction:
        """A function that projects normalised rows on their leading principal components, at length 1."""
        sample = cache(lambda: self.sample(mapped(unit, z)))
        mean = self.fitted("mean", lambda: sample().mean(0, dtype=np.float64) * self.settings.center)
        axes = self.fitted("axes", lambda: principal_axes(sample() - mean, self.settings.components))
        return lambda rows: unit((unit(rows) - torch.as_tensor(mean)) @ torch.as_tensor(axes))

    def centered(self, z: Rows) -> LazyRows:
        return mapped(self.centering(z), z)

    def diffused(self, z: Rows) -> Rows:
        """`z` after `prompt.diffusion` rounds of personalised PageRank."""
        return self.adjacency.diffuse(z, self.settings.diffusion, self.settings.restart)


def _only_of(store: GraphStore, types: str, rows: LazyRows) -> LazyRows:
    """The rows of other types are zero, and a range that has only those costs nothing."""
    width = rows.shape[1]

    def compute(index: Index) -> Tensor:
        is_own = store.is_of(types, index)
        if not is_own.any():
            return torch.zeros(len(is_own), width)
        return read(rows, index) * torch.as_tensor(is_own)[:, None]

    return replace(rows, compute=compute)


def nystroem_map(
    view: View, z: Rows, num_landmarks: int, count: int, bandwidth: float, standardize: bool = True
) -> RowFunction:
    """Fit a Nyström map on `z`: dot products of its outputs approximate a Gaussian kernel.

    The function that is returned maps `[n, d]` rows to at most `count` channels. The kernel's width is
    `bandwidth` times the median squared distance between landmarks. `view` keeps the statistics.
    """
    from scipy.spatial.distance import cdist  # it takes a while

    scale = view.fitted("scale", lambda: inverse_spread(view.sample(z)) if standardize else np.ones(1))
    landmarks = view.fitted("landmarks", lambda: view.sample(z, num_landmarks) * scale)
    distances = cache(lambda: cdist(landmarks, landmarks, "sqeuclidean"))

    def typical_distance() -> np.ndarray:
        apart = distances()[distances() > TINY]
        return np.median(apart) if len(apart) else np.ones(1)

    def whitening() -> np.ndarray:
        values, vectors = np.linalg.eigh(np.exp(-distances() / width))
        kept = np.flatnonzero(values > 1e-4 * values[-1])[::-1][:count]
        return vectors[:, kept] / np.sqrt(values[kept])

    def features(rows: torch.Tensor) -> torch.Tensor:
        points, centres = (rows * torch.as_tensor(scale)).double(), torch.as_tensor(landmarks).double()
        squares = points.square().sum(1, keepdim=True) + centres.square().sum(1)
        kernel = squares.addmm_(points, centres.T, beta=-1 / width, alpha=2 / width).exp_()
        return (kernel @ torch.as_tensor(basis).double()).float()

    width = (bandwidth * view.fitted("width", typical_distance)).item()
    basis = view.fitted("basis", whitening)
    return features
