"""Trials a second in `pgcl sweep`, and what Tune, Optuna, the journal and MLflow add to each.

python -m benchmarks.sweep [DATASET] [--trials N]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table

import pgcl_dist
from pgcl_dist.cluster.session import connect
from pgcl_dist.config import ClusterConfig
from pgcl_dist.sweeps.journal import TRIALS


def measure(dataset: str, trials: int, concurrency: int, is_tracked: bool, folder: Path) -> list[str]:
    settings = {
        "data.name": dataset,
        "sweep": {"num_samples": trials, "concurrency": concurrency},
        "tracking": {"enabled": is_tracked, "uri": f"sqlite:///{folder}/mlflow.db"},
    }
    (sweep,) = pgcl_dist.sweep(settings, out=folder).datasets
    out = Path(sweep.config).parent
    # A trial's file is written as it ends, and holds the time that it spent tuning and scoring.
    ends = {
        trial.number: (out / TRIALS / f"{trial.number:04d}.json").stat().st_mtime for trial in sweep.trials
    }
    began = min(ends[trial.number] - trial.seconds for trial in sweep.trials)
    start_up = began - (Path(sweep.encoder).parent / "run.json").stat().st_mtime
    wall, work, count = max(ends.values()) - began, sum(trial.seconds for trial in sweep.trials), len(ends)
    overhead = (concurrency * wall - work) / count
    return [
        str(concurrency),
        "on" if is_tracked else "off",
        f"{count / wall:.1f}",
        f"{100 * sweep.states['stopped'] / count:.0f}%",
        f"{work / count:.3f}",
        f"{overhead:.3f}",
        f"{start_up:.1f}",
        f"{overhead + concurrency * start_up / count:.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="Cora")
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    table = Table(
        *("At a time", "MLflow", "Trials/s", "Stopped", "Work, s/trial", "Overhead, s/trial"),
        *("Start-up, s", "Overhead with start-up"),
        title=f"{options.trials} trials on {options.dataset}. Overhead is a worker's time outside its trials",
    )
    with connect(ClusterConfig()):
        for concurrency, is_tracked in ((1, False), (1, True), (2, True)):
            with TemporaryDirectory() as folder:
                table.add_row(
                    *measure(options.dataset, options.trials, concurrency, is_tracked, Path(folder))
                )
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
