"""The score (eq. 8), loss (eq. 21) and metrics of link prompts, and the adaptive head's link prompt."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pgcl_dist.console import track
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import MIN_EDGES, LinkEnds, count_edges, has_edges, split_edges
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.ops.optimizers import Adam
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.bank import Bank

NUM_TRIPLETS, SAMPLED_ROWS = 16_384, 4096
BAND_STARTS = (16, 32, 64, 128)  # each view's components are cut here into bands that share a weight
FINER_STARTS = (4, 8)  # between two types, where a few factors may be all that is not noise
DEGREE_BOUNDS = np.array([1, 2, 3, 5, 8, 16, 64])
NUM_BUCKETS = len(DEGREE_BOUNDS) + 1


def score_pairs(scorer: LinkScorer, pairs: np.ndarray) -> np.ndarray:
    """From `[2, n]` node ids to `[n]` scores."""
    scores = np.empty(pairs.shape[1], np.float32)
    for part in row_chunks(len(scores), sum(scorer.bank.widths)):
        scores[part] = np.einsum("nd,nd->n", scorer.sources(pairs[0, part]), scorer.targets(pairs[1, part]))
    return scores


def triplet_loss(positive: Tensor, negative: Tensor, temperature: float) -> Tensor:
    """Eq. 21, as a mean over the triplets."""
    return F.softplus((negative - positive) / temperature).mean()


def with_negatives(ends: LinkEnds, edges: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """`[3, n]` triplets (v, a, b): each edge (v, a) with a random target b, unless that is linked to v."""
    others = ends.targets[generator.integers(0, len(ends.targets), edges.shape[1:])]
    usable = (others != edges[0]) & ~has_edges(ends.store, edges[0], others)
    if not usable.any():
        raise PGCLError(f"{ends.store.name} is too dense for link prediction: no unlinked pair was found.")
    return np.vstack([edges, others])[:, usable]


def link_scores(positive: np.ndarray, negative: np.ndarray) -> dict[str, float]:
    """`auc` and `ap` in percent, from the scores of edges and of non-edges."""
    from sklearn.metrics import average_precision_score, roc_auc_score  # takes a second to import

    is_edge = np.repeat([1, 0], [len(positive), len(negative)])
    scores = np.concatenate([positive, negative])
    return {
        "auc": 100 * float(roc_auc_score(is_edge, scores)),
        "ap": 100 * float(average_precision_score(is_edge, scores)),
    }


@dataclass(frozen=True)
class _PairFeatures:
    """All that the adaptive score needs to know of some pairs."""

    products: Tensor  # [n, bands]
    buckets: Tensor  # [2, n]


class AdaptiveLinkScorer(nn.Module):
    """Weights on bands of each view's components, which depend on the nodes' degrees, plus a degree term.

    An edge of the graph has already pulled its ends together in every diffused view, and a missing edge has
    not. So the prompt is tuned on a copy of the graph from which the supervising edges are withheld.
    """

    def __init__(self, bank: Bank) -> None:
        super().__init__()
        self.bank, self.store = bank, bank.store
        self.ends = LinkEnds(self.store, bank.settings.type)
        starts = BAND_STARTS if self.ends.is_within_type else FINER_STARTS + BAND_STARTS
        bands = [np.diff([0, *(s for s in starts if s < width), width]) for width in bank.widths]
        self.band_widths = torch.tensor(np.concatenate(bands))
        self.view_of_band = torch.tensor(np.repeat(np.arange(len(bands)), [len(band) for band in bands]))
        self.band_shift = nn.Parameter(torch.zeros(len(self.band_widths)))
        self.gate_shift = nn.Parameter(torch.zeros(NUM_BUCKETS, len(bands)))
        self.degree_term = nn.Parameter(torch.zeros(NUM_BUCKETS, NUM_BUCKETS))
        is_tunable = bank.settings.epochs > 0 and count_edges(self.store, bank.settings.type) >= MIN_EDGES
        self.losses = self._tune() if is_tunable else []
        self.tuned_parameters = is_tunable * (
            self.band_shift.numel() + self.gate_shift.numel() + NUM_BUCKETS * (NUM_BUCKETS + 1) // 2
        )
        rows = self.sources(bank.sample(SAMPLED_ROWS))[:, :-NUM_BUCKETS]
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

    def _score(self, pairs: _PairFeatures) -> Tensor:
        scales, cells = self._scales(), pairs.buckets[0] * NUM_BUCKETS + pairs.buckets[1]
        weights = (scales[:, None] * scales).flatten(0, 1).index_select(0, cells)
        offsets = (self.degree_term + self.degree_term.T).flatten().index_select(0, cells)
        return (weights * pairs.products).sum(1) + offsets

    def _pair_features(self, bank: Bank, pairs: np.ndarray) -> _PairFeatures:
        starts = np.cumsum([0, *self.band_widths.tolist()[:-1]])
        products = [
            np.add.reduceat(bank.rows(pairs[:, part]).prod(0).numpy(), starts, axis=1)
            for part in row_chunks(pairs.shape[1], sum(bank.widths))
        ]
        return _PairFeatures(torch.from_numpy(np.concatenate(products)), _degree_buckets(bank.store, pairs))

    def _tune(self) -> list[float]:
        settings, generator = self.bank.settings, np.random.default_rng(0)
        inner = split_edges(self.store, 0, settings.type)
        bank = self.bank.with_edges_of(inner.train)
        withheld = np.hstack([inner.val.positive, inner.test.positive])
        edges = withheld[:, np.arange(NUM_TRIPLETS // 2) % withheld.shape[1]]
        # One prompt answers from either end, so it learns from both.
        back = LinkEnds(self.store, ":".join(settings.type.split(":")[::-1]))
        triplets = np.hstack(
            [with_negatives(self.ends, edges, generator), with_negatives(back, edges[::-1], generator)]
        )
        positive, negative = (self._pair_features(bank, triplets[[0, end]]) for end in (1, 2))
        parameters, losses = [self.band_shift, self.gate_shift, self.degree_term], []
        optimizer = Adam(parameters, settings.learning_rate)
        for _ in track(range(settings.epochs), "Tuning", settings.epochs):
            loss = triplet_loss(self._score(positive), self._score(negative), settings.temperature)
            losses.append(loss.item())
            optimizer.zero_grad()
            penalty = sum(parameter.square().sum() for parameter in parameters) / withheld.shape[1]
            (loss + penalty).backward()
            optimizer.step()
        return losses


def _degree_buckets(store: GraphStore, ids: np.ndarray) -> Tensor:
    degrees = store.indptr[1:][ids] - store.indptr[:-1][ids]
    return torch.from_numpy(np.searchsorted(DEGREE_BOUNDS, degrees, "right"))
