"""What three columns of noise cost a graph that has no features, at five shots.

python -m benchmarks.noise_columns FOLDER    the folder that `benchmarks.real_graphs` reads
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import pgcl_dist
from benchmarks.real_graphs import tables_of

BARE_GRAPHS = ("communities", "airports_usa", "telegram", "freebase_hetero", "github_devs")


def plain_communities(count: int = 4000, classes: int = 8) -> tuple[pd.DataFrame, pd.DataFrame]:
    generator, y = np.random.default_rng(7), np.arange(count) % classes
    source = generator.integers(count, size=5 * count)
    group = np.where(
        generator.random(len(source)) < 0.7, y[source], generator.integers(classes, size=len(source))
    )
    target = generator.integers(count // classes, size=len(source)) * classes + group
    edges = pd.DataFrame(np.unique(np.sort([source, target], 0), axis=1).T, columns=["source", "target"])
    return edges, pd.DataFrame({"id": range(count), "label": y})


def with_noise(nodes: pd.DataFrame, count: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    return nodes.assign(**{f"noise{i}": generator.standard_normal(len(nodes)) for i in range(count)})


def accuracy(folder: Path, noise_columns: int) -> float:
    edges, nodes = plain_communities() if folder.name == "communities" else tables_of(folder)[:2]
    if isinstance(nodes, dict):
        nodes = {kind: with_noise(table, noise_columns) for kind, table in nodes.items()}
    else:
        nodes = with_noise(nodes, noise_columns)
    with TemporaryDirectory() as scratch:
        store = pgcl_dist.import_tables(edges, nodes, out=Path(scratch, "graph")).store
        result = pgcl_dist.run(store, "task.shots=5", "tracking.enabled=false", out=Path(scratch, "run"))
    return result.metrics["accuracy"]


if __name__ == "__main__":
    for name in BARE_GRAPHS:
        plain, noisy = (accuracy(Path(sys.argv[1], name), count) for count in (0, 3))
        print(f"{name}: {plain:.1f}, and {noisy:.1f} with noise", flush=True)
