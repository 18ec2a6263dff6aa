"""Node sets from pyg-lib's disjoint sampler."""

import numpy as np
import torch
from pyg_lib.sampler import neighbor_sample

from pgcl_dist.sampling.backends import ExtensionSampler, seeded


class Sampler(ExtensionSampler):
    def __call__(self, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        with seeded(key ^ int(centres[0])):
            sample = neighbor_sample(
                self.rowptr, self.col, torch.tensor(centres), self.num_neighbors, disjoint=True
            )
        return self.grouped(*sample[2].numpy().T)
