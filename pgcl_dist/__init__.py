"""Learn on a graph from a few labels. Every `pgcl` command is also a function of this package."""

from importlib import import_module
from typing import Any

from pgcl_dist.errors import PGCLError

__version__ = "0.3.0"

# Resolved on first use, so that `import pgcl_dist` and `pgcl --help` do not wait for torch.
_EXPORTS = {
    "Config": "config",
    "load_config": "config",
    "GraphStore": "graph.store",
    "EgoLoader": "loader",
    "generate_graph": "graph.synthetic",
    "PGCLClassifier": "estimators.targets",
    "PGCLMultiLabelClassifier": "estimators.targets",
    "PGCLRegressor": "estimators.targets",
    **{name: f"commands.{name}" for name in import_module(f"{__name__}.commands").FUNCTIONS},
}

__all__ = ["PGCLError", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
