"""The manual's two plots: accuracy against the number of labels, and time against the size of the graph.

python -m benchmarks.plots runs/suite runs/job.json [--out docs/images]

They are drawn from the folder of `benchmarks.suite`, and from the `--json` files of `benchmarks.job`.
"""

import argparse
from pathlib import Path
from typing import cast

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.suite.graphs import DRAWS
from benchmarks.suite.results import read_scores

# Okabe and Ito's colours, each with a marker of its own.
STYLES = {
    "ours": ("pgcl", "#0072B2", "o"),
    "untrained": ("pgcl without pre-training", "#56B4E9", "D"),
    "sgc": ("SGC", "#D55E00", "s"),
    "forest": ("Random forest", "#009E73", "^"),
    "logistic": ("Logistic regression", "#E69F00", "P"),
    "propagation": ("Label propagation", "#CC79A7", "v"),
    "pyg": ("GraphSAGE with DGI in PyG", "#000000", "x"),
}


def plot(table: pd.DataFrame) -> Axes:
    """A line for each column of `table`."""
    axes = Figure(figsize=(7, 4.6), layout="constrained").subplots()
    for name, (label, color, marker) in STYLES.items():
        if name in table:
            axes.plot(table[name].dropna(), label=label, color=color, marker=marker)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E5E5E5")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return axes


def accuracy_plot(suite: Path) -> Axes:
    names = [name for name in STYLES if (suite / "results" / name).is_dir()]
    draws = pd.concat([read_scores(suite, name) for name in names], axis=1)
    means = draws.groupby(["budget", "graph"]).mean().groupby("budget").mean().reindex(list(DRAWS))
    axes = plot(means.rename(lambda own: f"{own} of the nodes" if "%" in own else f"{own} a class"))
    count = len(draws.index.unique("graph"))
    axes.set(xlabel="Labels", ylabel="Accuracy, or AUC for two classes (%)", title=f"Mean of {count} graphs")
    return axes


def time_plot(files: list[Path]) -> Axes:
    jobs = pd.concat(map(pd.read_json, files))
    axes = plot(jobs.pivot(index="nodes", columns="contender", values="seconds"))
    axes.set(xscale="log", yscale="log", xlabel="Nodes, with ten edges each", ylabel="Seconds")
    axes.set_title("From a stored graph to a label for every node")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_yticks([10, 30, 100, 300], labels=["10", "30", "100", "300"])
    axes.minorticks_off()
    return axes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("jobs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    options = parser.parse_args()
    for name, axes in (("accuracy", accuracy_plot(options.suite)), ("time", time_plot(options.jobs))):
        cast(Figure, axes.figure).savefig(options.out / f"{name}.png", dpi=120)


if __name__ == "__main__":
    main()
