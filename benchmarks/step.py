"""Our pre-training step beside its floor: the default model, and then the yardstick beside the textbook's.

python -m benchmarks.step                                        four citation graphs, on the CPU
python -m benchmarks.step --vectors avx2                         the same without AVX-512
python -m benchmarks.step job --models default                   the million nodes of benchmarks.job
python -m benchmarks.step generated --device cuda --batch-size 4096     2.4 million nodes, on a GPU
python -m benchmarks.step --ablate Cora large                    our step without each of its fast paths

The yardstick is a two-layer GCN with sum readouts and the paper's loss. Where pyg-lib is installed, it also
runs on stock NeighborLoader.
"""

import argparse
from contextlib import ExitStack
from itertools import product
from statistics import geometric_mean, median
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

from benchmarks.fast_paths import WITHOUT, ablate
from benchmarks.floor import machine_rates, step_work
from benchmarks.job_task import generated_store
from benchmarks.measure import PeakMemory, in_new_process, living_apart, now, parse_with_vectors
from benchmarks.phases import Phases
from benchmarks.textbook import StockStepper, TextbookStepper, run_batches
from pgcl_dist.config import Config, DataConfig, load_config, with_defaults
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.encoder.step import StepInput, Stepper
from pgcl_dist.graph.datasets import open_dataset
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.graph.synthetic import generate_graph
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.ops.simd import REGISTER_FLOATS
from pgcl_dist.sampling.backends import usable_backends
from pgcl_dist.storage.cache import cache_dir

WORKLOAD = {
    "sampler": {"num_neighbors": [10, 10]},
    "model": {
        "backbone": "gcn",
        "hidden_channels": 128,
        "num_layers": 2,
        "activation": "tanh",
        "smoothing": 0,
        "semantic_readout": "sum",
        "contextual_readout": "sum",
        "projection_head": True,
    },
    "pretrain": {"feature_mask": 0.5, "edge_drop": 0.5, "temperature": 3.0, "compile": "always"},
}
CONTENDERS: dict[str, Any] = {"ours": Stepper, "textbook": TextbookStepper, "stock": StockStepper}
PHASES = ("sampling", "forward", "backward", "optimiser")
WARM_UP, ROUNDS = 2, 9
GENERATED = {"large": (200_000, 2_500_000, 100), "generated": (2_400_000, 62_000_000, 100)}
MODELS: dict[str, list[Any]] = {
    "default": [],
    "yardstick": [WORKLOAD],
    "sage": [WORKLOAD, "model.backbone=sage"],
}


def generated(num_nodes: int, num_edges: int, num_features: int) -> GraphStore:
    path = cache_dir("generated") / f"generated-{num_nodes}-{num_edges}-{num_features}"
    return GraphStore(path) if is_store(path) else generate_graph(path, num_nodes, num_edges, num_features)


def open_graph(name: str) -> GraphStore:
    if name == "job":
        return generated_store(1_000_000)
    return generated(*GENERATED[name]) if name in GENERATED else open_dataset(DataConfig(name=name))


class Contender:
    """One way to take steps. It lives in a process of its own."""

    def __init__(self, name: str, store: GraphStore, config: Config, device: torch.device) -> None:
        self.name, self.device, self.steps = name, device, 16 if name == "ours" else 2
        scaler = FeatureScaler.fit(store.x, config.model.feature_scaling)
        encoder = new_encoder(config.model, scaler, config.seed)
        self.stepper = CONTENDERS[name](encoder, store, config, device)
        self.items = iter(self.stepper.inputs(range((WARM_UP + ROUNDS + 3) * self.steps)))

    def round(self) -> float:
        """Seconds a step."""
        start = now(self.device)
        for _ in range(self.steps):
            self.stepper.backward(self.stepper.forward(next(self.items)))
            self.stepper.optimizer.step()
        return (now(self.device) - start) / self.steps

    def peak_bytes(self) -> int:
        with PeakMemory() as memory:
            self.round()
        return torch.cuda.max_memory_reserved(self.device) if self.device.type == "cuda" else memory.peak

    def phases(self) -> dict[str, float]:
        """Each one alone, and sampling on one thread."""
        stepper, items, phases = self.stepper, self.items, Phases(lambda: now(self.device))
        if self.name == "ours" and not stepper.encoder.uses_tiles:
            items = (
                StepInput(
                    stepper.encoder.sampler.build(request),
                    None if partners is None else torch.tensor(partners, device=self.device),
                )
                for request, partners in map(stepper.draw, range(self.steps))
            )
        for _ in range(self.steps):
            with phases("sampling"):
                item = next(items)
            with phases("forward"):
                losses = stepper.forward(item)
            with phases("backward"):
                stepper.backward(losses)
            with phases("optimiser"):
                stepper.optimizer.step()
        return {key: total / self.steps for key, total in phases.seconds.items()}


def measure(
    names: list[str], store: GraphStore, config: Config, device: torch.device
) -> dict[str, dict[str, float]]:
    """The contenders take turns, so that a change in the machine's pace hits all alike."""
    with ExitStack() as stack:
        calls = [stack.enter_context(living_apart(Contender, name, store, config, device)) for name in names]
        rounds = [[call("round") for call in calls] for _ in range(WARM_UP + ROUNDS)][WARM_UP:]
        return {
            name: {"seconds": median(seconds), "bytes": call("peak_bytes"), **call("phases")}
            for name, call, seconds in zip(names, calls, zip(*rounds, strict=True), strict=True)
        }


def floor_seconds(store: GraphStore, config: Config, dtype: torch.dtype, rates: tuple[float, float]) -> float:
    encoder = new_encoder(config.model, FeatureScaler.fit(store.x, "none"), config.seed)
    work = step_work(next(run_batches(encoder, store, config, 1)), config, dtype.itemsize)
    return max(amount / rate for amount, rate in zip(work, rates, strict=True))


def print_ablation(datasets: list[str], models: list[str]) -> None:
    torch.set_num_threads(1)
    table = Table("graph", "model", "CPU ms", *WITHOUT, title="Times as long without")
    for dataset, model in product(datasets, models):
        seconds, ratios = ablate(open_graph(dataset), load_config(*MODELS[model]))
        table.add_row(dataset, model, f"{1e3 * seconds:.1f}", *(f"{ratio:.2f}" for ratio in ratios))
    Console(width=170).print(table)
    print(f"{_libraries()}, one thread.")


def config_of(model: str, store: GraphStore, batch_size: int | None) -> Config:
    """Only the default model takes the defaults that follow from the graph, such as its loss."""
    config = load_config(*MODELS[model], {"pretrain.batch_size": batch_size} if batch_size else {})
    return with_defaults(config, store.fixed_size, store.is_graph_set) if model == "default" else config


def print_steps(datasets: list[str], models: list[str], device: torch.device, batch_size: int | None) -> None:
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    rates = in_new_process(machine_rates, device, dtype)
    rivals = ["textbook", *(["stock"] if usable_backends()["pyg-lib"] else [])]
    table = Table(
        "model", "graph", "step", "ms", "seeds/s", "floor ms", "x floor", "peak MB", *PHASES, "x textbook"
    )
    speedups = []
    for model, dataset in product(models, datasets):
        store = open_graph(dataset)
        config = config_of(model, store, batch_size)
        results = measure(["ours", *rivals * (model == "yardstick")], store, config, device)
        floor = floor_seconds(store, config, dtype, rates)
        for name, result in results.items():
            seconds = result["seconds"]
            figures = [1e3 * seconds, config.pretrain.batch_size / seconds, 1e3 * floor, seconds / floor]
            figures += [result["bytes"] / 1e6, *(1e3 * result[key] for key in PHASES)]
            if "textbook" in results:
                figures.append(results["textbook"]["seconds"] / seconds)
                speedups += figures[-1:] * (name == "ours")
            table.add_row(model, store.name, name, *(f"{figure:,.1f}" for figure in figures))
    Console(width=170).print(table)
    print(f"{_libraries()}, {device}, {torch.get_num_threads()} threads; phases are in ms.")
    print(f"The floor is at {rates[0] / 1e9:.0f} GFLOP/s and {rates[1] / 1e9:.0f} GB/s, as measured here.")
    if speedups:
        print(
            f"Over the textbook: geometric mean {geometric_mean(speedups):.1f}x, least {min(speedups):.1f}x."
        )


def _libraries() -> str:
    capability = torch.backends.cpu.get_cpu_capability()
    return f"torch {torch.__version__} with {capability}, kernels with {32 * REGISTER_FLOATS}-bit vectors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=["Cora", "CiteSeer", "PubMed", "DBLP"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["default", "yardstick"])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--batch-size", type=int, help="unset: each model's own")
    parser.add_argument("--ablate", action="store_true", help="on the CPU, at each model's own batch size")
    options = parse_with_vectors(parser)
    if options.ablate:
        print_ablation(options.datasets, options.models)
    else:
        print_steps(options.datasets, options.models, options.device, options.batch_size)


if __name__ == "__main__":
    main()
