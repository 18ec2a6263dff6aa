"""Checks the GPU path against the CPU's, and times its step. It needs neither Ray nor MLflow.

make check-gpu               on the GPU
make check-gpu device=cpu    the same lines on small data, with the CPU standing in for the GPU
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from torch._dynamo.utils import counters

import pgcl_dist
from benchmarks.measure import now
from benchmarks.step import ROUNDS, WARM_UP, WORKLOAD, Contender, generated
from pgcl_dist.config import SamplerConfig, load_config
from pgcl_dist.console import say
from pgcl_dist.encoder import compiled, sampled
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops import propagation
from pgcl_dist.ops.devices import why_no_gpu
from pgcl_dist.sampling.device import fits_device

JOBS: dict[str, dict[str, Any]] = {
    "default job": {},
    "compiled": {"pretrain.compile": "always"},
    "host batches": {"sampler.num_neighbors": [-1], "model.contextual_readout": "max"},
}
SMALL = {"pretrain.steps": 4, "pretrain.batch_size": 64, "sampler.num_neighbors": [2], "task.num_tasks": 4}
# Nodes, edges, features, and the batch of the timed step.
SIZES = {"cuda": (2_400_000, 62_000_000, 100, 4096), "cpu": (2000, 10_000, 16, 32)}
LOSS_TOLERANCE, ACCURACY_TOLERANCE, TARGET = 0.02, 2.0, 10


@contextmanager
def as_a_gpu(device: torch.device) -> Iterator[dict[str, Any]]:
    """Yields the settings for `device`. The CPU takes tiles and bfloat16, and traces instead of compiling."""
    if device.type == "cuda":
        yield {"device": "cuda"}
        return

    def uses_tiles(store: GraphStore, config: SamplerConfig, _: torch.device, dtype: torch.dtype) -> bool:
        return fits_device(store, config, dtype, free_bytes=1 << 30)

    with (
        patch.object(sampled, "uses_tiles", uses_tiles),
        patch.object(propagation, "multiplies_on", return_value=True),
        torch.compiler.set_stance(force_backend="eager"),
    ):
        yield {"device": "cpu", "pretrain.precision": "bfloat16"}


def loss_and_accuracy(*settings: dict[str, Any]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        result = pgcl_dist.run(*settings, "tracking.enabled=false", out=out)
    return result.pretrain.loss, result.metrics["accuracy"]


def agrees_with_cpu(name: str, device: torch.device) -> bool:
    settings = (SMALL if device.type == "cpu" else {}) | JOBS[name]
    cpu_loss, cpu_accuracy = loss_and_accuracy(settings, {"device": "cpu"})
    with as_a_gpu(device) as on_gpu:
        loss, accuracy = loss_and_accuracy(settings, on_gpu)
    print(f"{name}: loss {loss:.4f} (CPU {cpu_loss:.4f}), accuracy {accuracy:.1f} (CPU {cpu_accuracy:.1f})")
    return abs(loss / cpu_loss - 1) <= LOSS_TOLERANCE and abs(accuracy - cpu_accuracy) <= ACCURACY_TOLERANCE


def time_step(device: torch.device) -> None:
    *graph, batch_size = SIZES[device.type]
    store = generated(*graph)
    with as_a_gpu(device) as on_gpu:
        small = SMALL if device.type == "cpu" else {}
        config = load_config(WORKLOAD, on_gpu, small, {"pretrain.batch_size": batch_size})
        contenders = [Contender(name, store, config, device) for name in ("ours", "textbook")]
        rounds = [[one.round() for one in contenders] for _ in range(WARM_UP + ROUNDS)][WARM_UP:]
    ours, textbook = (1e3 * median(seconds) for seconds in zip(*rounds, strict=True))
    print(f"{graph[0]:,} nodes, batch {batch_size:,}: {ours:.1f} ms a step, textbook {textbook:.1f} ms")
    print(f"That is {textbook / ours:.1f}x. The target on a GPU is {TARGET}x.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=SIZES, default="cuda")
    device, start = torch.device(parser.parse_args().device), now()
    if device.type == "cuda" and (reason := why_no_gpu()):
        sys.exit(f"No GPU to check: {reason}. `make check-gpu device=cpu` needs none.")
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name() if device.type == 'cuda' else 'CPU'}")

    with patch.object(compiled, "say", wraps=say) as warn:
        checks = {f"{name}: agrees with the CPU": agrees_with_cpu(name, device) for name in JOBS}
        time_step(device)
    checks["steps were compiled"] = counters["stats"]["unique_graphs"] > 0 and not warn.called
    checks["no capture was skipped"] = not counters["inductor"]["cudagraph_skips"]
    checks["neither Ray nor MLflow is imported"] = not {"ray", "mlflow"} & sys.modules.keys()
    for claim, holds in checks.items():
        print("ok    " if holds else "FAILED", claim)
    print(f"{now() - start:.0f} s")
    sys.exit(0 if all(checks.values()) else 1)


if __name__ == "__main__":
    main()
