"""The paper's prompts for links."""

import numpy as np
import torch
from torch import nn

from pgcl_dist.console import track
from pgcl_dist.graph.edge_split import HeldOutEdges, edges_between
from pgcl_dist.graph.link_ends import LinkEnds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.optimizers import Adam
from pgcl_dist.heads.paper_prompt import BestEpoch, PaperPrompt
from pgcl_dist.heads.triplets import link_scores, score_pairs, triplet_loss, with_negatives
from pgcl_dist.views.bank import Bank

TRIPLETS_PER_EPOCH, VALIDATION_PAIRS, VALIDATE_EVERY = 1024, 4096, 5


class PaperLinkScorer(nn.Module):
    """The cosine of two prompted rows. With `val`, the epoch is chosen by its AUC."""

    def __init__(self, bank: Bank, val: HeldOutEdges | None) -> None:
        super().__init__()
        self.bank = bank
        self.prompt = PaperPrompt(bank.settings, bank.rows(bank.sample(VALIDATION_PAIRS))[None])
        self.tuned_parameters = self.prompt.parameters_per_task
        self.losses = self._tune(bank.store, val) if self.tuned_parameters and bank.settings.epochs else []
        self.view_weights = self.prompt.view_weights()[0].tolist()

    @torch.no_grad()
    def sources(self, ids: np.ndarray) -> np.ndarray:
        return self.prompt(self.bank.rows(ids))[0].numpy()

    targets = sources

    def _tune(self, store: GraphStore, val: HeldOutEdges | None) -> list[float]:
        settings, generator, losses = self.bank.settings, np.random.default_rng(0), []
        optimizer = Adam(self.prompt.parameters(), settings.learning_rate)
        best, ends = BestEpoch(self.prompt), LinkEnds(store, settings.type)
        typed = np.hstack(list(edges_between(store, ends.types))) if ends.types else None
        for epoch in track(range(settings.epochs + 1), "Tuning", settings.epochs + 1):
            if val and (epoch % VALIDATE_EVERY == 0 or epoch == settings.epochs):
                scores = [score_pairs(self, p[:, :VALIDATION_PAIRS]) for p in (val.positive, val.negative)]
                best.offer(torch.tensor([link_scores(*np.nan_to_num(scores))["auc"]]))
            if epoch < settings.epochs:
                edges = (
                    _any_edges(store, generator)
                    if typed is None
                    else generator.choice(typed, TRIPLETS_PER_EPOCH, axis=1)
                )
                triplets = with_negatives(ends, edges, generator)
                v, a, b = self.prompt(self.bank.rows(triplets.ravel()))[0].chunk(3)
                loss = triplet_loss((v * a).sum(1), (v * b).sum(1), settings.temperature)
                losses.append(loss.item())
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        if val:
            best.restore()
        return losses


def _any_edges(store: GraphStore, generator: np.random.Generator) -> np.ndarray:
    entries = generator.integers(len(store.indices), size=TRIPLETS_PER_EPOCH)
    return np.stack([np.searchsorted(store.indptr, entries, "right") - 1, store.indices[entries]])
