"""What each view is made of. No recipe can reach a label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgcl_dist.prompting import graph_views
from pgcl_dist.prompting.input_features import SMOOTHING_ROUNDS, InputFeatures
from pgcl_dist.prompting.settings import PromptSettings
from pgcl_dist.prompting.transforms import (
    center,
    diffuse,
    kernel_map,
    neighbor_mean,
    reduce,
    smooth,
    unit,
)
from pgcl_dist.prompting.workspace import Workspace

CONTRAST = 0.5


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
    return features.times(work.fitted("axes", lambda: features.denoised_axes(work.settings.components)))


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
    "graph_input": Recipe(graph_views.moments, _KERNEL),
    "graph_size": Recipe(graph_views.size, _KERNEL),
    "graph_degrees": Recipe(graph_views.degrees, _KERNEL),
    "graph_distribution": Recipe(graph_views.distribution, _KERNEL),
    "graph_subtrees": Recipe(graph_views.subtrees, _REDUCED),
}


def recipe_name(view: str, settings: PromptSettings) -> str:
    """A view has the plain recipe of its name, unless the head or the task has its own."""
    special = f"{settings.task if settings.is_adaptive else 'paper'}_{view}"
    return special if special in RECIPES else view
