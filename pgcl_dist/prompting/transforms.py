"""Label-free steps from one array of rows to the next. Each streams, and fits what it needs on a sample."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from pgcl_dist.console import progress
from pgcl_dist.ops.propagation import propagate
from pgcl_dist.prompting.workspace import Workspace, sample_ids, sample_rows
from pgcl_dist.storage.arrays import row_chunks

LANDMARKS = 256
TINY = 1e-6


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows of length 1. A row that is zero but for rounding stays near zero."""
    return rows / np.maximum(np.sqrt(np.einsum("nd,nd->n", rows, rows)), TINY)[:, None]


def center(work: Workspace, z: np.ndarray, step: str = "center") -> np.ndarray:
    """Normalise, subtract the mean (if `prompt.center`), normalise."""
    if not work.settings.center:
        return work.map(unit, z)
    mean = work.fitted(step, lambda: unit(sample_rows(z)).mean(0, dtype=np.float64))
    return work.map(lambda rows: unit(unit(rows) - mean), z)


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """`[channels, count]`, by falling variance about zero."""
    return np.linalg.eigh((rows.T @ rows).astype(np.float64))[1][:, ::-1][:, :count].astype(np.float32)


def reduce(work: Workspace, z: np.ndarray) -> np.ndarray:
    """The leading principal components of the normalised rows."""
    mean = work.fitted("mean", lambda: unit(sample_rows(z)).mean(0, dtype=np.float64) * work.settings.center)
    axes = work.fitted("axes", lambda: principal_axes(unit(sample_rows(z)) - mean, work.settings.components))
    return work.map(lambda rows: unit((unit(rows) - mean) @ axes), z)


def smooth(work: Workspace, z: np.ndarray, rounds: int, restart: float = 0.0) -> np.ndarray:
    """`rounds` times `h = (1 - restart) Â h + restart z`."""
    h, buffers = z, [work.empty(*z.shape) for _ in range(min(rounds, 2))]
    with progress("Diffusing", rounds, show=work.scratch is not None) as advance:
        for index in range(rounds):
            h = propagate(work.store.indptr, work.store.indices, h, buffers[index % 2], z, restart)
            advance(1)
    return h


def diffuse(work: Workspace, z: np.ndarray) -> np.ndarray:
    return smooth(work, z, work.settings.diffusion, work.settings.restart)


def neighbor_mean(work: Workspace, z: np.ndarray) -> np.ndarray:
    """The mean over a node's neighbours, weighted as in `Â`, without the node itself. Zero if it has none."""

    def without_self(
        own: np.ndarray, total: np.ndarray, weight: np.ndarray, degree: np.ndarray
    ) -> np.ndarray:
        share = 1 / (degree + 1)
        return (degree > 0) * (total - share * own) / np.maximum(weight - share, TINY)

    ones = work.map(np.ones_like, work.degrees)
    return work.map(without_self, z, smooth(work, z, 1), smooth(work, ones, 1), work.degrees)


def graph_means(work: Workspace, node_rows: Callable[[slice], np.ndarray]) -> np.ndarray:
    """The mean of `node_rows` over each graph of a set."""
    pointers = work.store.graph_ptr
    assert pointers is not None
    means = work.empty(len(pointers) - 1, node_rows(slice(0, 1)).shape[1])
    means[:] = 0
    for nodes in row_chunks(work.store.num_nodes, max(256, means.shape[1])):
        first, last = np.searchsorted(pointers, [nodes.start, nodes.stop - 1], side="right") - 1
        bounds = pointers[first : last + 2]
        starts = np.maximum(bounds[:-1] - nodes.start, 0)
        sums = np.add.reduceat(node_rows(nodes), starts, dtype=np.float64)
        means[first : last + 1] += sums / np.diff(bounds)[:, None]
    return means


def inverse_spread(rows: np.ndarray) -> np.ndarray:
    """The scale that standardises a column; zero for one that is constant but for rounding."""
    deviation = rows.std(0)
    varies = deviation > 1e-5 * np.abs(rows.mean(0)) + 1e-12
    return np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)


def kernel_map(work: Workspace, z: np.ndarray, standardize: bool = True) -> np.ndarray:
    """A cosine ignores length, which is where a sum readout keeps a graph's size. A distance does not."""
    return center(work, work.map(gaussian_features(work, z, work.settings.bandwidth, standardize), z))


def gaussian_features(
    work: Workspace, z: np.ndarray, bandwidth: float, standardize: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """The Nyström map, fitted on `z`: dot products of its outputs approximate a Gaussian kernel."""
    sample = sample_rows(z).astype(np.float64)
    scale = work.fitted("scale", lambda: inverse_spread(sample) if standardize else np.ones(1))
    landmarks = work.fitted("landmarks", lambda: z[sample_ids(len(z), LANDMARKS)] * scale)

    def typical_distance() -> np.ndarray:
        distances = cdist(landmarks, landmarks, "sqeuclidean")
        return np.median(distances[distances > TINY]) if distances.max() > TINY else np.ones(1)

    width = bandwidth * work.fitted("width", typical_distance)

    def kernel(scaled: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(scaled, landmarks, "sqeuclidean") / width)

    def whitening() -> np.ndarray:
        values, vectors = np.linalg.eigh(kernel(landmarks))
        kept = np.flatnonzero(values > 1e-4 * values[-1])[::-1][: work.settings.components]
        return vectors[:, kept] / np.sqrt(values[kept])

    basis = work.fitted("basis", whitening)
    return lambda rows: kernel(rows * scale) @ basis
