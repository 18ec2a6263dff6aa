"""Does the fast step learn what the textbook's does, and bfloat16 what float32 does?

python -m benchmarks.fidelity [DATASET] [--device cuda]

Each way trains the model of `benchmarks.step` from the same starts. Its two embeddings are scored with no
prompt, since the default head's other views would hide a difference between encoders.
"""

import argparse

import numpy as np
import torch
from rich.console import Console
from rich.table import Table

from benchmarks.step import WORKLOAD
from benchmarks.textbook import TextbookStepper
from pgcl_dist.config import Config, DataConfig, load_config
from pgcl_dist.graph.datasets import open_dataset
from pgcl_dist.graph.features import FeatureScaler
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder import Encoder, new_encoder
from pgcl_dist.model.frozen import freeze
from pgcl_dist.prompting.classification import evaluate_classification
from pgcl_dist.prompting.tasks import final_tasks
from pgcl_dist.prompting.views import prepare
from pgcl_dist.training.embed import embed
from pgcl_dist.training.loop import train

PAPER_LOSS = {"pretrain.soft_positives": 0, "pretrain.cross_view": False}  # the only one the textbook has
WAYS = {
    "textbook": {},
    "float32": {"pretrain.precision": "float32"},
    "bfloat16": {"pretrain.precision": "bfloat16"},
    "untrained": {"pretrain.steps": 0},
}


def train_textbook(store: GraphStore, config: Config, device: torch.device) -> Encoder:
    encoder = new_encoder(config.model, FeatureScaler.fit(store, config.model.feature_scaling), config.seed)
    stepper = TextbookStepper(encoder, store, config, device)
    torch.manual_seed(config.seed)
    for item in stepper.inputs(range(config.pretrain.steps)):
        stepper.optimizer.zero_grad()
        stepper.backward(stepper.forward(item))
        stepper.optimizer.step()
    for layer, conv in zip(encoder.layers, stepper.model.convs, strict=True):
        trained = conv.state_dict()
        layer.load_state_dict({"weight": trained["lin.weight"].T, "bias": trained["bias"]})
    return encoder


def accuracy(way: str, store: GraphStore, config: Config, device: torch.device) -> float:
    is_textbook = way == "textbook"
    encoder = (
        train_textbook(store, config, device) if is_textbook else train(store, config, None, device).encoder
    )
    views = prepare(store, embed(freeze(encoder, config, store), store, device), config)
    tasks = final_tasks(load_labels(store), config.task)
    return evaluate_classification(views, tasks, config.prompt, references=False).metrics["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?", default="Cora")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    store = open_dataset(DataConfig(name=arguments.dataset))
    shared = load_config(WORKLOAD, PAPER_LOSS, {"pretrain.steps": arguments.steps, "prompt.kind": "none"})

    table = Table("step", "accuracy", "standard error over seeds", title=store.name)
    for way, settings in WAYS.items():
        configs = [load_config(shared, settings, {"seed": seed}) for seed in range(arguments.seeds)]
        scores = np.array([accuracy(way, store, config, arguments.device) for config in configs])
        table.add_row(way, f"{scores.mean():.2f}", f"{scores.std(ddof=1) / np.sqrt(len(scores)):.2f}")
    Console().print(table)


if __name__ == "__main__":
    main()
