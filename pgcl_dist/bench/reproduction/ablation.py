"""The default with one part taken away at a time."""

from typing import Any

from pgcl_dist.config.defaults import walk_share
from pgcl_dist.evaluation.tasks import Task

ENCODER_VIEWS = ("semantic", "contextual", "diffused", "fine")
NO_SHRINKAGE = 1e6


def ablations(task: Task[Any]) -> dict[str, dict[str, Any]]:
    """What is taken away, and the settings that do it. Parts that the default lacks are left out."""
    pretrain, default = task.config.pretrain, task.settings()
    if default.is_papers:
        return {}
    removals: dict[str, tuple[str, ...]] = {"the encoder, with all its views": ENCODER_VIEWS}
    removals |= {f"the {view} view": (view,) for view in default.views}
    variants: dict[str, dict[str, Any]] = {}
    for part, removed in removals.items():
        kept = [view for view in default.views if view not in removed]
        if 0 < len(kept) < len(default.views):
            variants[part] = {"prompt.views": kept}
    # Unset, these two would go with the loss that they follow.
    shares = {"pretrain.walk_positives": walk_share(task.config), "pretrain.fine_share": default.fine_share}
    switches: list[tuple[str, object, dict[str, Any]]] = [
        ("soft positives", pretrain.soft_positives, {"pretrain.soft_positives": 0, **shares}),
        ("walk positives", walk_share(task.config), {"pretrain.walk_positives": 0}),
        ("the fine channels", default.fine_share, {"pretrain.fine_share": 0}),
        ("the cross-view loss", pretrain.cross_view, {"pretrain.cross_view": False, **shares}),
        ("prompt tuning", default.epochs, {"prompt.epochs": 0}),
        ("the measured homophily", default.task == "node", {"prompt.homophily": 0.5}),
        ("centring", default.center, {"prompt.center": False}),
        ("diffusion", default.diffusion, {"prompt.diffusion": 0}),
        ("refinement", default.refinement, {"prompt.refinement": 0}),
        ("the within-class metric", default.task == "graph", {"prompt.shrinkage": NO_SHRINKAGE}),
    ]
    return variants | {part: settings for part, is_on, settings in switches if is_on}
