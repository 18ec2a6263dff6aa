"""Every view that a prompt can read: for each kind of task, and for the paper's heads."""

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
