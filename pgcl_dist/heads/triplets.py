"""What the prompts for links share: their score (eq. 8), their loss (eq. 21) and their metrics."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.link_ends import LinkEnds, has_edges
from pgcl_dist.heads.base import LinkScorer
from pgcl_dist.storage.arrays import row_chunks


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
