"""Missing links of one graph. Its edges are split first, and all later stages see the training ones only."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgcl_dist.config import Config, PromptConfig, PromptSettings
from pgcl_dist.config.defaults import NO_PROMPT
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import EdgeSplit, HeldOutEdges, split_edges
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.base import LinkScorer
from pgcl_dist.heads.registry import head_of
from pgcl_dist.heads.triplets import link_scores, score_pairs
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.tasks.base import SearchSplits, Task
from pgcl_dist.tasks.evaluation import Evaluation
from pgcl_dist.tasks.resampling import resampled_links
from pgcl_dist.views.bank import Views


@dataclass(frozen=True)
class LinkSplit:
    training_fingerprint: str
    val: HeldOutEdges
    test: HeldOutEdges | None
    """A search has none, and scores `val`."""


class LinkTask(Task[LinkSplit]):
    metrics = ("auc", "ap")
    title = "links"

    def choose_type(self, chosen: str) -> str:
        pairs = list(dict.fromkeys(f"{each.source}:{each.target}" for each in self.given.relations.listed))
        wanted = (f"{chosen}:{chosen}" if chosen and ":" not in chosen else chosen).split(":")
        if not chosen and len(pairs) == 1:
            return pairs[0]
        if not {":".join(wanted), ":".join(wanted[::-1])} & set(pairs):
            raise PGCLError(
                f"Links are learnt from the edges between two types, and {self.given.name} has "
                f"{', '.join(pairs)}. Name one pair with --type or task.type, the sources first."
            )
        return ":".join(wanted)

    @cached_property
    def _split(self) -> EdgeSplit:
        return split_edges(self.store, self.config.task.split_seed, self.type)

    @property
    def training_graph(self) -> GraphStore:
        return self._split.train

    def check_settings(self, settings: PromptSettings) -> None:
        if settings.refinement:
            raise PGCLError("prompt.refinement moves class prototypes; a link task has none.")

    def check_unseen(self, frozen: FrozenEncoder) -> None:
        """Any other graph might share edges with this one, so only the split's own encoder is trusted."""
        if frozen.config.pretrain.steps and not self.is_training_graph_of(frozen):
            raise PGCLError(
                f"This encoder was not trained on the training edges of this {self.store.name} split, so it "
                "may have seen the held-out edges. Pre-train with task.kind=link and this task.split_seed, "
                "in a new `out`."
            )

    def test_split(self) -> LinkSplit:
        return LinkSplit(self.training_graph.fingerprint, self._split.val, self._split.test)

    def search_splits(self, ends: list[int]) -> SearchSplits[LinkSplit]:
        split = LinkSplit(self.training_graph.fingerprint, self._split.val, None)
        return SearchSplits([split], [1], split.val.positive.shape[1], None, [])

    def evaluate(
        self, views: Views, split: LinkSplit, prompt: PromptConfig | None, references: bool
    ) -> Evaluation:
        if views.store.fingerprint != split.training_fingerprint:
            raise PGCLError(
                "These views were not made from the split's training edges, so they may leak the rest."
            )
        edges = split.test or split.val

        def of_pairs(scorer: LinkScorer) -> tuple[np.ndarray, np.ndarray]:
            return score_pairs(scorer, edges.positive), score_pairs(scorer, edges.negative)

        def scores(scorer: LinkScorer) -> dict[str, np.ndarray]:
            return {name: np.array([value]) for name, value in link_scores(*of_pairs(scorer)).items()}

        bank, others = views.bank(self.settings(prompt)), {}
        scorer = head_of(bank).fit_links(split.val)
        if references:
            others["no_prompt"] = scores(head_of(views.bank(self.settings(NO_PROMPT))).fit_links())
        part = "test" if split.test else "validation"
        return Evaluation(
            description=f"{views.store.name}: {edges.positive.shape[1]:,} {part} edges",
            settings=bank.settings,
            per_task=scores(scorer),
            references=others,
            tuned_parameters=scorer.tuned_parameters,
            loss_curve=scorer.losses,
            view_weights=dict(zip(bank.settings.views, scorer.view_weights, strict=True)),
            notes=[leak] if (leak := search_leak(self.config)) else [],
            resampled={} if split.test else resampled_links(*of_pairs(scorer)),
        )


def search_leak(config: Config) -> str | None:
    if config.sweep.searched_split in (None, config.task.split_seed):
        return None
    return (
        f"These settings were searched on split {config.sweep.searched_split}, and some of its validation "
        f"edges are test edges of split {config.task.split_seed}. Search each split with sweep.splits."
    )
