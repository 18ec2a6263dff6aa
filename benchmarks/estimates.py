"""The bias of `predict`'s estimated accuracy, and how often its 95% interval holds the truth.

python -m benchmarks.estimates Cora CiteSeer [--draws 100] [--cases ...]

The truth is the prompt's accuracy on all other labelled nodes. For random labels it is chance.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.labelling import classes_of, mean_and_error, pipeline_for
from pgcl_dist.evaluation.estimates import estimate_of
from pgcl_dist.learner.fitting import Learner
from pgcl_dist.learner.quality import AccuracyEstimate
from pgcl_dist.learner.targets import OneClass
from pgcl_dist.pipeline import Pipeline

Draw = Callable[[np.random.Generator, np.ndarray], tuple[np.ndarray, np.ndarray, float | None]]
"""From the true classes to the labelled rows, every row's class, and chance if those are random."""


def noise(count: int, num_classes: int, is_even: bool = False) -> Draw:
    def draw(generator: np.random.Generator, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        rows = generator.choice(np.flatnonzero(truth >= 0), count, replace=False)
        classes = generator.integers(num_classes, size=len(truth))
        if is_even:
            classes[rows] = np.arange(count) % num_classes
        return rows, classes, 100 / num_classes

    return draw


def sample(count: int) -> Draw:
    return lambda generator, truth: (
        generator.choice(np.flatnonzero(truth >= 0), count, replace=False),
        truth,
        None,
    )


def shots(count: int) -> Draw:
    def draw(generator: np.random.Generator, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, None]:
        members = (np.flatnonzero(truth == index) for index in range(truth.max() + 1))
        return np.concatenate([generator.permutation(own)[:count] for own in members]), truth, None

    return draw


CASES = {
    "noise": noise(50, 10),
    "even-noise": noise(50, 10, is_even=True),
    "coins": noise(12, 2),
    "sample-30": sample(30),
    "sample-100": sample(100),
    "shots-5": shots(5),
    "shots-20": shots(20),
}


def measure(pipeline: Pipeline, case: Draw, draws: int) -> str:
    bank, excess, covered, widths = pipeline.bank, [], [], []
    for number in range(draws):
        rows, truth, accuracy = case(np.random.default_rng([number, len(bank)]), pipeline.task.labels.y)
        if len((labels := classes_of(rows, truth)).class_names) < 2:
            continue
        learner = Learner(bank, labels.class_names)
        estimate = estimate_of(learner, OneClass(), labels, compares=False)
        if not isinstance(estimate, AccuracyEstimate):
            continue
        if accuracy is None:
            test = np.setdiff1d(np.flatnonzero(truth >= 0), rows)
            answers = learner.fit(labels.rows, labels.y).scorer(bank)(test).argmax(1).numpy()
            accuracy = 100 * np.mean(np.unique(truth[rows])[answers] == truth[test])
        excess.append(estimate.accuracy - accuracy)
        covered.append(estimate.low <= accuracy <= estimate.high)
        widths.append(estimate.high - estimate.low)
    if len(excess) < 2:
        return "too few estimates"
    return (
        f"estimate less truth {mean_and_error(excess, sign='+')}, "
        f"covered {sum(covered)} of {len(covered)}, width {np.mean(widths):.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+", help="dataset names or graph stores")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs/estimates"))
    arguments = parser.parse_args()
    for graph in arguments.graphs:
        pipeline = pipeline_for(graph, arguments.out / Path(graph).name)
        for name in arguments.cases:
            print(f"{graph}, {name}: {measure(pipeline, CASES[name], arguments.draws)}", flush=True)


if __name__ == "__main__":
    main()
