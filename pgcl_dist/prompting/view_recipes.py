"""What each view is made of. No recipe can reach a label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgcl_dist.prompting.input_features import SMOOTHING_ROUNDS, InputFeatures
from pgcl_dist.prompting.settings import PromptSettings
from pgcl_dist.prompting.transforms import (
    center,
    diffuse,
    graph_means,
    kernel_map,
    neighbor_mean,
    reduce,
    smooth,
    unit,
)
from pgcl_dist.prompting.workspace import Workspace

CONTRAST = 0.5
DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128])


@dataclass(frozen=True)
class Recipe:
    build: Callable[[Workspace], np.ndarray]
    settings: tuple[str, ...] = ()
    """The settings that the rows depend on, which key their cache."""
    reads_encoder: bool = False


def _semantic_as_in_paper(work: Workspace) -> np.ndarray:
    z = work.embeddings.semantic
    return center(work, z) if work.settings.center else z


def _contextual_as_in_paper(work: Workspace) -> np.ndarray:
    z = work.embeddings.contextual
    if not work.settings.center:
        return diffuse(work, z)
    return center(work, diffuse(work, center(work, z)), "second_center")


def _components(work: Workspace) -> np.ndarray:
    features = InputFeatures(work)
    return features.times(work.fitted("axes", lambda: features.axes(work.settings.components)))


def _smoothed_components(work: Workspace) -> np.ndarray:
    features = InputFeatures(work)
    axes = work.fitted("axes", lambda: features.smoothed_axes(work.settings.components))
    return smooth(work, features.times(axes), SMOOTHING_ROUNDS)


def _homophily(work: Workspace) -> np.ndarray:
    return work.fitted("value", InputFeatures(work).homophily)[None]


def _diffused(source: str) -> Callable[[Workspace], np.ndarray]:
    return lambda work: center(work, diffuse(work, work.other(source)))


def _smoothed(work: Workspace) -> np.ndarray:
    return center(work, diffuse(work, center(work, work.other("smoothed_components"))), "second_center")


def _contrast(work: Workspace) -> np.ndarray:
    z = work.other("input")
    return center(
        work, work.map(lambda own, around: own - CONTRAST * unit(around), z, neighbor_mean(work, z))
    )


def _two_hop(work: Workspace) -> np.ndarray:
    return center(work, neighbor_mean(work, work.map(unit, neighbor_mean(work, work.other("input")))))


def _graph_input(work: Workspace) -> np.ndarray:
    """The mean and the spread of each feature over a graph's nodes."""
    features, width = InputFeatures(work), work.store.num_features
    if width <= work.settings.components:
        z = features.times(np.eye(width, dtype=np.float32))
    else:
        z = features.times(work.fitted("axes", lambda: features.axes(work.settings.components)))
    means = graph_means(work, lambda nodes: z[nodes])
    squares = graph_means(work, lambda nodes: np.square(z[nodes]))
    moments = work.map(
        lambda m, s: np.hstack([m, np.sqrt(np.maximum(s - m * m - 1e-5 * s, 0))]), means, squares
    )
    return kernel_map(work, moments)


def _graph_size(work: Workspace) -> np.ndarray:
    assert work.store.graph_ptr is not None
    sizes, degrees = (
        np.diff(work.store.graph_ptr)[:, None],
        graph_means(work, lambda nodes: work.degrees[nodes]),
    )
    return kernel_map(
        work, work.map(lambda size, degree: np.log1p(np.hstack([size, degree])), sizes, degrees)
    )


def _graph_degrees(work: Workspace) -> np.ndarray:
    """The cumulative histogram of a graph's degrees, in which near degrees count as alike."""

    def buckets(nodes: slice) -> np.ndarray:
        return np.searchsorted(DEGREE_BOUNDS, work.degrees[nodes], "right") <= np.arange(
            len(DEGREE_BOUNDS) + 1
        )

    return kernel_map(work, graph_means(work, buckets), standardize=False)


_REDUCED = ("components", "center")
_DIFFUSED = (*_REDUCED, "diffusion", "restart")
_KERNEL = (*_REDUCED, "bandwidth")
RECIPES = {
    "paper_semantic": Recipe(_semantic_as_in_paper, ("center",), True),
    "paper_contextual": Recipe(_contextual_as_in_paper, ("center", "diffusion", "restart"), True),
    "components": Recipe(_components, ("components",)),
    "smoothed_components": Recipe(_smoothed_components, ("components",)),
    "homophily": Recipe(_homophily),
    "semantic": Recipe(lambda work: reduce(work, work.embeddings.semantic), _REDUCED, True),
    "contextual": Recipe(lambda work: reduce(work, work.embeddings.contextual), _REDUCED, True),
    "diffused": Recipe(_diffused("contextual"), _DIFFUSED, True),
    "input": Recipe(lambda work: center(work, work.other("components")), _REDUCED),
    "smoothed": Recipe(_smoothed, _DIFFUSED),
    "contrast": Recipe(_contrast, _REDUCED),
    "two_hop": Recipe(_two_hop, _REDUCED),
    "link_diffused": Recipe(_diffused("semantic"), _DIFFUSED, True),
    "link_smoothed": Recipe(_diffused("input"), _DIFFUSED),
    "graph_semantic": Recipe(lambda work: kernel_map(work, work.embeddings.semantic), _KERNEL, True),
    "graph_contextual": Recipe(lambda work: kernel_map(work, work.embeddings.contextual), _KERNEL, True),
    "graph_input": Recipe(_graph_input, _KERNEL),
    "graph_size": Recipe(_graph_size, _KERNEL),
    "graph_degrees": Recipe(_graph_degrees, _KERNEL),
}


def recipe_name(view: str, settings: PromptSettings) -> str:
    """A view has the plain recipe of its name, unless the head or the task has its own."""
    special = f"{settings.task if settings.is_adaptive else 'paper'}_{view}"
    return special if special in RECIPES else view
