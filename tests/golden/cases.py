"""Short runs on made-up data, through the public API alone, so that any release can compute their figures."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

import pgcl_dist

FIGURES = Path(__file__).with_name("current.json")
QUICK = (
    "model.hidden_channels=16",
    "pretrain.batch_size=33",
    "sampler.num_neighbors=[3, 3]",
    "task.num_tasks=10",
    "device=cpu",
    "tracking.enabled=false",
)
STEPS = (1, 2, 4, 8)
NUM_NODES, NUM_CLASSES = 150, 3
CLASSES = np.arange(NUM_NODES) % NUM_CLASSES


def generator(seed):
    """NumPy promises a fixed stream for this class only."""
    return np.random.RandomState(seed)


def edges():
    random = generator(0)
    ends = random.randint(NUM_NODES, size=(2, 6 * NUM_NODES))
    return ends[:, (CLASSES[ends[0]] == CLASSES[ends[1]]) | (random.rand(ends.shape[1]) < 0.25)]


def noisy_class_means(width, seed):
    random = generator(seed)
    return 0.5 * random.randn(NUM_CLASSES, width)[CLASSES] + random.randn(NUM_NODES, width)


def featureless():
    return Data(edge_index=torch.tensor(edges()), y=torch.tensor(CLASSES), num_nodes=NUM_NODES)


def dense():
    return featureless().update({"x": torch.tensor(noisy_class_means(12, seed=1)).float()})


def sparse():
    return featureless().update({"x": torch.tensor(noisy_class_means(80, seed=2) > 1.3).float()})


def graph_set():
    random, graphs = generator(3), []
    for label in np.arange(60) % 2:
        size = random.randint(4, 12)
        x = torch.tensor(random.randn(size, 6) + 0.3 * label).float()
        edge_index = torch.tensor(random.randint(size, size=(2, 2 * size)))
        graphs.append(Data(x=x, edge_index=edge_index, y=torch.tensor([label])))
    return graphs


def imported(**columns):
    """The ids are in order of length and then text, so the order of rows and that of ids are one."""
    ids = np.array([f"n{row}" for row in range(NUM_NODES)])
    nodes = pd.DataFrame({"id": ids, **columns, "label": np.array(["red", "green", "blue"])[CLASSES]})
    return pgcl_dist.import_tables(pd.DataFrame(ids[edges()].T, columns=["source", "target"]), nodes).store


def tables():
    age, height, spend, place = noisy_class_means(4, seed=4).T
    return imported(
        age=np.round(40 + 8 * age),
        height=np.round(170 + 9 * height, 1),
        spend=np.round(np.exp(3 + 2 * spend), 2),
        city=np.array(["Lima", "Oslo", "Pune", "Riga"])[np.digitize(place, [-0.7, 0, 0.7])],
    )


def text():
    words = np.array([first + second for first in ("ba", "de", "ki", "lo", "mu") for second in "cfgnprstvz"])
    # Some words are much commoner than others, so that their weighting matters.
    is_used = noisy_class_means(2 * len(words), seed=5) > np.linspace(0.5, 2.5, 2 * len(words))
    return imported(text=[" ".join(np.concatenate([words, words + "a"])[row]) for row in is_used])


PAPER = (
    "pretrain.soft_positives=0",
    "pretrain.cross_view=false",
    "model.smoothing=0",
    "model.semantic_readout=mean",
    "model.contextual_readout=mean",
)
CASES = {
    "node_dense": (dense,),
    "node_sparse": (sparse, "task.shots=3"),
    "node_featureless": (featureless,),
    "node_sage": (dense, "model.backbone=sage", "model.num_layers=2", "model.contextual_readout=max"),
    "node_vectors": (dense, *PAPER, "prompt.kind=vectors"),
    "node_linear": (sparse, *PAPER, "prompt.kind=linear"),
    "graph": (graph_set,),
    "graph_vectors": (graph_set, "prompt.kind=vectors", "prompt.alpha=attention"),
    "link": (dense, "task.kind=link"),
    "link_vectors": (dense, "task.kind=link", "prompt.kind=vectors"),
    "imported_tables": (tables,),
    "imported_text": (text,),
}


def figures_of(case, folder):
    make_graph, *settings = CASES[case]
    graph = make_graph()
    runs = [
        pgcl_dist.pretrain(graph, *QUICK, *settings, f"pretrain.steps={steps}", out=folder / str(steps))
        for steps in STEPS
    ]
    embeddings = pgcl_dist.embed(runs[-1].encoder, graph, device="cpu").to_numpy()
    scored = pgcl_dist.evaluate(runs[-1].encoder, graph, *QUICK)
    prompt_losses = scored.evaluation.loss_curve
    return {
        "losses": [run.pretrain.loss for run in runs],
        "embedding_norms": np.linalg.norm(embeddings[:: len(embeddings) // 6], axis=1).tolist(),
        "prompt_losses": prompt_losses[:: max(len(prompt_losses) // 5, 1)],
        "view_weights": scored.evaluation.view_weights,
        "metrics": scored.metrics,
    }
