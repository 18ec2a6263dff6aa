"""Node sets from torch-sparse's sampler, hop by hop, since it has no disjoint mode.

Its draws without replacement are biased (0.6.18 never returns the last three of six neighbours together).
So it draws with replacement until a node has enough distinct neighbours; any surplus goes at random.
"""

import numpy as np
import torch
import torch_sparse  # noqa: F401 (registers the operator)
from torch import Tensor

from pgcl_dist.sampling.backends import ExtensionSampler, seeded


class Sampler(ExtensionSampler):
    """A pair (owner, node) is held as one number, `owner * num_nodes + node`."""

    def __call__(self, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        num_nodes = len(self.rowptr) - 1
        members = frontier = torch.arange(len(centres)) * num_nodes + torch.tensor(centres)
        with seeded(key ^ int(centres[0])):
            for fan_out in self.num_neighbors:
                drawn = self._draw(frontier % num_nodes, fan_out)
                found = (frontier[drawn // num_nodes] // num_nodes * num_nodes + drawn % num_nodes).unique()
                frontier = found[~torch.isin(found, members)]
                members = torch.cat([members, frontier])
        return self.grouped(*np.divmod(members.numpy(), num_nodes))

    def _draw(self, nodes: Tensor, fan_out: int) -> Tensor:
        """(position in `nodes`, neighbour) pairs."""
        num_nodes, degree = len(self.rowptr) - 1, self.rowptr[nodes + 1] - self.rowptr[nodes]
        wanted = degree if fan_out < 0 else degree.clamp(max=fan_out)
        drawn, counts = nodes[:0], torch.zeros_like(nodes)
        while len(short := (counts < wanted).nonzero()[:, 0]):
            sample = torch.ops.torch_sparse.sample_adj(self.rowptr, self.col, nodes[short], fan_out, True)
            rowptr, col, n_id, _ = sample
            drawn = torch.cat(
                [drawn, short.repeat_interleave(rowptr.diff()) * num_nodes + n_id[col]]
            ).unique()
            counts = torch.bincount(drawn // num_nodes, minlength=len(nodes))
        drawn = drawn[torch.randperm(len(drawn))]
        owner, order = (drawn // num_nodes).sort(stable=True)
        place = torch.arange(len(drawn)) - (counts.cumsum(0) - counts)[owner]
        return drawn[order[place < wanted[owner]]]
