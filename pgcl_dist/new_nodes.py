"""Answers for nodes that came after the import: the ordinary pipeline, on the part of the graph near them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from pgcl_dist.console import say
from pgcl_dist.encoder.embedding import Embeddings, compute_embeddings
from pgcl_dist.graph.growth import Cutout, GrownGraph
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank, Views
from pgcl_dist.views.base import Statistics, unit
from pgcl_dist.views.encoder import Far, Near
from pgcl_dist.views.registry import views_of

BASE_BUDGET = 10_000
"""Answers for new nodes are computed on a part of the graph around them, of at least this many nodes."""
BUDGET_PER_NODE = 100
"""That part of the graph grows by this many nodes for each node that is asked about."""
CARRYING_ROUNDS = 4  # of propagation, from old nodes to new ones


class NearbyPipeline(Pipeline):
    """A pipeline on the subgraph around `rows` of a grown graph. `rows` and `labels` are renumbered to it.

    A graph within the budget is taken whole. Its answers are then those of a store with the new nodes.
    """

    def __init__(
        self, whole: Pipeline, grown: GrownGraph, rows: np.ndarray, labels: LabelRows | None = None
    ) -> None:
        nodes = grown.around(rows, BASE_BUDGET + BUDGET_PER_NODE * len(rows))
        nodes = np.union1d(nodes, labels.rows) if labels else nodes
        before, after = grown.cut(nodes)
        embeddings = compute_embeddings(whole.frozen, after, RowMapper())
        self._rest = None
        if 0 < before.num_nodes < grown.num_old:
            say(
                f"These answers are approximate: they are computed from the {after.num_nodes:,} nearest "
                "nodes, not from the whole graph."
            )
            self._rest = _RestOfGraph(whole, nodes[: before.num_nodes], before, after)
            embeddings = self._rest.completed_embeddings(embeddings)
        super().__init__(whole.frozen, whole.task, after, RowMapper(), embeddings)
        self._whole, self.ids, self.rows = whole, after.ids, nodes.searchsorted(rows)
        self.labels = labels and replace(labels, rows=nodes.searchsorted(labels.rows))

    @cached_property
    def bank(self) -> Bank:
        """The subgraph's views, under the whole graph's statistics."""
        whole = self._whole.bank
        views = Views(self.graph, self.embeddings, whole.statistics, self.mapper)
        return self._completed(views.bank(whole.settings), whole.statistics)

    def bank_of(self, prompt: FittedPrompt) -> Bank:
        bank = super().bank_of(prompt)
        return bank if bank is vars(self).get("bank") else self._completed(bank, prompt.statistics)

    def _completed(self, bank: Bank, statistics: Statistics) -> Bank:
        return self._rest.completed_bank(bank, statistics) if self._rest else bank

    def _has_codes_of(self, prompt: FittedPrompt) -> bool:
        return self._whole._has_codes_of(prompt)


@dataclass(frozen=True)
class _RestOfGraph:
    """What the graph beyond the subgraph adds to rows that are propagated, which hubs make large.

    For an old node that is its row in the store, less that in the subgraph without the new nodes. A new node
    gets it from its neighbours.
    """

    whole: Pipeline
    old: np.ndarray
    """The subgraph's old nodes, as rows of the store."""
    before: Cutout
    after: Cutout

    def completed_embeddings(self, own: Embeddings) -> Embeddings:
        def contextual() -> np.ndarray:
            return self._completed(own.contextual, self._alone.contextual, self.whole.embeddings.contextual)

        return Embeddings(own.semantic, contextual)

    def completed_bank(self, bank: Bank, statistics: Statistics) -> Bank:
        whole, blocks = self.whole, list(bank.blocks)
        alone = Views(self.before, self._alone, statistics, RowMapper())
        stored = Views(whole.graph, whole.embeddings, statistics, whole.mapper)
        for place, view in enumerate(views_of(bank.settings)):
            if view in (Near, Far):
                parts = (views.view(bank.settings, view).rows for views in (alone, stored))
                blocks[place] = unit(torch.from_numpy(self._completed(blocks[place], *parts))).numpy()
        return replace(bank, blocks=blocks)

    @cached_property
    def _alone(self) -> Embeddings:
        return compute_embeddings(self.whole.frozen, self.before, RowMapper())

    def _completed(self, rows: np.ndarray, alone: np.ndarray, stored: np.ndarray) -> np.ndarray:
        adjacency, new = Adjacency(self.after.indptr, self.after.indices), slice(len(self.old), len(rows))
        rest = np.zeros(rows.shape, np.float32)
        rest[: len(self.old)] = stored[self.old] - alone
        for _ in range(CARRYING_ROUNDS):
            rest[new] = adjacency.propagate(rest)[new]
        return rows + rest
