"""The weight of each view of a node bank before any label is read."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pgcl_dist.config import PromptSettings
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.views.base import View
from pgcl_dist.views.evidence import Evidence
from pgcl_dist.views.homophily import Homophily

LEAST_STRUCTURE, MOST_STRUCTURE = 0.05, 0.85
USUAL_HOMOPHILY = 0.75  # where a node's neighbours have no features like its own to measure it by


def with_measures(
    store: GraphStore,
    settings: PromptSettings,
    views: list[type[View]],
    measure: Callable[[type[View]], float],
) -> PromptSettings:
    """With `homophily` and `structure`, where they are unset."""
    is_bare = store.type_named(settings.type).is_structural
    homophily, structure = settings.homophily, settings.structure
    if homophily is None:
        homophily = USUAL_HOMOPHILY if settings.type or is_bare else measure(Homophily)
    if structure is None and any(view.is_structure for view in views):
        has_others = not all(kind.is_structural for kind in store.types)
        evidence = 0.5 * has_others if is_bare else measure(Evidence)
        structure = MOST_STRUCTURE - (MOST_STRUCTURE - LEAST_STRUCTURE) * evidence
    return replace(settings, homophily=homophily, structure=structure)


def shared_out(views: list[type[View]], settings: PromptSettings) -> np.ndarray:
    """Views of structure share `structure`. Of the rest, those that follow the edges share `homophily`."""
    weights = np.array([view.weight for view in views])
    flags = [(view.is_structure, view.follows_edges, view.needs_no_homophily) for view in views]
    is_structure, follows, stands_in = np.array(flags).T
    # Never all, so that labels can overrule them.
    trust, structure = np.clip([settings.homophily or 0, settings.structure or 0], 0.01, 0.99)
    weights = weights * np.where([view.gives_way for view in views], (1 - trust) ** 2, 1)

    def shares(own: np.ndarray) -> np.ndarray:
        return own / (own.sum() or 1)

    without_edges = np.where(stands_in, 1, weights * ~(follows | is_structure))
    rest = trust * shares(weights * (follows & ~is_structure)) + (1 - trust) * shares(without_edges)
    return structure * shares(weights * is_structure) + (1 - structure) * shares(rest)
