"""Does cost follow the batch rather than the graph?

python -m benchmarks.scale steps     a step on 10 million nodes against one on a tenth; sampling beside hubs
python -m benchmarks.scale batch     the memory of one step with a batch of 65,536
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.measure import CPU, PeakMemory, now
from benchmarks.step import WORKLOAD, generated
from pgcl_dist.config import Config, load_config, with_defaults
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.writer import write_store
from pgcl_dist.ops.randomness import step_keys
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.batch import Request
from pgcl_dist.sampling.host import HostSampler

FEATURES, EDGES_PER_NODE = 128, 10


def _stepping(store: GraphStore, config: Config) -> Callable[[], object]:
    config = with_defaults(config, store.fixed_size, store.is_graph_set)
    encoder = new_encoder(config.model, FeatureScaler.fit(store.x, config.model.feature_scaling), config.seed)
    stepper = Stepper(encoder, store, config, CPU)
    items = iter(stepper.inputs(range(1000)))
    return lambda: stepper(next(items))


def _medians(contenders: list[Callable[[], object]], rounds: int) -> list[float]:
    """Milliseconds a call. They take turns, so that a change in the machine's pace hits all alike."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, seconds in zip(contenders, times, strict=True):
            start = now()
            contender()
            seconds.append(now() - start)
    return [1e3 * median(seconds) for seconds in times]


def _sampling_around_hubs(folder: Path, degree: int) -> Callable[[], object]:
    """Two linked hubs share all their neighbours, so that both lie in every subgraph."""
    leaves = np.arange(2, degree + 2)
    with write_store(folder, "hubs", degree + 2) as writer:
        spokes = [np.stack([np.full(degree, hub), leaves]) for hub in (0, 1)]
        writer.write_edges([np.array([[0], [1]]), *spokes])
        writer.write_features([np.ones((degree + 2, 1))])
    store, request = GraphStore(folder), Request(leaves[:512], step_keys(0, 0))
    sampler = HostSampler(store, FeatureScaler.fit(store.x, "none"), Config().sampler)
    return lambda: sampler.build(request)


def _large_batch(store: GraphStore) -> str:
    with PeakMemory() as memory:
        _stepping(
            store,
            load_config(
                "pretrain.batch_size=65536", "pretrain.contrast_size=null", "sampler.num_neighbors=[5,5]"
            ),
        )()
    logits = 2 * 65536**2 * torch.float32.itemsize
    return (
        f"A batch of 65,536 at [5, 5]: {memory.peak / 1e9:.1f} GB; its logits alone are {logits / 1e9:.0f} GB"
    )


def steps(num_nodes: int) -> None:
    stores = [generated(size, EDGES_PER_NODE * size, FEATURES) for size in (num_nodes // 10, num_nodes)]
    for store in stores:  # into the page cache, as after the first minutes of a run
        for array in (store.indptr, store.indices, store.x):
            np.asarray(array).reshape(-1)[::512].sum()
    for name, config in [
        ("Default model", load_config()),
        ("GCN 2 x 128, sum readouts", load_config(WORKLOAD)),
    ]:
        small, large = _medians([_stepping(store, config) for store in stores], 30)
        print(f"{name}: {small:.0f} ms a step on the tenth, {large:.0f} ms in full ({large / small:.2f}x)")
    with tempfile.TemporaryDirectory() as folder:
        small, large = _medians([_sampling_around_hubs(Path(folder, str(d)), d) for d in (10**3, 10**6)], 30)
    print(f"A batch beside hubs: {small:.2f} ms at degree 1,000, {large:.2f} ms at 1,000,000")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["steps", "batch"])
    parser.add_argument("--nodes", type=int, default=10_000_000)
    arguments = parser.parse_args()
    if arguments.part == "steps":
        steps(arguments.nodes)
    else:
        size = arguments.nodes // 10
        print(_large_batch(generated(size, EDGES_PER_NODE * size, FEATURES)))


if __name__ == "__main__":
    main()
