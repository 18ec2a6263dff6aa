"""The default's accuracy on graphs with types, direction, weights or roles, on 100 fresh tasks.

python -m benchmarks.real_graphs FOLDER [--only telegram ...] [--noise]

FOLDER has a folder of tables for each graph. Beside the default stand the same encoder without the views
of structure, and logistic regression, with the best of three C on the label pool.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

import pgcl_dist
from pgcl_dist.api.applying import open_pipeline
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tasks.episodes import Episodes, final_episodes, search_episodes

UNTRACKED, SHOTS, COMPONENTS = "tracking.enabled=false", (1, 5, 20), 64
GRAPHS = ("acm_hetero", "imdb_hetero", "freebase_hetero", "telegram", "airports_usa", "chameleon_directed")
BARE_GRAPHS = ("communities", "airports_usa", "telegram", "freebase_hetero", "github_devs")


def tables_of(folder: Path, noise_columns: int = 0) -> tuple[Any, Any, Any]:
    """Edges, nodes and features, as `import_tables` takes them. The labels join the node table."""
    if folder.name == "communities":
        edges, nodes = plain_communities()
        return edges, with_noise(nodes, noise_columns), None
    (listed,) = folder.glob("nodes*.csv")
    labels = pd.read_csv(folder / "labels.csv", dtype=str)
    nodes = with_noise(pd.read_csv(listed, dtype={"id": str}).merge(labels, how="left"), noise_columns)
    features = next(folder.glob("features.csv"), None)
    if not (kind := listed.stem.partition("_")[2]):
        return folder / "edges.csv", nodes, features
    relations = {":".join(path.stem.split("_")[1:]): path for path in folder.glob("edges_*.csv")}
    return relations, {kind: nodes}, features and {kind: features}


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


def plain_features(store: GraphStore) -> np.ndarray:
    """The SVD of the features, its mean over one and two hops, the SVD of the edges, and the log degree."""
    shape = store.num_nodes, store.num_nodes
    edges = sp.csr_array((np.ones(len(store.indices)), store.indices, store.indptr), shape)
    x, mean = store.x[:], normalize(edges, "l1")
    x = TruncatedSVD(COMPONENTS, random_state=0).fit_transform(x) if x.shape[1] > COMPONENTS else x
    ties = TruncatedSVD(COMPONENTS, random_state=0).fit_transform(normalize(edges))
    blocks = [normalize(block - block.mean(0)) for block in (x, mean @ x, mean @ (mean @ x), ties)]
    return np.hstack([*blocks, scale(np.log1p(edges.sum(axis=1)))[:, None] / 2])


def regression_accuracy(x: np.ndarray, episodes: Episodes, c: float) -> float:
    """It trains on the validation shots too, as it has no other use for them."""
    scores = []
    for train, val, is_test in zip(episodes.train, episodes.val, episodes.is_test(), strict=True):
        shots = np.hstack([train, val])
        y = np.repeat(np.arange(len(shots)), shots.shape[1])
        model = LogisticRegression(C=c, max_iter=300).fit(x[shots.ravel()], y)
        scores.append(model.score(x[episodes.scored[is_test]], episodes.targets[is_test]))
    return 100 * float(np.mean(scores))


def trained(folder: Path, scratch: Path, noise_columns: int = 0) -> str:
    out = scratch / f"{folder.name}-{noise_columns}"
    store = pgcl_dist.import_tables(*tables_of(folder, noise_columns), out=out / "graph").store
    return pgcl_dist.pretrain(store, UNTRACKED, out=out / "run").encoder


def accuracy(encoder: str, shots: int, *settings: str) -> float:
    return pgcl_dist.evaluate(encoder, UNTRACKED, f"task.shots={shots}", *settings).metrics["accuracy"]


def compare(encoder: str) -> dict[str, list[float]]:
    _, pipeline = open_pipeline(encoder, [UNTRACKED], {})
    x, labels, config = plain_features(pipeline.graph), pipeline.task.labels, pipeline.task.config.task
    pool = search_episodes(labels, config.model_copy(update={"shots": 5, "num_tasks": 20}))
    c = max((0.1, 1.0, 10.0), key=lambda c: regression_accuracy(x, pool, c))
    tasks = [final_episodes(labels, config.model_copy(update={"shots": shots})) for shots in SHOTS]
    return {
        "default": [accuracy(encoder, shots) for shots in SHOTS],
        "without structure": [accuracy(encoder, shots, "prompt.edition=2") for shots in SHOTS],
        "logistic regression": [regression_accuracy(x, episodes, c) for episodes in tasks],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--noise", action="store_true", help="add three columns of noise to bare graphs")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in arguments.only or (BARE_GRAPHS if arguments.noise else GRAPHS):
            folder = arguments.folder / name
            if arguments.noise:
                found = {
                    f"{n} noise columns": [accuracy(trained(folder, Path(scratch), n), 5)] for n in (0, 3)
                }
            else:
                found = compare(trained(folder, Path(scratch)))
            cells = (f"{title} {' / '.join(f'{score:.1f}' for score in own)}" for title, own in found.items())
            print(f"{name}: {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
