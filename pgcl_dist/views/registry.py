"""Every view that a prompt can read, and which of them a graph gets by default."""

from collections.abc import Sequence
from dataclasses import replace

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.views import content, encoder, graph_sets, history, links, structure, vectors
from pgcl_dist.views.base import View
from pgcl_dist.views.paths import name_of, path_named
from pgcl_dist.views.vectors import VectorView

# The views of each kind of task, and those of the paper's heads.
VIEWS: dict[str, list[type[View]]] = {
    "node": [
        encoder.Semantic,
        encoder.Near,
        encoder.Far,
        encoder.Contextual,
        encoder.Diffused,
        encoder.Fine,
        content.Input,
        content.Smoothed,
        content.Contrast,
        content.TwoHop,
        content.Walks,
        structure.Roles,
        structure.Balance,
        structure.Ties,
        structure.Communities,
        history.History,
        vectors.Text,
        vectors.SmoothedText,
    ],
    "graph": [
        encoder.GraphSemantic,
        encoder.GraphContextual,
        content.GraphInput,
        graph_sets.Distribution,
        graph_sets.Subtrees,
        graph_sets.Size,
        graph_sets.Degrees,
        vectors.Fingerprint,
        vectors.Descriptors,
    ],
    "link": [
        encoder.LinkSemantic,
        encoder.LinkDiffused,
        content.Input,
        encoder.LinkSmoothed,
        links.Factors,
        links.Profiles,
    ],
    "paper": [encoder.PaperSemantic, encoder.PaperContextual],
}
MAX_DIRECTIONS = 8
"""By default, at most this many directions of relations get views, those with the most edges."""
MAX_LONG_PATHS = 4
"""By default, at most this many two-step paths to another type get views."""
STRUCTURE = ("roles", "ties", "communities")


def views_of(settings: PromptSettings) -> list[type[View]]:
    """The classes of `settings.views`."""
    usable = {view.name: view for view in VIEWS["paper" if settings.is_papers else settings.task]}
    found = []
    for name in settings.views:
        kind, _, argument = name.partition(":")
        if kind not in usable:
            raise PGCLError(
                f"A {settings.task} task has no '{name}' view. prompt.views takes {', '.join(usable)}."
            )
        found.append(usable[kind].of(argument) if argument else usable[kind])
    return found


def with_default_views(store: GraphStore, settings: PromptSettings, use_defaults: bool) -> PromptSettings:
    """`settings` with the default views for the graph's types, relations, features and vectors.

    Without `use_defaults` the user has named the views, which are then only checked against the graph.
    """
    source, _, target = settings.type.partition(":")
    if not use_defaults:
        _check_paths(store, settings)
        return settings
    if target not in ("", source):
        described = (f"profiles:{name}" for name in (target, source) if _has_features(store, name))
        return replace(settings, views=("semantic", "diffused", "factors", *described))
    views = settings.views
    if settings.task == "node":
        views = (*_feature_views(store, settings), *STRUCTURE, *_path_views(store, source))
        views += (history.History.name,) * (store.events is not None)
    return replace(settings, views=(*views, *_vector_views(store, settings)))


def _vector_views(store: GraphStore, settings: PromptSettings) -> list[str]:
    return [
        view.name
        for view in VIEWS[settings.task]
        if issubclass(view, VectorView) and view.suits(store, settings.type)
    ]


def _has_features(store: GraphStore, name: str) -> bool:
    return not store.type_named(name).is_structural


def _feature_views(store: GraphStore, settings: PromptSettings) -> list[str]:
    """The default views, less those that mean nothing without features or between different types."""
    left_out = {"contrast", "two_hop"} if settings.type else set()
    if not _has_features(store, settings.type):
        left_out |= {"input", "contrast"}
    return [name for name in settings.views if name not in left_out]


def _path_views(store: GraphStore, start: str) -> list[str]:
    """The names of the `balance`, `walks` and `ties` views for nodes of the type `start`."""
    if store.relations.is_plain:
        return []
    first = _directions_from(store, start)[:MAX_DIRECTIONS]
    away = [direction for direction in first if direction.end != start and direction.sign > 0]
    onward = [
        (direction, then)
        for direction in away
        for then in _directions_from(store, direction.end)
        if then.end != start
    ]
    short, long = [(direction,) for direction in first], onward[:MAX_LONG_PATHS]
    back = [(direction, direction.reversed) for direction in away]
    walks = [path for path in (*short, *back, *long) if _has_features(store, path[-1].end)]
    weighted = {relation.title for relation in store.relations.listed if relation.is_weighted}
    differ = len(first) > 1 or any(
        direction.relation in weighted for direction in first
    )  # from all edges taken alike
    named: list[tuple[str, Sequence[Sequence[DirectedRelation]]]] = [
        ("walks", walks),
        ("ties", short * differ + long),
    ]
    return ["balance"] * differ + [f"{kind}:{name_of(*path)}" for kind, paths in named for path in paths]


def _directions_from(store: GraphStore, start: str) -> list[DirectedRelation]:
    """The directions that leave the type `start`. Those with the most edges come first."""
    counts = {
        direction: relation.num_positive if direction.sign > 0 else relation.num_negative
        for relation in store.relations.listed
        for direction in relation.directions
    }
    return sorted(
        (direction for direction in counts if direction.start == start),
        key=lambda direction: -counts[direction],
    )


def _check_paths(store: GraphStore, settings: PromptSettings) -> None:
    known = [direction.name for direction in store.relations.directions]
    titles = {relation.title for relation in store.relations.listed}
    for name in settings.views:
        kind, _, argument = name.partition(":")
        if kind == "input" and argument not in ("", settings.type):
            raise PGCLError(f"The view {name} describes another type. Reach its features with walks:PATH.")
        path = path_named(argument) if argument and kind in ("walks", "ties") else []
        for direction in path:
            if direction.relation not in titles:
                raise PGCLError(
                    f"{store.name} has no direction '{direction.name}' for the view {name}."
                    f"{did_you_mean(direction.name, known)} Its directions are {', '.join(known)}."
                )
        if path and path[0].start != settings.type:
            raise PGCLError(f"The view {name} starts at the type {path[0].start}, not at {settings.type}.")
