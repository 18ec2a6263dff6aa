"""Chooses what turns centres into node sets."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
import torch

from pgcl_dist.config import SamplerConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore

NodeSampler = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""(centres, key) -> (ptr, nodes): set `i` is `nodes[ptr[i]:ptr[i + 1]]`, centre first, no repeats."""

_BACKENDS = {
    "native": ("native", "NativeSampler", None),
    "pyg-lib": ("pyg_lib", "PygLibSampler", "pyg-lib"),
    "torch-sparse": ("torch_sparse", "TorchSparseSampler", "pytorch_sparse"),
}


def load_backend(name: str) -> Callable[[GraphStore, list[int]], NodeSampler]:
    module, sampler, conda_package = _BACKENDS[name]
    try:
        return getattr(import_module(f"pgcl_dist.sampling.backends.{module}"), sampler)
    except (ImportError, OSError, RuntimeError) as error:  # the last two: built for another torch
        if conda_package is None:
            raise
        raise PGCLError(
            f"sampler.backend={name} is missing or does not load ({error}). Install a build for torch "
            f"{torch.__version__}: `conda install -c conda-forge {conda_package}`, or `pip install {name} "
            "-f WHEEL_PAGE` with the wheel page that PyG's installation guide gives for your torch. "
            "sampler.backend=native needs nothing."
        ) from error


def usable_backends() -> dict[str, bool]:
    usable = dict.fromkeys(_BACKENDS, True)
    for name in _BACKENDS:
        try:
            load_backend(name)
        except PGCLError:
            usable[name] = False
    return usable


def node_sampler(store: GraphStore, config: SamplerConfig) -> NodeSampler:
    backend = load_backend(config.backend)
    if store.graph_ptr is not None:
        return partial(_whole_graphs, store.graph_ptr)
    return backend(store, config.num_neighbors)


def _whole_graphs(graph_ptr: np.ndarray, graphs: np.ndarray, _key: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = graph_ptr[graphs + 1] - graph_ptr[graphs]
    ptr = np.concatenate([[0], sizes.cumsum()])
    return ptr, np.repeat(graph_ptr[graphs] - ptr[:-1], sizes) + np.arange(ptr[-1])
