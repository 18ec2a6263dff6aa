"""A repeated, tracked `pgcl predict` as a command, from start to exit, taking turns with a release.

python -m benchmarks.startup                            Cora
python -m benchmarks.startup --classes 1000 --turns 1   a generated graph with many classes
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import pgcl_dist
from benchmarks.job import REPOSITORY, unpacked
from pgcl_dist.config import DataConfig
from pgcl_dist.graph.datasets import data_root, open_dataset
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore


class Contender:
    """One version of the code, with a working folder and a cache of its own."""

    def __init__(self, code: Path, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        elsewhere = ("RAY_ADDRESS", "MLFLOW_TRACKING_URI")  # so tracking goes to mlflow.db in the folder
        self.environment = {name: value for name, value in os.environ.items() if name not in elsewhere} | {
            "PYTHONPATH": str(code),
            "PGCL_CACHE": str(folder / "cache"),
            "PGCL_DATA": str(data_root(DataConfig())),
        }

    def pgcl(self, *arguments: object) -> float:
        command, start = [sys.executable, "-m", "pgcl_dist", *map(str, arguments)], time.perf_counter()
        subprocess.run(command, cwd=self.folder, env=self.environment, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def finished_runs(self) -> int:
        with closing(sqlite3.connect(self.folder / "mlflow.db")) as database:
            return database.execute("select count(*) from runs where status = 'FINISHED'").fetchone()[0]


def imported(store: GraphStore, release: Contender) -> Path:
    """The same graph by way of tables. The release imports it, so that both can read it."""
    pd.DataFrame(store.edges().T, columns=["source", "target"]).to_csv(
        release.folder / "edges.csv", index=False
    )
    x = store.x[:]
    np.save(release.folder / "x.npy", x if isinstance(x, np.ndarray) else x.toarray())
    release.pgcl("import", "--edges", "edges.csv", "--features", "x.npy", "--out", "store")
    return release.folder / "store"


def compare(contenders: list[Contender], data: str | Path, y: np.ndarray, shots: int, turns: int) -> None:
    name, truth = Path(data).name, pd.DataFrame({"id": range(len(y)), "label": y})
    labels = truth.groupby("label").head(shots)
    pretrain = "pretrain", f"data.name={data}", "pretrain.steps=10"
    predict = "predict", f"run-{name}", "--labels", "labels.csv", "--out", f"{name}.csv"
    for contender in contenders:
        labels.to_csv(contender.folder / "labels.csv", index=False)
        contender.pgcl(*pretrain, f"out=run-{name}")
        contender.pgcl(*predict)
    before = [contender.finished_runs() for contender in contenders]
    times = np.array([[contender.pgcl(*predict) for contender in contenders] for _ in range(turns)])
    ratio = median(times[:, 0] / times[:, 1])
    print(f"{name}: predict is {ratio:.2f} times as fast as the release's, the median of {turns} turns")
    for contender, seconds, earlier in zip(contenders, times.T, before, strict=True):
        found = pd.read_csv(contender.folder / f"{name}.csv", index_col="id").label.drop(labels.id)
        accuracy, logged = np.mean(found == y[found.index]), contender.finished_runs() - earlier
        new_store = f"tracking.uri=sqlite:///{name}.db"
        first = contender.pgcl(*pretrain, new_store, f"out=again-{name}")
        print(
            f"  {contender.folder.name}: {median(seconds):.2f} s, {accuracy:.1%} right, {logged} rounds "
            f"logged; ten steps of pretrain with a new MLflow store take {first:.2f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--release", default="7dbfde2", help="a git ref, or a folder that holds pgcl_dist")
    parser.add_argument("--dataset", default="Cora")
    parser.add_argument("--imported", action="store_true", help="the dataset as a store made from tables")
    parser.add_argument("--classes", type=int, help="on 30,000 generated nodes, with two labels each")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        release = Contender(unpacked(arguments.release, scratch), scratch / "release")
        contenders = [release, Contender(REPOSITORY, scratch / "now")]
        if arguments.classes:
            store = pgcl_dist.generate_graph(
                scratch / "generated",
                30_000,
                300_000,
                num_classes=arguments.classes,
                homophily=0.55,
                signal=0.4,
            )
            compare(contenders, store.path, load_labels(store).y, 2, arguments.turns)
        else:
            store = open_dataset(DataConfig(name=arguments.dataset))
            data = imported(store, release) if arguments.imported else arguments.dataset
            compare(contenders, data, load_labels(store).y, 5, arguments.turns)


if __name__ == "__main__":
    main()
