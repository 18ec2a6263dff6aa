"""Where the work runs: in this process, or on Ray workers. Ray is imported only for the latter."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from pgcl_dist.config import Config
from pgcl_dist.config.settings import cluster_address
from pgcl_dist.encoder.checkpoint import Observer
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.evaluation.tasks import Task
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.devices import fall_back_to_cpu, has_gpu, why_no_gpu
from pgcl_dist.ops.rows import local_mapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.jobs import in_ray_job

if TYPE_CHECKING:
    from pgcl_dist.cluster.mapper import ClusterMapper
    from pgcl_dist.encoder.training import TrainResult


@dataclass
class _Command:
    stack: ExitStack
    mapper: "ClusterMapper | None" = None


_COMMAND: ContextVar[_Command | None] = ContextVar("command", default=None)


def uses_ray(config: Config) -> bool:
    return config.workers > 1 or in_ray_job() or config.cluster.address is not None


def local_device(config: Config) -> torch.device:
    """This process's device. A cluster's GPUs are for its workers, so its driver keeps to the CPU."""
    is_driver = uses_ray(config) and cluster_address(config.cluster) is not None
    if config.device == "cpu" or is_driver:
        return torch.device("cpu")
    reason = why_no_gpu()
    if reason and (config.device == "cuda" or has_gpu()):
        fall_back_to_cpu(config.device, reason)
    return torch.device("cpu" if reason else "cuda")


def train_somewhere(store: GraphStore, config: Config, folder: Path, observer: Observer) -> "TrainResult":
    if uses_ray(config) and config.pretrain.steps:
        from pgcl_dist.cluster.pretraining import train_on_cluster

        heir = _cluster_mapper(config, store) if _COMMAND.get() else None
        return train_on_cluster(store, config, folder, observer, heir)
    from pgcl_dist.encoder.training import train

    return train(store, config, folder, local_device(config), observer)


@contextmanager
def keeping_workers() -> Iterator[None]:
    """Decorates a command, so that the workers which one of its stages starts serve the later ones too."""
    with ExitStack() as stack:
        stack.callback(_COMMAND.reset, _COMMAND.set(_Command(stack)))
        yield


def pipeline_of(frozen: FrozenEncoder, task: Task[Any], graph: GraphStore) -> Pipeline:
    """A large graph's rows are divided over the workers, if there are any."""
    device = local_device(task.config)
    mapper = _cluster_mapper(task.config, graph) or local_mapper(graph.num_nodes, device)
    return Pipeline(frozen, task, graph, mapper)


def _cluster_mapper(config: Config, graph: GraphStore) -> "ClusterMapper | None":
    """One for all the stages of a command. None if the graph's rows are not to be divided."""
    if not uses_ray(config) or graph.num_nodes < config.cluster.spread_embedding_from:
        return None
    from pgcl_dist.cluster.mapper import ClusterMapper

    if not (command := _COMMAND.get()):
        return ClusterMapper(config)
    if not command.mapper:
        command.mapper = ClusterMapper(config)
        command.stack.enter_context(command.mapper.session())
    return command.mapper
