"""Does the fast step learn what the textbook's does, and bfloat16 what float32 does?

python -m benchmarks.fidelity [DATASET] [--device cuda]

Each way trains the model of `benchmarks.step` from the same starts, on the same samples and augmentations,
whose luck alone moves the score by a point. The embeddings are scored with no prompt, since the default
head's other views would hide a difference. The CPU's kernels are float32 only, so bfloat16 runs through the
GPU's tile code on any device.
"""

import argparse
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from rich.console import Console
from rich.table import Table

from benchmarks.step import WORKLOAD
from benchmarks.textbook import PlainBatch, TextbookStepper, run_batches
from pgcl_dist.config import Config, DataConfig, load_config
from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.model import Encoder, new_encoder
from pgcl_dist.encoder.training import train
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.datasets import open_dataset
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import local_mapper
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.sampling.batch import Augmentation
from pgcl_dist.sampling.sparse_batch import edges_of

SETTINGS = {
    "pretrain.steps": 100,
    "pretrain.batch_size": 256,
    "pretrain.compile": "never",
    "prompt.kind": "none",
}
WAYS: dict[str, dict[str, Any]] = {
    "textbook": {},
    "float32": {"pretrain.precision": "float32"},
    "bfloat16": {"pretrain.precision": "bfloat16"},
    "untrained": {"pretrain.steps": 0},
}


def train_textbook(store: GraphStore, config: Config, device: torch.device) -> Encoder:
    encoder = new_encoder(config.model, FeatureScaler.fit(store.x, config.model.feature_scaling), config.seed)
    stepper = TextbookStepper(encoder, store, config, device)
    augmentation = Augmentation(config.pretrain.feature_mask, config.pretrain.edge_drop)
    for batch in run_batches(encoder, store, config, int(config.pretrain.steps), augmentation):
        assert batch.kept_columns is not None and batch.dropped_adjacency is not None
        item = PlainBatch.of(batch, device)
        x = stepper.x[item.n_id]
        augmented = x * batch.kept_columns.to(device), edges_of(batch.dropped_adjacency).to(device)
        stepper.backward(stepper.losses(item, x, *augmented))
        stepper.optimizer.step()
    for layer, conv in zip(encoder.layers, stepper.model.convs, strict=True):
        trained = conv.state_dict()
        layer.load_state_dict({"weight": trained["lin.weight"].T, "bias": trained["bias"]})
    return encoder


def trained(way: str, store: GraphStore, config: Config, device: torch.device) -> Encoder:
    if way == "textbook":
        return train_textbook(store, config, device)
    with patch.object(sampled, "uses_tiles", return_value=way == "bfloat16" or device.type == "cuda"):
        return train(store, config, None, device).encoder


def accuracy(encoder: Encoder, store: GraphStore, config: Config, device: torch.device) -> float:
    task = task_of(config, store)
    pipeline = Pipeline(freeze(encoder, config, store), task, store, local_mapper(store.num_nodes, device))
    return pipeline.evaluate(task.test_split(), references=False).metrics["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?", default="Cora")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    store, device = open_dataset(DataConfig(name=arguments.dataset)), arguments.device

    table = Table("step", "accuracy", "each seed", title=store.name)
    for way, settings in WAYS.items():
        configs = [
            load_config(WORKLOAD, SETTINGS, settings, {"seed": seed}) for seed in range(arguments.seeds)
        ]
        scores = np.array([accuracy(trained(way, store, one, device), store, one, device) for one in configs])
        table.add_row(way, f"{scores.mean():.2f}", ", ".join(f"{score:.2f}" for score in scores))
    Console().print(table)


if __name__ == "__main__":
    main()
