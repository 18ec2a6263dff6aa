"""H2GCN-1 (Zhu et al. 2020), one copy per task: a node, its neighbours and their neighbours, kept apart."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric import nn as pyg

from pgcl_dist.bench.baselines.receptive_field import ReceptiveField
from pgcl_dist.bench.baselines.stacked import Stack
from pgcl_dist.bench.baselines.whole_graph import with_self_loops


class H2GCN:
    def operator(self, adjacency: sp.csr_array) -> sp.csr_array:
        """No pair is both one hop and two apart, so one matrix holds both, the second negated."""
        two_hops = (adjacency @ adjacency).sign()
        two_hops -= two_hops * with_self_loops(adjacency)
        return _normalized(adjacency) - _normalized(two_hops)

    def build(
        self, features: int, hidden: int, layers: int, classes: int, pools: bool
    ) -> torch.nn.ModuleDict:
        embed, classify = pyg.Linear(features, hidden, bias=False), pyg.Linear(3 * hidden, classes)
        return torch.nn.ModuleDict({"embed": embed, "classify": classify})

    def logits(self, stack: Stack, field: ReceptiveField) -> Tensor:
        (hop,) = field.hops
        h = stack.project("embed", field.x, hop.sources).relu()
        near, far = (part @ h for part in hop.operator.by_sign)
        joined = stack.drop(torch.hstack([h.index_select(0, hop.own), near, far]))
        return stack.linear("classify", joined, hop.targets).unflatten(0, (len(hop.targets.sizes), -1))


def _normalized(matrix: sp.csr_array) -> sp.csr_array:
    scale = 1 / np.sqrt(matrix.sum(axis=1).clip(min=1))
    return sp.csr_array(matrix * scale[:, None] * scale)
