"""Node sets from torch-sparse's sampler. It has no disjoint mode, so it is called seed by seed."""

import numpy as np
import torch
import torch_sparse  # noqa: F401 (registers the operator)

from pgcl_dist.sampling.extension import ExtensionSampler, seeded


class TorchSparseSampler(ExtensionSampler):
    def __call__(self, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        sample, replace, directed = torch.ops.torch_sparse.neighbor_sample, False, True
        with seeded(key ^ int(centres[0])):
            node_sets = [
                sample(self.rowptr, self.col, centre, self.num_neighbors, replace, directed)[0]
                for centre in torch.tensor(centres).split(1)
            ]
        return np.cumsum([0, *map(len, node_sets)]), torch.cat(node_sets).numpy()
