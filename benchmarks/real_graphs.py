"""Imports the real graphs, and writes a config for each that `pgcl reproduce` takes.

python -m benchmarks.real_graphs FOLDER [--out runs/real]

FOLDER has a folder of tables for each graph.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from scipy import sparse

import pgcl_dist

LARGE = ("arxiv2023", "github_devs", "wordnet")
TYPED = ("acm_hetero", "imdb_hetero", "freebase_hetero")
GRAPHS = (*LARGE, "tolokers", *TYPED, "telegram", "airports_usa", "chameleon_directed")
TASK = {"shots": 5, "num_tasks": 30}


def tables_of(folder: Path) -> tuple[Any, Any, Any]:
    """Edges, nodes and features, as `import_tables` takes them. The labels join the node table."""
    if folder.name == "twitch":
        users = pd.read_csv(folder / "ENGB_target.csv")
        nodes = pd.DataFrame({"id": users["new_id"], "label": users["mature"].astype(str)})
        return folder / "ENGB_edges.csv", nodes, folder / "ENGB.json"
    if (matrix := folder / "x.npz").exists():  # its row i is the node with the id i
        nodes = pd.DataFrame({"id": map(str, range(sparse.load_npz(matrix).shape[0]))})
        labels = pd.read_csv(folder / "labels.csv", dtype=str)
        return folder / "edges.csv", nodes.merge(labels, how="left"), matrix
    (listed,) = folder.glob("nodes*.csv")
    nodes = pd.read_csv(listed, dtype={"id": str})
    if folder.name == "wordnet":  # its part of speech gives some of the label away
        edges = pd.read_csv(folder / "edges.csv", usecols=["source", "target"])
        return edges, nodes[["id", "gloss"]].assign(label=nodes["lexfile"].astype(str)), None
    nodes = nodes.merge(pd.read_csv(folder / "labels.csv", dtype=str), how="left")
    features = next(folder.glob("features.csv"), None)
    if not (kind := listed.stem.partition("_")[2]):
        return folder / "edges.csv", nodes, features
    relations = {":".join(path.stem.split("_")[1:]): path for path in folder.glob("edges_*.csv")}
    return relations, {kind: nodes}, features and {kind: features}


def imported(tables: Path, store: Path) -> str:
    """The absolute path of `store`, into which the folder `tables` is imported unless it is there already."""
    if not store.exists():
        pgcl_dist.import_tables(*tables_of(tables), out=store)
    return str(store.absolute())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/real"))
    arguments = parser.parse_args()
    for number, name in enumerate(GRAPHS):
        config = {"data": {"name": imported(arguments.folder / name, arguments.out / name)}, "task": TASK}
        (arguments.out / f"{number}-{name}.yaml").write_text(yaml.safe_dump(config))


if __name__ == "__main__":
    main()
