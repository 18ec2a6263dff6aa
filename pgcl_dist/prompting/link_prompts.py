"""Prompts for link prediction, tuned by the triplet loss (eq. 8 and 21)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pgcl_dist.console import track
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import MIN_EDGES, HeldOutEdges, has_edges, split_edges
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.prompting.metrics import link_scores
from pgcl_dist.prompting.prompts import BestEpoch, PaperPrompt
from pgcl_dist.prompting.views import Bank, Views
from pgcl_dist.prompting.workspace import sample_ids
from pgcl_dist.storage.arrays import row_chunks

TRIPLETS_PER_EPOCH, ADAPTIVE_TRIPLETS, VALIDATION_PAIRS = 1024, 16_384, 4096
VALIDATE_EVERY = 5
BAND_STARTS = (16, 32, 64, 128)
DEGREE_BOUNDS = np.array([1, 2, 3, 5, 8, 16, 64])
NUM_BUCKETS = len(DEGREE_BOUNDS) + 1


class LinkPrompt(Protocol):
    """The score of a pair is `sources(u) · targets(v)`. It is symmetric, and fits an inner-product index."""

    bank: Bank
    losses: list[float]
    tuned_parameters: int
    view_weights: list[float]

    def sources(self, ids: np.ndarray) -> np.ndarray: ...

    def targets(self, ids: np.ndarray) -> np.ndarray: ...


def score_pairs(prompt: LinkPrompt, pairs: np.ndarray) -> np.ndarray:
    """From `[2, n]` node ids to `[n]` scores."""
    scores = np.empty(pairs.shape[1], np.float32)
    for part in row_chunks(len(scores), sum(prompt.bank.widths)):
        scores[part] = np.einsum("nd,nd->n", prompt.sources(pairs[0, part]), prompt.targets(pairs[1, part]))
    return scores


def triplet_loss(positive: Tensor, negative: Tensor, temperature: float) -> Tensor:
    """Eq. 21, as a mean over the triplets."""
    return F.softplus((negative - positive) / temperature).mean()


def with_negatives(store: GraphStore, edges: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """`[3, n]` triplets (v, a, b): each edge (v, a) with a random b, unless that is linked to v."""
    others = generator.integers(0, store.num_nodes, edges.shape[1:])
    usable = (others != edges[0]) & ~has_edges(store, edges[0], others)
    if not usable.any():
        raise PGCLError(f"{store.name} is too dense for link prediction: no unlinked pair was found.")
    return np.vstack([edges, others])[:, usable]


class PaperLinkPrompt:
    """The cosine of two prompted rows. With `val`, the epoch is chosen by its AUC."""

    def __init__(self, store: GraphStore, bank: Bank, val: HeldOutEdges | None) -> None:
        self.bank = bank
        self.prompt = PaperPrompt(bank.settings, bank.rows(sample_ids(len(bank), VALIDATION_PAIRS))[None])
        self.tuned_parameters = self.prompt.parameters_per_task
        self.losses = self._tune(store, val) if self.tuned_parameters else []
        share = 1 / (1 + self.prompt.alpha().item() ** 2)
        self.view_weights = [share, 1 - share]

    @torch.no_grad()
    def sources(self, ids: np.ndarray) -> np.ndarray:
        return self.prompt(self.bank.rows(ids))[0].numpy()

    targets = sources

    def _tune(self, store: GraphStore, val: HeldOutEdges | None) -> list[float]:
        settings, generator, losses = self.bank.settings, np.random.default_rng(0), []
        optimizer = torch.optim.Adam(self.prompt.parameters(), settings.learning_rate, fused=True)
        best = BestEpoch(self.prompt)
        for epoch in track(range(settings.epochs + 1), "Tuning", settings.epochs + 1):
            if val and (epoch % VALIDATE_EVERY == 0 or epoch == settings.epochs):
                scores = [score_pairs(self, p[:, :VALIDATION_PAIRS]) for p in (val.positive, val.negative)]
                best.offer(torch.tensor([link_scores(*np.nan_to_num(scores))["auc"]]))
            if epoch < settings.epochs:
                entries = generator.integers(len(store.indices), size=TRIPLETS_PER_EPOCH)
                edges = np.stack(
                    [np.searchsorted(store.indptr, entries, "right") - 1, store.indices[entries]]
                )
                triplets = with_negatives(store, edges, generator)
                v, a, b = self.prompt(self.bank.rows(triplets.ravel()))[0].chunk(3)
                loss = triplet_loss((v * a).sum(1), (v * b).sum(1), settings.temperature)
                losses.append(loss.item())
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        if val:
            best.restore()
        return losses


@dataclass(frozen=True)
class _Pairs:
    """All that the adaptive score needs to know of some pairs."""

    products: Tensor  # [n, bands]
    buckets: Tensor  # [2, n]


class AdaptiveLinkPrompt:
    """Weights on bands of each view's components, which depend on the nodes' degrees, plus a degree term.

    An edge of the graph has already pulled its ends together in every diffused view, and a missing edge has
    not. So the prompt is tuned on a copy of the graph from which the supervising edges are withheld.
    """

    def __init__(self, views: Views, bank: Bank) -> None:
        self.bank, self.store = bank, views.store
        bands = [np.diff([0, *(s for s in BAND_STARTS if s < width), width]) for width in bank.widths]
        self.band_widths = torch.tensor(np.concatenate(bands))
        self.view_of_band = torch.tensor(np.repeat(np.arange(len(bands)), [len(band) for band in bands]))
        self.band_shift = nn.Parameter(torch.zeros(len(self.band_widths)))
        self.gate_shift = nn.Parameter(torch.zeros(NUM_BUCKETS, len(bands)))
        self.degree_term = nn.Parameter(torch.zeros(NUM_BUCKETS, NUM_BUCKETS))
        is_tunable = bank.settings.epochs > 0 and self.store.num_edges >= MIN_EDGES
        self.losses = self._tune(views) if is_tunable else []
        self.tuned_parameters = is_tunable * (
            self.band_shift.numel() + self.gate_shift.numel() + NUM_BUCKETS * (NUM_BUCKETS + 1) // 2
        )
        rows = self.sources(sample_ids(len(bank), VALIDATION_PAIRS))[:, :-NUM_BUCKETS]
        energy = np.add.reduceat(np.square(rows).sum(0), np.cumsum([0, *bank.widths[:-1]]))
        self.view_weights = (energy / max(energy.sum(), 1e-12)).tolist()

    def sources(self, ids: np.ndarray) -> np.ndarray:
        return self._vectors(ids, self.degree_term + self.degree_term.T)

    def targets(self, ids: np.ndarray) -> np.ndarray:
        return self._vectors(ids, torch.eye(NUM_BUCKETS))

    @torch.no_grad()
    def _vectors(self, ids: np.ndarray, degree_rows: Tensor) -> np.ndarray:
        buckets = _degree_buckets(self.store, ids)
        scales = self._scales().repeat_interleave(self.band_widths, 1)
        return torch.cat([self.bank.rows(ids) * scales[buckets], degree_rows[buckets]], 1).numpy()

    def _scales(self) -> Tensor:
        """`[degree buckets, bands]`."""
        start = torch.tensor(self.bank.prior, dtype=torch.float32).sqrt()
        return (start * self.gate_shift.exp())[:, self.view_of_band] * self.band_shift.exp()

    def _score(self, pairs: _Pairs) -> Tensor:
        scales, cells = self._scales(), pairs.buckets[0] * NUM_BUCKETS + pairs.buckets[1]
        weights = (scales[:, None] * scales).flatten(0, 1).index_select(0, cells)
        offsets = (self.degree_term + self.degree_term.T).flatten().index_select(0, cells)
        return (weights * pairs.products).sum(1) + offsets

    def _describe(self, store: GraphStore, bank: Bank, pairs: np.ndarray) -> _Pairs:
        starts = np.cumsum([0, *self.band_widths.tolist()[:-1]])
        products = [
            np.add.reduceat(bank.rows(pairs[:, part]).prod(0).numpy(), starts, axis=1)
            for part in row_chunks(pairs.shape[1], sum(bank.widths))
        ]
        return _Pairs(torch.from_numpy(np.concatenate(products)), _degree_buckets(store, pairs))

    def _tune(self, views: Views) -> list[float]:
        settings, generator = self.bank.settings, np.random.default_rng(0)
        inner = split_edges(self.store, seed=0)
        bank = Views(inner.train, views.embeddings, statistics=self.bank.statistics).bank(settings)
        withheld = np.hstack([inner.val.positive, inner.test.positive])
        edges = withheld[:, np.arange(ADAPTIVE_TRIPLETS // 2) % withheld.shape[1]]
        triplets = with_negatives(self.store, np.hstack([edges, edges[::-1]]), generator)
        positive, negative = (self._describe(inner.train, bank, triplets[[0, end]]) for end in (1, 2))
        parameters, losses = [self.band_shift, self.gate_shift, self.degree_term], []
        optimizer = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
        for _ in track(range(settings.epochs), "Tuning", settings.epochs):
            loss = triplet_loss(self._score(positive), self._score(negative), settings.temperature)
            losses.append(loss.item())
            optimizer.zero_grad()
            pull = sum(parameter.square().sum() for parameter in parameters) / withheld.shape[1]
            (loss + pull).backward()
            optimizer.step()
        return losses


def _degree_buckets(store: GraphStore, ids: np.ndarray) -> Tensor:
    degrees = store.indptr[1:][ids] - store.indptr[:-1][ids]
    return torch.from_numpy(np.searchsorted(DEGREE_BOUNDS, degrees, "right"))
