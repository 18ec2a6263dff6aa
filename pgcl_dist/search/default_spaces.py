"""What is searched when `sweep.space` names no prompt setting. Each entry reads as it would in YAML."""

from typing import Any

_ADAPTIVE = {"prompt.kind": ["adaptive"]}
_PAPER = {"prompt.kind": ["none", "linear", "vectors"]}
_TUNED = {"prompt.kind": ["adaptive", "linear", "vectors"]}
_GRAPH_BANKS = [
    None,
    ["contextual", "input", "distribution"],
    ["contextual", "distribution", "subtrees"],
    ["contextual", "size", "degrees"],
]

# Settings that shape a view are choices, not ranges: trials then share the views that others have built.
_COMMON: dict[str, Any] = {
    "prompt.kind": ["adaptive", "vectors", "linear"],
    "prompt.alpha": {"choices": [0.3, 1.0, 3.0, "attention"], "when": _PAPER},
    "prompt.center": {"choices": [False, True], "when": _PAPER},
    "prompt.temperature": {"low": 0.05, "high": 1.0, "log": True, "when": _TUNED},
    "prompt.learning_rate": {"low": 0.003, "high": 0.3, "log": True, "when": _TUNED},
    "prompt.epochs": {"choices": [10, 20, 40, 80], "when": _TUNED},
}

DEFAULT_SPACES: dict[str, dict[str, Any]] = {
    "node": _COMMON
    | {
        "prompt.diffusion": [0, 3, 10, 20],
        "prompt.refinement": [0, 2, 5, 10],
        "prompt.refinement_weight": {"low": 1.0, "high": 20.0, "log": True},
        "prompt.components": {"choices": [16, 32, 64, 128], "when": _ADAPTIVE},
        "prompt.homophily": {"choices": [None, 0.02, 0.5, 0.98], "when": _ADAPTIVE},
    },
    "graph": _COMMON
    | {
        "prompt.views": {"choices": _GRAPH_BANKS, "when": _ADAPTIVE},
        "prompt.shrinkage": {"low": 0.05, "high": 5.0, "log": True, "when": _ADAPTIVE},
        "prompt.bandwidth": {"choices": [0.25, 0.5, 1.0, 2.0, 4.0], "when": _ADAPTIVE},
    },
    "link": _COMMON
    | {
        "prompt.epochs": {"choices": [50, 100, 200], "when": _TUNED},
        "prompt.diffusion": [3, 10],
        "prompt.components": {"choices": [128, 256], "when": _ADAPTIVE},
    },
}
