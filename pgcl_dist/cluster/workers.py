"""What each worker needs, and whether the cluster can give it."""

import time
from dataclasses import dataclass, replace

import ray
import torch
from ray.util.placement_group import (
    PlacementGroup,
    placement_group,
    placement_group_table,
    remove_placement_group,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pgcl_dist.cluster.session import is_private
from pgcl_dist.config import Config
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.devices import fall_back_to_cpu, why_no_gpu

PROMPT_START_S, POLL_EVERY_S = 2.0, 0.05


@dataclass(frozen=True)
class Workers:
    count: int
    cpus: float
    gpus: int

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}

    def capacity(self) -> int:
        """How many such workers the living nodes hold when nothing else runs."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = self.resources.items()
        return sum(min(int(node.get(name, 0) / need + 1e-6) for name, need in needs) for node in nodes)

    def enter(self) -> torch.device:
        """Called in a worker: sets its threads, and returns its device."""
        torch.set_num_threads(max(1, int(self.cpus)))
        return torch.device("cuda", torch.cuda.current_device()) if self.gpus else torch.device("cpu")


def plan_workers(config: Config) -> Workers:
    """The workers that `config` asks for. `device=auto` looks at the cluster's GPUs, not the driver's."""
    total, cpus = ray.cluster_resources(), config.cluster.cpus_per_worker
    if cpus is None:
        cores = min(int(total.get("CPU", 0)), torch.get_num_threads())
        cpus = max(1, cores // config.workers) if is_private() else 1
    return Workers(config.workers, cpus, int(config.device != "cpu" and _takes_gpus(config.device)))


def _takes_gpus(setting: str) -> bool:
    """Ray counts every card that is plugged in, so torch is asked on each node that has one."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    ask = ray.remote(num_cpus=0, max_calls=1)(why_no_gpu)  # it reserves no card, and sees all of its node's
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    reasons = ray.get([ask.options(scheduling_strategy=place).remote() for place in places])
    for node, reason in zip(nodes, reasons, strict=True):
        if reason:
            fall_back_to_cpu(setting, f"on node {node['NodeManagerAddress']}, {reason}")
            return False
    return setting == "cuda" or bool(nodes)  # an autoscaler may bring the cards that were asked for


def wait_for(workers: Workers, seconds: float, fewest: int | None = None) -> Workers:
    """Ask the cluster for the workers, and return those that could start within `seconds`.

    The request is a real one, so that an autoscaler acts on it. Fewer than `fewest`, by default all of
    them, is an error. A private Ray never grows, so it is asked only for what it holds.
    """
    fewest = fewest or workers.count
    if is_private() and (capacity := workers.capacity()) < workers.count:
        if capacity < fewest:
            raise PGCLError(f"{_shortage(workers, 'this machine')} {_remedy(workers)}")
        workers = replace(workers, count=capacity)
    # A group is granted whole or not at all, so each worker that we can do without is a group of its own.
    sizes = [fewest] + [1] * (workers.count - fewest)
    groups = [placement_group([workers.resources] * size) for size in sizes]
    try:
        if _granted(groups, PROMPT_START_S) < workers.count:
            say(f"{_shortage(workers, 'the cluster')} Waiting up to {seconds:g} s.")
        if (count := _granted(groups, seconds)) < fewest:
            raise PGCLError(
                f"{_shortage(workers, 'the cluster')} {_remedy(workers)} If the cluster autoscales or is "
                "busy, raise cluster.wait_seconds."
            )
        return replace(workers, count=count)
    finally:
        for group in groups:
            remove_placement_group(group)


def _granted(groups: list[PlacementGroup], seconds: float) -> int:
    """How many workers have a place, once all have or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        placed = [group for group in groups if placement_group_table(group)["state"] == "CREATED"]
        if len(placed) == len(groups) or time.monotonic() > deadline:
            return sum(group.bundle_count for group in placed)
        time.sleep(POLL_EVERY_S)


def _shortage(workers: Workers, where: str) -> str:
    total, free = ray.cluster_resources(), ray.available_resources()
    each = " and ".join(f"{amount:g} {name}" for name, amount in workers.resources.items())
    have = " and ".join(f"{total.get(n, 0):g} {n} ({free.get(n, 0):g} free)" for n in workers.resources)
    return f"workers={workers.count} needs {each} each, and {where} has {have}."


def _remedy(workers: Workers) -> str:
    return "Lower the setting workers, or " + (
        "set device=cpu." if workers.gpus else "cluster.cpus_per_worker."
    )
