"""Two single-thread Ray Train workers at twice the batch, beside one: throughput and memory.

python -m benchmarks.workers [DATASET]
"""

import argparse
from functools import partial
from itertools import product
from statistics import median

import torch
import torch.distributed as dist
from rich.console import Console
from rich.table import Table

from benchmarks.measure import PeakMemory, now
from benchmarks.step import WORKLOAD
from pgcl_dist.cluster.session import connect
from pgcl_dist.cluster.trainer import WorkerGroup
from pgcl_dist.cluster.workers import Workers
from pgcl_dist.config import ClusterConfig, Config, load_config
from pgcl_dist.encoder.checkpoint import Observer, StepRecord
from pgcl_dist.encoder.training import train
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.workflows.arguments import open_graph

MODELS = {"GCN 2 x 128, sum readouts": WORKLOAD, "default config": {}}
BATCHES_PER_WORKER, STEPS = (128, 256, 512), 100
MB = 1 << 20


class Clock(Observer):
    """Seconds a step, between the loop's reports. The steps before the first one warm up."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self._last: float | None = None

    def on_steps(self, records: list[StepRecord]) -> None:
        if self._last is not None:
            self.seconds.append((now() - self._last) / len(records))
        self._last = now()


def measure(store: GraphStore, configs: list[Config], device: torch.device) -> list[tuple[float, float]]:
    """For each config: seeds a second over all workers, and the mean of the workers' peak private bytes."""
    results = []
    for config in configs:
        with PeakMemory() as memory:
            train(
                store,
                load_config(config, {"pretrain.steps": STEPS // 10}),
                None,
                device,
                None,
                dist.group.WORLD,
            )
        clock = Clock()  # a second pass, which the memory meter does not disturb
        train(store, config, None, device, clock, dist.group.WORLD)
        peak = torch.tensor(memory.peak / dist.get_world_size())
        dist.all_reduce(peak)
        results.append((config.pretrain.batch_size / median(clock.seconds), float(peak)))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="PubMed")
    config, store = open_graph(load_config({"data.name": parser.parse_args().dataset}))
    cases, results = list(product(MODELS, BATCHES_PER_WORKER)), []
    with connect(ClusterConfig()):
        for count in (1, 2):
            configs = [
                load_config(config, MODELS[model], pretrain={"batch_size": count * batch, "steps": STEPS})
                for model, batch in cases
            ]
            group = WorkerGroup(Workers(count, cpus=1, gpus=0), ClusterConfig(max_failures=0))
            results.append(group.run(partial(measure, store, configs)))

    columns = "Batch a worker", "Seeds/s, one", "Seeds/s, two", "Ratio", "MB, one", "MB, each of two"
    table = Table(
        "Model", *columns, title=f"{store.name}; memory is the peak of what a worker does not share"
    )
    for (model, batch), (one, one_bytes), (two, two_bytes) in zip(cases, *results, strict=True):
        rates = f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}"
        table.add_row(model, str(batch), *rates, f"{one_bytes / MB:,.0f}", f"{two_bytes / MB:,.0f}")
    Console(width=130).print(table)


if __name__ == "__main__":
    main()
