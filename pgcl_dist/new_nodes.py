"""Answers for nodes that came after the import: the ordinary pipeline, on the part of the graph near them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pgcl_dist.console import say
from pgcl_dist.encoder.embedding import Embeddings, compute_embeddings
from pgcl_dist.graph.growth import Cutout, GrownGraph
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank, Views

BASE_BUDGET, BUDGET_PER_NODE = 10_000, 100  # nodes of the cut-out
CARRYING_ROUNDS = 4  # of propagation, by which new nodes get the far part of their neighbours' embeddings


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
        if 0 < before.num_nodes < grown.num_old:
            say(f"These answers are approximate: they come from the {after.num_nodes:,} nearest nodes.")
            embeddings = _with_far_part(embeddings, whole, nodes[: before.num_nodes], before, after)
        super().__init__(whole.frozen, whole.task, after, RowMapper(), embeddings)
        self._whole, self.ids, self.rows = whole, after.ids, nodes.searchsorted(rows)
        self.labels = labels and replace(labels, rows=nodes.searchsorted(labels.rows))

    @cached_property
    def bank(self) -> Bank:
        """The subgraph's views, under the whole graph's statistics."""
        bank = self._whole.bank
        views = Views(self.graph, self.embeddings, bank.statistics, self.mapper)
        return views.bank(bank.settings)

    def _has_codes_of(self, prompt: FittedPrompt) -> bool:
        return self._whole._has_codes_of(prompt)


def _with_far_part(
    near: Embeddings, whole: Pipeline, old: np.ndarray, before: Cutout, after: Cutout
) -> Embeddings:
    """`near`, the subgraph's embeddings, plus what the rest of the graph adds to them, which hubs make large.

    For an old node that is its embedding in the store, less that in the subgraph without the new nodes. A new
    node gets it from its neighbours.
    """
    alone, stored = compute_embeddings(whole.frozen, before, RowMapper()), whole.embeddings
    adjacency, new = Adjacency(after.indptr, after.indices), slice(len(old), after.num_nodes)

    def completed(view: str) -> np.ndarray:
        rows = getattr(near, view)
        far = np.zeros(rows.shape, np.float32)
        far[: len(old)] = getattr(stored, view)[old] - getattr(alone, view)
        for _ in range(CARRYING_ROUNDS):
            far[new] = adjacency.propagate(far)[new]
        return rows + far

    return Embeddings(completed("semantic"), completed("contextual"))
