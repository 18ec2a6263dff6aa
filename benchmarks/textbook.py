"""The yardstick: gather `x[n_id]`, then four passes of PyG's layers with PyG's augmentations, in float32."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils import dropout_edge, mask_feature, to_undirected

from pgcl_dist.config import Config
from pgcl_dist.encoder.model import Encoder
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.randomness import centres_of_step, step_keys
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.host import HostSampler
from pgcl_dist.sampling.sparse_batch import SparseBatch
from tests.encoder.reference import ReferenceEncoder


class PlainBatch(NamedTuple):
    n_id: Tensor
    edge_index: Tensor
    batch: Tensor
    seeds: Tensor

    @classmethod
    def of(cls, batch: SparseBatch, device: torch.device) -> "PlainBatch":
        parts = batch.n_id[batch.slot_node], batch.edge_index, batch.batch, batch.ptr[:-1]
        return cls(*(part.to(device) for part in parts))


def run_batches(
    encoder: Encoder, store: GraphStore, config: Config, count: int, augmentation: Augmentation | None = None
) -> Iterator[SparseBatch]:
    """The batches that our own run sees."""

    def request(step: int) -> Request:
        centres = centres_of_step(config.seed, step, store.num_nodes, config.pretrain.batch_size)
        return Request(centres, step_keys(config.seed, step))

    return HostSampler(store, encoder.scaler, config.sampler, augmentation).inputs(map(request, range(count)))


class TextbookStepper:
    """Has the methods of `Stepper`. Its batches are induced beforehand, off the clock."""

    def __init__(self, encoder: Encoder, store: GraphStore, config: Config, device: torch.device) -> None:
        self.encoder, self.store, self.config, self.device = encoder, store, config, device
        self.x = torch.from_numpy(encoder.scaler.dense_rows(store.x, np.arange(store.num_nodes))).to(device)
        self.model = ReferenceEncoder(encoder).to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), config.pretrain.learning_rate)

    def inputs(self, steps: range) -> Iterator[PlainBatch]:
        batches = run_batches(self.encoder, self.store, self.config, len(steps))
        return iter([PlainBatch.of(batch, self.device) for batch in batches])

    def forward(self, item: PlainBatch) -> Tensor:
        settings, x = self.config.pretrain, self.x[item.n_id]
        x_masked, _ = mask_feature(x, settings.feature_mask)
        edges_dropped, _ = dropout_edge(item.edge_index, settings.edge_drop, force_undirected=True)
        return self.losses(item, x, x_masked, edges_dropped)

    def losses(self, item: PlainBatch, x: Tensor, x_masked: Tensor, edges_dropped: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        settings = self.config.pretrain
        views = self.model(x, item.edge_index, item.batch, item.seeds, x_masked, edges_dropped)
        rows, columns = F.normalize(views, dim=-1).chunk(2)
        target = torch.arange(len(item.seeds), device=self.device)
        return torch.stack(
            [F.cross_entropy(logits, target) for logits in rows @ columns.mT / settings.temperature]
        )

    def backward(self, losses: Tensor) -> None:
        (losses[0] + self.config.pretrain.contextual_weight * losses[1]).backward()


class StockStepper(TextbookStepper):
    """The textbook step fed by stock NeighborLoader on pyg-lib, on the clock, without induction."""

    def inputs(self, steps: range) -> Iterator[PlainBatch]:
        edge_index = to_undirected(torch.from_numpy(self.store.edges()))
        size = self.config.pretrain.batch_size
        data, seeds = Data(edge_index=edge_index, num_nodes=self.store.num_nodes), torch.arange(size)
        fan_outs = self.config.sampler.num_neighbors
        loader = NeighborLoader(data, fan_outs, batch_size=size, shuffle=True, drop_last=True, disjoint=True)
        return (
            PlainBatch(*(t.to(self.device) for t in (b.n_id, b.edge_index, b.batch, seeds)))
            for _ in steps
            for b in loader
        )
