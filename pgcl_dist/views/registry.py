"""Every view that a prompt can read: for each kind of task, and for the paper's heads."""

from collections.abc import Mapping

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError
from pgcl_dist.views import (
    communities,
    contrast,
    degrees,
    diffused,
    distribution,
    encoder,
    factors,
    input,
    molecules,
    profiles,
    roles,
    size,
    smoothed,
    subtrees,
    text,
    ties,
    two_hop,
    walks,
)
from pgcl_dist.views.base import View

VIEWS: dict[str, list[type[View]]] = {
    "node": [
        encoder.Semantic,
        encoder.Contextual,
        diffused.Diffused,
        diffused.Fine,
        input.Input,
        smoothed.Smoothed,
        contrast.Contrast,
        two_hop.TwoHop,
        walks.Walks,
        roles.Roles,
        roles.Balance,
        ties.Ties,
        communities.Communities,
        text.Text,
        text.SmoothedText,
    ],
    "graph": [
        encoder.GraphSemantic,
        encoder.GraphContextual,
        input.GraphInput,
        distribution.Distribution,
        subtrees.Subtrees,
        size.Size,
        degrees.Degrees,
        molecules.Fingerprint,
        molecules.Descriptors,
    ],
    "link": [
        encoder.Semantic,
        diffused.LinkDiffused,
        input.Input,
        diffused.LinkSmoothed,
        factors.Factors,
        profiles.Profiles,
    ],
    "paper": [encoder.PaperSemantic, encoder.PaperContextual],
}


def views_of(settings: PromptSettings, versions: Mapping[str, int] | None = None) -> list[type[View]]:
    """The classes of `settings.views`: of the `versions` that a saved prompt recorded, or else the latest."""
    usable, found = VIEWS["paper" if settings.is_papers else settings.task], []
    for name in settings.views:
        kind, _, argument = name.partition(":")
        by_version = {view.version: view for view in usable if view.name == kind}
        if versions is not None and versions[name] not in by_version:
            raise PGCLError(
                f"The prompt reads version {versions[name]} of the '{name}' view. Upgrade pgcl_dist."
            )
        if not by_version:
            names = ", ".join(dict.fromkeys(view.name for view in usable))
            raise PGCLError(f"A {settings.task} task has no '{name}' view. prompt.views takes {names}.")
        view = by_version[max(by_version) if versions is None else versions[name]]
        found.append(view.of(argument) if argument else view)
    return found
