"""The whole job on one and on two single-thread workers, and what its costs mean for many workers.

python -m benchmarks.cluster --steps 3000                  both workers on one node
python -m benchmarks.cluster --steps 3000 --two-nodes      in network namespaces, 1 ms apart; needs root

The cluster runs before the clock starts. Both contenders take the same steps, with the same global batch.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import pgcl_dist
from benchmarks import two_nodes
from benchmarks.job_contenders import ONE_THREAD, REPOSITORY, folder_bytes
from benchmarks.job_task import Job, generated_store
from benchmarks.measure import now
from benchmarks.phases import Phases
from benchmarks.projection import Costs, projection_lines, ring_seconds
from benchmarks.ray_head import Head, ray_head
from pgcl_dist.commands.results import Output
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.ops.rows import ON_DISK_FROM, RowMapper, Rows
from pgcl_dist.process import environment
from pgcl_dist.storage.cache import cache_dir

SHARE = 512  # seeds of each of two workers, in a step
SETTINGS = f"pretrain.batch_size={2 * SHARE}", "device=cpu"


@dataclass(frozen=True)
class Timing:
    pretrain: float
    steps: float
    """The part of `pretrain` that is spent in the loop."""
    predict: float
    accuracy: float

    @property
    def seconds(self) -> float:
        return self.pretrain + self.predict

    def __str__(self) -> str:
        return (
            f"{self.seconds:.1f} s: starting {self.pretrain - self.steps:.1f}, steps {self.steps:.1f}, "
            f"predict {self.predict:.1f}; accuracy {self.accuracy:.1f}%"
        )


def time_job(job: Job, steps: int, workers: int, head: Head, folder: Path) -> Timing:
    folder.mkdir()
    job.write_labels(folder / "labels.csv")
    own = {"PGCL_CACHE": str(folder / "cache"), "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
    cluster = f"workers={workers}", f"cluster.address={head.address}", "cluster.spread_embedding_from=1"

    def pgcl(*words: str) -> tuple[float, dict[str, Any]]:
        os.sync()
        command, start = [sys.executable, "-m", "pgcl_dist", *words, *cluster, "--json"], now()
        printed = subprocess.check_output(command, cwd=folder, env=head.environment | own)
        return now() - start, json.loads(printed)

    graph = f"data.name={job.store.path}"
    pretrain, trained = pgcl("pretrain", graph, *SETTINGS, f"pretrain.steps={steps}", "out=run")
    predict, _ = pgcl("predict", "run", "--labels=labels.csv", "--out=answers.csv")
    in_loop = steps * 2 * SHARE / trained["pretrain"]["seeds_per_second"]
    return Timing(pretrain, in_loop, predict, job.accuracy(folder / "answers.csv"))


class MeteredMapper(RowMapper):
    """Counts the time that workers would divide, and the arrays that they would write."""

    def __init__(self) -> None:
        super().__init__(cache_dir("views"))
        self.phases, self.array_bytes = Phases(), 0

    def map(
        self, function: Callable[[slice], Any], ranges: Iterable[slice], on_device: bool = False
    ) -> Iterator[Any]:
        return super().map(self.phases("rows")(function), ranges, on_device)

    def collect(self, rows: Rows, path: Path | None = None) -> np.ndarray:
        with self.phases("rows"):
            result = super().collect(rows, path)
        self.array_bytes += 0 if result is rows else result.nbytes
        return result


def metered_predict(job: Job, encoder: Path, folder: Path) -> MeteredMapper:
    """`predict` in this process, with an empty cache."""
    with TemporaryDirectory(dir=folder) as scratch, environment({"PGCL_CACHE": scratch}):
        job.write_labels(labels := Path(scratch, "labels.csv"))
        mapper = MeteredMapper()
        with (
            patch("pgcl_dist.runs.devices.local_mapper", return_value=mapper),
            patch.object(Output, "of", mapper.phases("writing")(Output.of)),
        ):
            settings = "tracking.enabled=false", "device=cpu"
            pgcl_dist.predict(encoder, *settings, labels=labels, out=Path(scratch, "answers.csv"))
    return mapper


def warm_up(folder: Path) -> None:
    """Compiles the kernels, so that nothing is compiled on the clock."""
    job, run = Job(generated_store(ON_DISK_FROM), 0), folder / "warm-up"
    pgcl_dist.pretrain(job.store, *SETTINGS, "pretrain.steps=2", "tracking.enabled=false", out=run)
    metered_predict(job, run, folder)


def compete(job: Job, options: argparse.Namespace, folder: Path) -> tuple[Timing, Timing]:
    (own := folder / "head").mkdir()
    variables = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"} | ONE_THREAD
    variables |= {"PYTHONPATH": str(REPOSITORY), "PGCL_CACHE": str(folder / "workers")}
    with ExitStack() as stack:
        if options.two_nodes:
            cable = stack.enter_context(two_nodes.cable(options.delay, folder / "cable.log"))
        cpus, ip = (1, two_nodes.HEAD) if options.two_nodes else (2, None)
        head = stack.enter_context(ray_head(cpus, variables, folder / "ray.log", ip))
        print("One worker:", one := time_job(job, options.steps, 1, head, own / "one"), flush=True)
        if options.two_nodes:
            unseen = [] if options.shared_disk else [own, job.store.path]
            stack.enter_context(two_nodes.second_node(head, unseen, folder))
        print("Two workers:", two := time_job(job, options.steps, 2, head, own / "two"))
        if options.two_nodes:
            print(f"Carrying the packets took {sum(cable.cpu_times()[:2]):.1f} s of the same cores.")
    print(
        f"Two workers are {one.seconds / two.seconds:.2f} times as fast as one: steps "
        f"{one.steps / two.steps:.2f}, predict {one.predict / two.predict:.2f}",
        flush=True,
    )
    return one, two


def costs_of(job: Job, one: Timing, two: Timing, options: argparse.Namespace, folder: Path) -> Costs:
    encoder = folder / "head/one/run/encoder"
    gradient_bytes = sum(weight.nbytes for weight in load_encoder(encoder).encoder.parameters())
    network = ring_seconds(2, gradient_bytes, options.delay / 1000) if options.two_nodes else 0.0
    step, mapper = one.steps / options.steps / 2, metered_predict(job, encoder, folder)
    rows, writing = mapper.phases.seconds["rows"], mapper.phases.seconds["writing"]
    return Costs(
        nodes=job.store.num_nodes,
        edges=job.store.num_edges,
        share=SHARE,
        step=step,
        waiting=max(0.0, two.steps / options.steps - step - network),
        gradient_bytes=gradient_bytes,
        fixed=max(0.0, one.seconds - one.steps - rows - writing),
        rows=rows,
        writing=writing,
        store_bytes=folder_bytes(job.store.path),
        array_bytes=mapper.array_bytes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--nodes", type=int, default=1_000_000, help="of the generated graph, which has ten edges a node")
    add("--steps", type=int, required=True)
    add("--two-nodes", action="store_true")
    add("--delay", type=float, default=1.0, metavar="MS", help="between the two nodes, each way")
    add("--shared-disk", action="store_true", help="lets the second node see the first one's files")
    options = parser.parse_args()
    if options.two_nodes:
        two_nodes.leave_the_network("benchmarks.cluster")
    torch.set_num_threads(1)
    job = Job(generated_store(options.nodes), 0)
    with TemporaryDirectory(prefix="cluster-", dir=cache_dir("generated")) as scratch:
        warm_up(folder := Path(scratch))
        costs = costs_of(job, *compete(job, options, folder), options, folder)
    print("Costs:", ", ".join(f"{name} {value:.4g}" for name, value in asdict(costs).items()))
    print(*projection_lines(costs), sep="\n")


if __name__ == "__main__":
    main()
