"""What answers for new nodes cost, and how good they are, beside a fresh import of everything.

python -m benchmarks.new_nodes [--nodes 1000000] [--tables cora arxiv2023]      reads $PGCL_DATA/tables
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import pgcl_dist
from benchmarks.measure import in_new_process
from benchmarks.phases import Phases
from pgcl_dist.config import DataConfig
from pgcl_dist.graph.datasets import data_root
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.process import environment

SHOTS, NUM_NEW, LATE_SHARE = 5, 100, 0.05
UNTRACKED = "tracking.enabled=false"


def shots_of(truth: pd.Series, seed: int) -> pd.Series:
    return truth.sample(frac=1, random_state=seed).groupby(truth).head(SHOTS)


def predicted(*arguments: Any, **options: Any) -> pd.Series:
    return pgcl_dist.predict(*arguments, **options).to_pandas().set_index("id")["label"]


def percent(found: pd.Series, expected: pd.Series) -> float:
    return 100 * (found == expected[found.index]).mean()


def real_tables(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Edges, nodes without their labels, and the labels."""
    text = {"dtype": str, "keep_default_na": False}
    if folder.name == "cora":
        edges = pd.read_csv(folder / "cora.cites", sep="\t", names=["source", "target"], **text)
        nodes = pd.read_csv(folder / "cora.content", sep="\t", header=None, dtype={0: str}).add_prefix("w")
        nodes = nodes.rename(columns={"w0": "id"})
        return edges, nodes.iloc[:, :-1], nodes.set_index("id").iloc[:, -1]
    edges, nodes, labels = (
        pd.read_csv(folder / f"{name}.csv", **text) for name in ("edges", "nodes", "labels")
    )
    return edges, nodes, labels.set_index("id")["label"]


def accuracies(
    tables: tuple[pd.DataFrame, pd.DataFrame, pd.Series], folder: Path, seed: int
) -> dict[str, float]:
    """Of the late nodes, with the same labels on old nodes each way."""
    edges, nodes, truth = tables
    late = nodes.sample(frac=LATE_SHARE, random_state=seed)
    is_late, labels = edges.isin(set(late["id"])).any(axis=1), shots_of(truth.drop(late["id"]), seed)
    old = pgcl_dist.import_tables(edges[~is_late], nodes.drop(late.index), out=folder / "old").store
    encoder = pgcl_dist.pretrain(old, UNTRACKED, seed=seed, out=folder / "run").encoder
    pgcl_dist.predict(encoder, labels=labels, save_prompt=folder / "prompt")
    new = {"prompt": folder / "prompt", "new_nodes": late, "new_edges": edges[is_late]}
    alike = pgcl_dist.import_tables(edges, nodes, like=old, out=folder / "alike").store
    fresh = pgcl_dist.import_tables(edges, nodes, out=folder / "fresh").store
    retrained = pgcl_dist.pretrain(fresh, UNTRACKED, seed=seed, out=folder / "again").encoder
    batches = (late["id"][start : start + NUM_NEW] for start in range(0, len(late), NUM_NEW))
    found = {
        "as new nodes": predicted(encoder, **new),
        # The more nodes are asked about at once, the more of the graph is read.
        f"{NUM_NEW} at a time": pd.concat(predicted(encoder, ids=ids, **new) for ids in batches),
        "full import": predicted(encoder, alike, prompt=folder / "prompt", ids=late["id"]),
        "and trained again": predicted(retrained, labels=labels, ids=late["id"]),
    }
    return {way: percent(answers, truth) for way, answers in found.items()}


def write_tables(folder: Path, num_nodes: int) -> pd.Series:
    """A generated graph as the files `all`, `old` and `new`; returns its labels. Any node may be new."""
    graph = pgcl_dist.generate_graph(folder / "made", num_nodes, 10 * num_nodes, homophily=0.55, signal=0.07)
    edges = graph.edges().T
    parts = {"all": (slice(None), slice(None))}
    is_new = edges.max(1) >= num_nodes - NUM_NEW
    parts |= {"old": (slice(-NUM_NEW), ~is_new), "new": (slice(-NUM_NEW, None), is_new)}
    for name, (nodes, pairs) in parts.items():
        np.save(folder / f"{name}.npy", graph.x[nodes])
        pd.DataFrame(edges[pairs], columns=["source", "target"]).to_parquet(folder / f"{name}.parquet")
    return pd.Series(load_labels(graph).y).astype(str).rename(str)


def prepare(folder: Path, labels: pd.Series, settings: list[str]) -> None:
    old = pgcl_dist.import_tables(
        folder / "old.parquet", features=folder / "old.npy", out=folder / "old"
    ).store
    pgcl_dist.pretrain(old, UNTRACKED, *settings, out=folder / "run")
    pgcl_dist.predict(folder / "run", labels=labels, save_prompt=folder / "prompt", ids=["0"])


def answer(folder: Path, is_fresh: bool) -> float:
    """Seconds, once the package is imported."""
    clock, run, prompt = Phases(), folder / "run", folder / "prompt"
    import_tables, predict = pgcl_dist.import_tables, pgcl_dist.predict
    with clock("all"):
        if is_fresh:
            store = import_tables(
                folder / "all.parquet", features=folder / "all.npy", like=run, out=folder / "all"
            )
            predict(run, store.store, prompt=prompt, out=folder / "all.csv")
        else:
            new = {"new_edges": folder / "new.parquet", "new_features": folder / "new.npy"}
            predict(run, prompt=prompt, out=folder / "new.csv", **new)
    return clock.seconds["all"]


def cost(folder: Path, num_nodes: int, settings: list[str]) -> str:
    truth = in_new_process(write_tables, folder, num_nodes)
    in_new_process(prepare, folder, shots_of(truth[:-NUM_NEW], 0), settings)
    fresh, *quick = (in_new_process(answer, folder, is_fresh) for is_fresh in (True, False, False))
    full, new = (
        pd.read_csv(folder / f"{name}.csv", dtype=str, index_col="id")["label"] for name in ("all", "new")
    )
    return (
        f"{NUM_NEW} new nodes on {num_nodes:,}: {quick[0]:.2f} s, then {quick[1]:.2f} s. A fresh import and "
        f"predict: {fresh:.1f} s, {fresh / quick[0]:.0f} times the first. They agree on "
        f"{percent(new, full):.0f}%; accuracy {percent(new, truth):.0f}% and "
        f"{percent(full[new.index], truth):.0f}%."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--nodes", type=int, default=1_000_000, help="of the generated graph; 0 leaves it out"
    )
    parser.add_argument("--tables", nargs="*", default=["cora", "arxiv2023"], help="names, or folders")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("settings", nargs="*", help="for pre-training on the generated graph")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch, environment({"PGCL_CACHE": f"{scratch}/cache"}):
        if arguments.nodes:
            print(cost(Path(scratch), arguments.nodes, arguments.settings))
        for name in arguments.tables:
            source = data_root(DataConfig()) / "tables" / name
            tables, seeds = real_tables(source), range(arguments.seeds)
            scores = pd.DataFrame(accuracies(tables, Path(scratch, f"{source.name}-{s}"), s) for s in seeds)
            print(f"{source.name}, accuracy of the late {LATE_SHARE:.0%} by seed:")
            print(pd.concat([scores, scores.agg(["mean"])]).round(1))


if __name__ == "__main__":
    main()
