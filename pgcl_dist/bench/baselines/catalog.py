"""Every baseline with the kinds of task it runs on, and for each its settings and search."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from pgcl_dist.bench.baselines import classical, self_supervised

Settings = dict[str, Any]

_COSINE_HEADS = ("cosine", "centred cosine", "refined cosine")
HEADS_BY_KIND = {
    "node": (*_COSINE_HEADS, "logistic"),
    "graph": (*_COSINE_HEADS, "nearest mean", "standardised logistic"),
}


@dataclass(frozen=True)
class SearchGrid:
    fixed: Settings = field(default_factory=dict)
    searched: dict[str, list[Any]] = field(default_factory=dict)
    """Every combination is tried."""
    heads: tuple[str, ...] = ()
    """The heads that are tried on each embedding of a classification task."""

    def choices(self) -> list[Settings]:
        return [dict(zip(self.searched, values, strict=True)) for values in product(*self.searched.values())]


@dataclass(frozen=True)
class Baseline:
    title: str
    grids: dict[str, SearchGrid]
    """By kind of task."""
    embed: Callable[..., classical.Variants] | None = None
    """Makes label-free embeddings."""
    classifiers: Callable[..., classical.Classifiers] | None = None
    """Or whole classifiers. A baseline with neither is a supervised network, named for its architecture."""
    keeps_sparse: bool = False
    """Whether it never holds the features densely, so that their number is no limit."""


def _frozen(
    kinds: str, fixed: Settings, searched: dict[str, list[Any]], *more_heads: str
) -> dict[str, SearchGrid]:
    return {
        kind: SearchGrid(fixed, searched, (*more_heads, *HEADS_BY_KIND.get(kind, ())))
        for kind in kinds.split()
    }


_SUPERVISED = {
    "node": SearchGrid(
        {"num_layers": 2, "epochs": 80, "learning_rate": 0.01, "dropout": 0.5},
        {"hidden_channels": [16, 64], "weight_decay": [5e-4, 5e-3]},
    ),
    "graph": SearchGrid(
        {"num_layers": 3, "hidden_channels": 32, "epochs": 60, "weight_decay": 5e-4, "dropout": 0.0},
        {"readout": ["sum", "mean"], "learning_rate": [0.01, 0.002]},
    ),
}
_GIN = {"hidden_channels": 32, "num_layers": 3}
_GRAPHCL = _GIN | {"drop": 0.2, "learning_rate": 0.01, "batch_size": 128, "checkpoints": [10, 30, 60, 120]}
_GRAPH_PROMPT = _GIN | {"learning_rate": 0.005, "batch_size": 2048, "checkpoints": [10, 25, 50, 100]}
_DGI = {
    "hidden_channels": 512,
    "learning_rate": 1e-3,
    "batch_size": 1024,
    "checkpoints": [10, 25, 50, 100, 200, 300],
}
_MVGRL = _DGI | {"batch_size": 256, "checkpoints": [10, 25, 50, 100]}
_INFOGRAPH = _GIN | {"batch_size": 128, "checkpoints": [10, 30, 60, 120]}
_GPPT = {"hidden_channels": 64, "learning_rate": 0.01, "batch_size": 4096, "checkpoints": [10, 25, 50, 100]}
_H2GCN = replace(_SUPERVISED["node"], fixed=_SUPERVISED["node"].fixed | {"num_layers": 1})
_GRACE = {
    "hidden_channels": 256,
    "drop": 0.3,
    "learning_rate": 2e-3,
    "batch_size": 512,
    "checkpoints": [10, 25, 50, 100, 150, 200],
}


def _autoencoder(title: str, variational: bool) -> Baseline:
    fixed = {"variational": variational, "learning_rate": 0.01, "checkpoints": [10, 25, 50, 100, 150, 200]}
    grids = _frozen("node link", fixed, {"hidden_channels": [32, 96]})
    return Baseline(title, grids, self_supervised.autoencoder)


BASELINES = {
    "raw": Baseline("Raw features", _frozen("node graph link", {}, {}), classical.raw_features),
    "size": Baseline(
        "Graph size alone", {"graph": SearchGrid(heads=("nearest mean",))}, classical.graph_size
    ),
    "pca": Baseline(
        "Smoothed PCA",
        _frozen("node graph", {"components": [8, 16, 32, 64]}, {"smoothing": [0, 2]})
        | _frozen("link", {"components": [32, 64, 128, 256]}, {"smoothing": [0, 2]}),
        classical.smoothed_pca,
        keeps_sparse=True,
    ),
    "propagation": Baseline(
        "Label propagation",
        {"node": SearchGrid({"rounds": 20, "restart": [0.02, 0.2]})},
        classifiers=classical.label_propagation,
        keeps_sparse=True,
    ),
    "logistic": Baseline(
        "Logistic regression on neighbour means",
        {"node": SearchGrid({"c": [0.1, 1.0, 10.0]}, {"components": [16, 64]})},
        classifiers=classical.logistic_regression,
        keeps_sparse=True,
    ),
    "mlp": Baseline("MLP", _SUPERVISED),
    "gcn": Baseline("GCN", _SUPERVISED),
    "gat": Baseline("GAT", _SUPERVISED),
    "sage": Baseline("GraphSAGE", _SUPERVISED),
    "gin": Baseline("GIN", _SUPERVISED),
    "h2gcn": Baseline("H2GCN", {"node": _H2GCN}),
    "gae": _autoencoder("GAE", variational=False),
    "vgae": _autoencoder("VGAE", variational=True),
    "dgi": Baseline("DGI", _frozen("node", _DGI, {}), self_supervised.dgi),
    "mvgrl": Baseline("MVGRL", _frozen("node link", _MVGRL, {}), self_supervised.mvgrl),
    "infograph": Baseline(
        "InfoGraph", _frozen("graph", _INFOGRAPH, {"learning_rate": [0.01, 0.001]}), self_supervised.infograph
    ),
    "grace": Baseline(
        "GRACE", _frozen("node link", _GRACE, {"temperature": [0.4, 1.0]}), self_supervised.grace
    ),
    "graphcl": Baseline(
        "GraphCL",
        _frozen("graph", _GRAPHCL, {"augmentation": ["nodes", "edges"], "temperature": [0.2, 1.0]}),
        self_supervised.graphcl,
    ),
    "graphprompt": Baseline(
        "GraphPrompt",
        _frozen("node graph", _GRAPH_PROMPT, {"temperature": [0.2, 1.0]}, "prompt"),
        self_supervised.graph_prompt,
    ),
    "gppt": Baseline("GPPT", _frozen("node", _GPPT, {}, "task tokens"), self_supervised.gppt),
}
