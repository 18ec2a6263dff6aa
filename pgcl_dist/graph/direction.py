"""Whether a relation is directed, where nobody has said. An undirected edge is often listed only once."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.relations import Relations
from pgcl_dist.ops.randomness import mix

STANDARD_ERRORS, STRAY_SHARE = 4.0, 0.005
FLOW_ROUNDS, FLOW_MARGIN, MAX_FLOW_EDGES = 30, 1.15, 2_000_000


def tell_direction(
    relations: Relations, relation: int, id_ranks: Callable[[], Iterable[np.ndarray]]
) -> tuple[bool, str]:
    """With the reason in words. `id_ranks` gives each node's place under each usual order of ids."""
    ins, outs = np.zeros((2, relations.num_nodes), np.int32)
    count, unequal, has_reply = 0, 0, False
    for nodes in relations.node_chunks():
        rows = relations.entries(relation, nodes)
        is_out, is_in = rows.data.real != 0, rows.data.imag != 0
        count, unequal = count + rows.nnz, unequal + int((rows.data.real != rows.data.imag).sum())
        has_reply |= bool((is_out & is_in).any())
        for counts, is_counted in ((outs, is_out), (ins, is_in)):
            counts[nodes] = np.diff(np.append(0, is_counted.cumsum())[rows.indptr])
    if unequal <= STRAY_SHARE * count:
        return False, f"{'nearly all are' if unequal else 'each is'} listed from both ends"
    if has_reply:
        return True, "some have a reverse and some do not, or one of another weight"

    def edges() -> Iterator[np.ndarray]:
        return (chunk.pairs for chunk in relations.edge_chunks(relation))

    ranks = list(id_ranks())
    if not (_is_unbalanced(ins, outs) or (outs.sum() <= MAX_FLOW_EDGES and _has_flow(edges(), ranks[0]))):
        return False, "each is listed once, and which end comes first looks like chance"
    if not _is_two_sided(ins, outs) and any(_follows(rank, edges()) for rank in ranks):
        return False, "each is listed once, with its ends in the order of their ids"
    return True, "each is listed once, and which end comes first is not chance"


def _is_two_sided(ins: np.ndarray, outs: np.ndarray) -> bool:
    """Senders and receivers, whose ids may well be numbered one group after the other."""
    return not ((ins > 0) & (outs > 0)).any()


def _follows(rank: np.ndarray, edges: Iterable[np.ndarray]) -> bool:
    return len({bool(up) for pairs in edges for up in np.unique(rank[pairs[0]] < rank[pairs[1]])}) == 1


def _is_unbalanced(ins: np.ndarray, outs: np.ndarray) -> bool:
    """Whether in- and out-degrees differ by more than a coin toss for each edge would make them."""
    degrees, excess = (values[ins + outs > 1].astype(np.float64) for values in (ins + outs, ins - outs))
    surplus, variance = (excess**2 / degrees - 1).sum(), (2 - 2 / degrees).sum()
    return bool(surplus > STANDARD_ERRORS * np.sqrt(variance))


def _has_flow(edges: Iterable[np.ndarray], rank: np.ndarray) -> bool:
    """Whether edges run round between groups, which leaves degrees balanced but shows in the spectrum."""
    source, target = rank[np.hstack(list(edges))]
    count, scale = len(rank), np.bincount(np.append(source, target), minlength=len(rank)) + 1.0
    weights = (scale[source] * scale[target]) ** -0.5
    tossed = np.where(mix(mix(1, source), target) & 1, weights, -weights)

    def largest_singular_value(values: np.ndarray) -> float:
        matrix = sp.csr_array((values, (source, target)), (count, count))
        skew, vector = matrix - matrix.T, np.random.default_rng(0).standard_normal(count)
        for _ in range(FLOW_ROUNDS):
            vector = skew @ (vector / (np.linalg.norm(vector) + 1e-30))
        return float(np.linalg.norm(vector))

    return largest_singular_value(weights) > FLOW_MARGIN * largest_singular_value(tossed)
