"""The Nyström map: dot products of its outputs approximate a Gaussian kernel."""

from functools import cache

import numpy as np
import torch
from scipy.spatial.distance import cdist

from pgcl_dist.ops.rows import Rows
from pgcl_dist.ops.scaling import inverse_spread
from pgcl_dist.views.base import TINY, RowFunction, View


def kernel_map(
    view: View, z: Rows, num_landmarks: int, count: int, bandwidth: float, standardize: bool = True
) -> RowFunction:
    """Fitted on `z`, with at most `count` channels. `view` keeps what is fitted."""
    scale = view.fitted("scale", lambda: inverse_spread(view.sample(z)) if standardize else np.ones(1))
    landmarks = view.fitted("landmarks", lambda: view.sample(z, num_landmarks) * scale)
    distances = cache(lambda: cdist(landmarks, landmarks, "sqeuclidean"))

    def typical_distance() -> np.ndarray:
        apart = distances()[distances() > TINY]
        return np.median(apart) if len(apart) else np.ones(1)

    def whitening() -> np.ndarray:
        values, vectors = np.linalg.eigh(np.exp(-distances() / width))
        kept = np.flatnonzero(values > 1e-4 * values[-1])[::-1][:count]
        return vectors[:, kept] / np.sqrt(values[kept])

    def features(rows: torch.Tensor) -> torch.Tensor:
        points, centres = (rows * torch.as_tensor(scale)).double(), torch.as_tensor(landmarks).double()
        kernel = (-torch.cdist(points, centres).square() / width).exp()
        return (kernel @ torch.as_tensor(basis).double()).float()

    width = (bandwidth * view.fitted("width", typical_distance)).item()
    basis = view.fitted("basis", whitening)
    return features
