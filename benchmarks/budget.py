"""What more pre-training buys: five-shot accuracy and the effective rank, against the seeds seen.

python -m benchmarks.budget runs/real/[012]-*.yaml --plot docs/generated/budget.png

The configs are those of `benchmarks.real_graphs`. Each run is kept in --out, and is not repeated.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pgcl_dist.config import load_config
from pgcl_dist.encoder.checkpoint import Observer, StepRecord
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.stopping import step_limit
from pgcl_dist.encoder.training import train
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.workflows.arguments import open_graph

MULTIPLES = (0.3, 1, 3, 10)  # of the most steps that the default takes
POOL_TASKS, LAST_STEPS = 12, 10


class Ranks(Observer):
    def __init__(self) -> None:
        self.ranks: list[float] = []

    def on_steps(self, records: list[StepRecord]) -> None:
        self.ranks += [record.effective_rank for record in records]


def curve(path: Path, seed: int) -> list[dict[str, object]]:
    """One run, which is resumed from each point to the next."""
    default, store = open_graph(load_config(path, seed=seed))
    points, observer = [], Ranks()
    with TemporaryDirectory() as scratch:
        for multiple in MULTIPLES:
            steps = round(multiple * step_limit(default.pretrain, store.num_instances))
            config = load_config(default, {"pretrain.steps": steps})
            task = task_of(config, store)
            encoder = train(task.store, config, Path(scratch), observer=observer).encoder
            pipeline = Pipeline(freeze(encoder, config, task.store), task, task.store)
            pool = replace(task.search_splits([POOL_TASKS]).stages[0], is_resampled=False)
            scores = {
                name: pipeline.evaluate(split, references=False).metrics["accuracy"]
                for name, split in (("pool", pool), ("fresh", task.test_split()))
            }
            seen = {"steps": steps, "seeds": steps * config.pretrain.batch_size}
            points.append(
                {"graph": store.name, **seen, **scores, "rank": np.mean(observer.ranks[-LAST_STEPS:])}
            )
    return points


def plot(points: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    graphs = points.groupby("graph")
    for (name, own), (above, below) in zip(
        graphs, figure.subplots(2, len(graphs), squeeze=False).T, strict=True
    ):
        means = own.groupby("seeds")[["fresh", "pool", "rank"]].mean()
        default = means.iloc[MULTIPLES.index(1)]
        above.plot(means["fresh"] - default["fresh"], "-o", color="#0072B2", label="fresh tasks")
        above.plot(means["pool"] - default["pool"], "--s", color="#E69F00", label="label pool")
        above.set(ylabel="Accuracy less the default's", ylim=(-4, 4))
        below.plot(means["rank"], "-o", color="#009E73")
        below.set(ylabel="Effective rank", ylim=(0, 64))
        for axes in (above, below):
            axes.axvline(default.name, color="#999999", linestyle=":")
            axes.set_xscale("log")
            axes.set_xticks(means.index, [f"{seeds / 1000:,.0f}k" for seeds in means.index])
            axes.minorticks_off()
            axes.spines[["top", "right"]].set_visible(False)
        above.set_title(str(name))
        below.set_xlabel("Seeds seen (dotted: the default)")
    figure.axes[0].legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/budget"))
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    found = []
    for seed in arguments.seeds:
        for path in arguments.configs:
            kept = arguments.out / f"{path.stem}-{seed}.json"
            if not kept.exists():
                kept.write_text(json.dumps(curve(path, seed)))
            found += json.loads(kept.read_text())
    points = pd.DataFrame(found)
    print(points.groupby(["graph", "steps", "seeds"]).mean().round(1))
    if arguments.plot:
        plot(points).savefig(arguments.plot, dpi=100)


if __name__ == "__main__":
    main()
