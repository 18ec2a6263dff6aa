"""Link prediction: tune a prompt on a graph's edges, and score it on held-out ones."""

from typing import Literal

import numpy as np

from pgcl_dist.config import PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import EdgeSplit, HeldOutEdges
from pgcl_dist.prompting.evaluation import Evaluation
from pgcl_dist.prompting.link_prompts import AdaptiveLinkPrompt, LinkPrompt, PaperLinkPrompt, score_pairs
from pgcl_dist.prompting.metrics import link_scores
from pgcl_dist.prompting.settings import DIVERGED, NO_PROMPT
from pgcl_dist.prompting.views import Views


def fit_link_prompt(views: Views, prompt: PromptConfig, val: HeldOutEdges | None = None) -> LinkPrompt:
    """Tune on the edges of `views.store`. The paper's prompts choose their epoch on `val`, if given."""
    store = views.store
    if store.is_graph_set or not store.num_edges:
        found = "is a set of graphs" if store.is_graph_set else "has no edges"
        raise PGCLError(f"Link prediction learns from the edges of one graph, and {store.name} {found}.")
    bank = views.bank(views.settings(prompt, is_link=True))
    fitted = (
        AdaptiveLinkPrompt(views, bank) if bank.settings.is_adaptive else PaperLinkPrompt(store, bank, val)
    )
    if not np.isfinite([*fitted.losses, *fitted.sources(np.arange(1))[0]]).all():
        raise PGCLError(DIVERGED)
    return fitted


def evaluate_links(
    views: Views,
    split: EdgeSplit,
    prompt: PromptConfig,
    on: Literal["test", "val"] = "test",
    references: bool = True,
) -> Evaluation:
    """`views` are of `split.train`. A search passes `on="val"`, and then no test edge is read."""
    if views.store.fingerprint != split.train.fingerprint:
        raise PGCLError(
            "These views were not made from the split's training edges, so they may leak the rest."
        )
    edges = split.val if on == "val" else split.test

    def scores(fitted: LinkPrompt) -> dict[str, np.ndarray]:
        measured = link_scores(score_pairs(fitted, edges.positive), score_pairs(fitted, edges.negative))
        return {name: np.array([value]) for name, value in measured.items()}

    fitted = fit_link_prompt(views, prompt, split.val)
    part = "validation" if on == "val" else "test"
    return Evaluation(
        description=f"{views.store.name}: {edges.positive.shape[1]:,} {part} edges",
        settings=fitted.bank.settings,
        per_task=scores(fitted),
        references={"no_prompt": scores(fit_link_prompt(views, NO_PROMPT))} if references else {},
        tuned_parameters=fitted.tuned_parameters,
        loss_curve=fitted.losses,
        view_weights=dict(zip(fitted.bank.settings.views, fitted.view_weights, strict=True)),
    )
