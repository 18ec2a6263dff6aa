"""Scores future links: the last events of a graph, each against a random target, from the rows before it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.metrics import Evaluation, resampled_links
from pgcl_dist.graph.event_paths import events_of, last_time
from pgcl_dist.graph.events import format_time
from pgcl_dist.learner.fitting import head_of
from pgcl_dist.learner.future_links import LAST_SHARE, FutureLinks, LinkEvents, PastScores, TimedPairs
from pgcl_dist.learner.links import link_scores
from pgcl_dist.views.bank import Bank


@dataclass(frozen=True)
class FutureSplit:
    """The encoder and the views see what came before `fitted_from`, and the weights also the next period."""

    events: LinkEvents
    fitted_from: float
    scored_from: float
    scored_until: float = np.inf

    @classmethod
    def of(cls, events: LinkEvents) -> Self:
        return cls(events, events.time_at(1 - 2 * LAST_SHARE), events.time_at(1 - LAST_SHARE))

    def for_search(self) -> Self:
        """The second half of the period that is fitted on, so that a search reads none of the last."""
        return replace(
            self, scored_from=self.events.time_at(1 - 1.5 * LAST_SHARE), scored_until=self.scored_from
        )

    @property
    def scored(self) -> TimedPairs:
        return self.events.between(self.scored_from, self.scored_until)


def evaluate_future(bank: Bank, split: FutureSplit, references: bool) -> Evaluation:
    """`references` adds the score of the ordinary link prompt, which reads no times."""
    if (last_time(bank.store) or -np.inf) >= split.fitted_from:
        raise PGCLError(
            "These views were not made from the split's earlier edges, so they may leak the rest."
        )
    events, links, scorer = split.events, split.scored, head_of(bank).fit_links()
    past, both = PastScores(scorer, events), (links, events.with_other_targets(links, split.scored_until, 1))
    future = FutureLinks.fit(past, split.fitted_from, split.scored_from)
    scores, is_search = [future.scores(own, past) for own in both], split.scored_until < np.inf
    start = format_time(split.scored_from, events_of(events.store).unit)
    return Evaluation(
        description=f"{events.store.name}: {len(links.times):,} edges from {start} on",
        settings=bank.settings,
        per_task=_as_one_task(*scores),
        references={"without_times": _as_one_task(*(past(own.pairs) for own in both))} if references else {},
        tuned_parameters=scorer.tuned_parameters + len(future.pair_weights) + len(future.target_weights) + 2,
        loss_curve=scorer.losses,
        view_weights=dict(zip(bank.settings.views, scorer.view_weights, strict=True)),
        notes=[
            "Each edge is scored from all rows before it, and compared with an edge from the same source to "
            "a random target."
        ],
        resampled=resampled_links(*scores) if is_search else {},
    )


def _as_one_task(positive: np.ndarray, negative: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.array([value]) for name, value in link_scores(positive, negative).items()}
