"""Imports the real graphs, and writes a config for each that `pgcl reproduce` takes.

python -m benchmarks.real_graphs FOLDER [--out runs/real]

FOLDER has a folder of tables for each graph.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import pgcl_dist

LARGE = ("arxiv2023", "github_devs", "wordnet")
TYPED = ("acm_hetero", "imdb_hetero", "freebase_hetero")
GRAPHS = (*LARGE, "tolokers", *TYPED, "telegram", "airports_usa", "chameleon_directed")
TASK = {"shots": 5, "num_tasks": 30}


def tables_of(folder: Path) -> tuple[Any, Any, Any]:
    """Edges, nodes and features, as `import_tables` takes them. The labels join the node table."""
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/real"))
    arguments = parser.parse_args()
    for number, name in enumerate(GRAPHS):
        store = (arguments.out / name).absolute()
        if not store.exists():
            pgcl_dist.import_tables(*tables_of(arguments.folder / name), out=store)
        config = {"data": {"name": str(store)}, "task": TASK}
        (arguments.out / f"{number}-{name}.yaml").write_text(yaml.safe_dump(config))


if __name__ == "__main__":
    main()
