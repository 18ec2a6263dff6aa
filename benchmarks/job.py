"""The whole job: from a store and five labels a class to a CSV file with a label for every node.

python -m benchmarks.job --contenders ours release                          a million nodes
python -m benchmarks.job --contenders one-thread one-worker two-workers
python -m benchmarks.job --contenders ours sgc pyg --peer-python PYTHON
python -m benchmarks.job --nodes 1000000 10000000                           how the cost grows

ours          `pgcl pretrain`, then `pgcl predict`, on all cores
release       the same commands of --release
one-thread    ours in one plain process, on one thread
one-worker    ours on a Ray cluster that is started before the clock, with one thread a worker
two-workers   the same, with two
private-ray   two such workers, with no cluster: each command starts its own Ray, on the clock
sgc           smoothed features in SciPy, then logistic regression
pyg           stock PyG: GraphSAGE under DGI, then logistic regression

All run on the CPU, in fresh processes, with an empty cache. Graphs and scratch files go to $PGCL_CACHE.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import job_contenders as contenders
from benchmarks.job_contenders import ONE_THREAD, REPOSITORY, Outcome, folder_bytes
from benchmarks.job_floor import stage_floors
from benchmarks.job_report import GB, comparison_lines, growth_lines, outcome_lines
from benchmarks.job_task import Job, generated_store
from benchmarks.measure import parse_with_vectors
from pgcl_dist.config import Config, load_config, with_defaults
from pgcl_dist.graph.store import GraphStore

OURS = ("ours", "one-thread", "one-worker", "two-workers", "private-ray")
PEERS = ("sgc", "pyg")
WARM_UP_NODES = 50_000  # enough for the kernels that read from mapped files


def config_of(job: Job, settings: Sequence[str]) -> Config:
    return with_defaults(load_config(*settings), job.store.num_nodes, is_graph_set=False)


def run(name: str, job: Job, settings: Sequence[str], options: argparse.Namespace) -> Outcome:
    seeds = options.peer_seeds
    ways: dict[str, Callable[[], Outcome]] = {
        "ours": lambda: contenders.ours(job, settings),
        "release": lambda: contenders.release(job, settings, options.release),
        "one-thread": lambda: contenders.ours(job, settings, ONE_THREAD),
        "one-worker": lambda: contenders.ours_on_cluster(job, settings, 1),
        "two-workers": lambda: contenders.ours_on_cluster(job, settings, 2),
        "private-ray": lambda: contenders.ours(
            job, [*settings, "workers=2", "cluster.cpus_per_worker=1"], ONE_THREAD
        ),
        "sgc": lambda: contenders.peer(job, sys.executable, "peer_sgc"),
        "pyg": lambda: contenders.peer(job, str(options.peer_python.absolute()), "peer_pyg", str(seeds)),
    }
    return ways[name]()


def runnable(job: Job, options: argparse.Namespace) -> list[str]:
    names = []
    for name in options.contenders:
        if name == "pyg" and not options.peer_python:
            show([f"Skipping {name}: give --peer-python, an interpreter with PyG, pyg-lib and scikit-learn."])
        elif name in PEERS and (job.store.is_sparse or job.ids.is_given):
            show([f"Skipping {name}: it needs dense features, and row numbers for ids."])
        else:
            names.append(name)
    return names


def warm_up(names: list[str], num_nodes: int, options: argparse.Namespace) -> None:
    job = Job(generated_store(min(num_nodes, WARM_UP_NODES)), options.seed)
    for name in dict.fromkeys("ours" if name in OURS else name for name in names):
        show(
            [f"Warming up {name} on {job.store.num_nodes:,} nodes, so that nothing is compiled on the clock."]
        )
        short = argparse.Namespace(**vars(options) | {"peer_seeds": 1024})
        run(name, job, [*options.settings, "pretrain.steps=2"], short)


def unpacked(release: str, scratch: Path) -> Path:
    if Path(release, "pgcl_dist").is_dir():
        return Path(release).resolve()
    archive = subprocess.check_output(["git", "archive", release, "pgcl_dist", "benchmarks"], cwd=REPOSITORY)
    subprocess.run(["tar", "-x"], input=archive, cwd=scratch, check=True)
    return scratch


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def compete(jobs: list[Job], options: argparse.Namespace) -> None:
    names = runnable(jobs[0], options)
    if options.warm_up:
        warm_up(names, max(job.store.num_nodes for job in jobs), options)
    by_size: dict[int, dict[str, Outcome]] = {}
    records = []
    for job in jobs:
        store = job.store
        graph = {"nodes": store.num_nodes, "edges": store.num_edges, "store_bytes": folder_bytes(store.path)}
        show([f"\n{store.num_nodes:,} nodes, {store.num_edges:,} edges, {graph['store_bytes'] / GB:.2f} GB"])
        outcomes = by_size[store.num_nodes] = {}
        for name in names:
            outcome = outcomes[name] = run(name, job, options.settings, options)
            if name == "ours":
                outcome.floors = stage_floors(store, config_of(job, options.settings), outcome.steps)
            show(outcome_lines(name, outcome))
            records.append({"contender": name, **graph, "seconds": outcome.seconds, **asdict(outcome)})
            if options.json:
                options.json.write_text(json.dumps(records, indent=2))
        show(comparison_lines(outcomes))
    show(growth_lines(by_size))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--contenders", nargs="+", choices=[*OURS, "release", *PEERS], default=["ours"], metavar="NAME")
    graphs = parser.add_mutually_exclusive_group()
    graphs.add_argument("--nodes", nargs="+", type=int, default=[1_000_000], help="of generated graphs")
    graphs.add_argument("--store", nargs="+", type=Path, help="stores with labels, in their place")
    add("--seed", type=int, default=0, help="draws the given labels")
    add("--settings", nargs="+", default=[], metavar="KEY=VALUE", help="for every pgcl command")
    add("--release", default="7dbfde2", help="a git ref, or a checkout")
    add("--peer-python", type=Path, help="an interpreter with PyG, pyg-lib and scikit-learn")
    add("--peer-seeds", type=int, default=179_200, help="how many seeds PyG trains on")
    add("--no-warm-up", dest="warm_up", action="store_false", help="if an earlier run has compiled it all")
    add("--json", type=Path, metavar="FILE", help="also save the results here")
    options = parse_with_vectors(parser, arguments)
    stores = map(GraphStore, options.store) if options.store else map(generated_store, options.nodes)
    with TemporaryDirectory() as scratch:
        try:
            if "release" in options.contenders:
                options.release = unpacked(options.release, Path(scratch))
            compete([Job(store, options.seed) for store in stores], options)
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error.output or ''}\n{error}")


if __name__ == "__main__":
    main()
