"""Accuracy with suggested labels against as many random ones, on the node datasets.

python -m benchmarks.suggestions [DATASET ...]

random      nodes drawn uniformly, which is what a user without `suggest` can do
balanced    equally many random nodes of each class, which takes knowing every label already
suggested   one call of `suggest`
two rounds  half the budget, and then the rest given those labels
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.table import Table

from pgcl_dist.answers.suggestion import SAMPLE_ROWS, suggest_rows
from pgcl_dist.api.applying import open_pipeline
from pgcl_dist.api.pretraining import pretrain
from pgcl_dist.console import track
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.lists import LabelRows

CITATION = ["Cora", "CiteSeer", "PubMed", "DBLP"]
OTHERS = ["Chameleon", "Cornell", "Texas", "Wisconsin"]
BUDGETS, ENCODER_SEEDS = (10, 20, 40), (0, 1, 2)
METHODS = ("random", "balanced", "suggested", "two rounds")
RANDOM_DRAWS, BALANCED_DRAWS, SAMPLE_DRAWS = 10, 4, 3


def scored_nodes(num_nodes: int) -> np.ndarray:
    """The method was chosen on the other third, with encoders and samples of seeds from 100 up."""
    return np.flatnonzero(np.random.default_rng(7).random(num_nodes) >= 1 / 3)


def answers(rows: np.ndarray, truth: np.ndarray) -> LabelRows:
    """What a user would type for these rows. A class that none of them has stays unknown."""
    rows = np.sort(rows)
    classes, y = np.unique(truth[rows], return_inverse=True)
    return LabelRows(rows, y, [str(index) for index in classes], rows[:0], 0)


def choices(
    pipeline: Pipeline, truth: np.ndarray, budget: int, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    generator, nodes = np.random.default_rng([seed, budget]), np.arange(len(truth))
    for _ in range(RANDOM_DRAWS):
        yield "random", generator.choice(nodes, budget, replace=False)
    for _ in range(BALANCED_DRAWS):
        shuffled = generator.permutation(nodes)
        turn = (truth[shuffled, None] == np.unique(truth)).cumsum(0)[nodes, truth[shuffled]]
        yield "balanced", shuffled[turn.argsort(kind="stable")[:budget]]
    # On a graph that fits in one sample, `suggest` draws no random number.
    for draw in range(SAMPLE_DRAWS if len(nodes) > SAMPLE_ROWS else 1):
        sample_seed = seed * SAMPLE_DRAWS + draw
        rows = suggest_rows(pipeline.bank, budget, nodes, None, sample_seed)
        yield "suggested", rows
        first = answers(rows[: budget // 2], truth)
        second = suggest_rows(pipeline.bank, budget // 2, nodes, first, sample_seed)
        yield "two rounds", np.concatenate([first.rows, second])


def outcome(pipeline: Pipeline, truth: np.ndarray, rows: np.ndarray) -> tuple[float, float, float]:
    """Accuracy on the scored nodes without a label, and how far the estimate and confidence exceed it."""
    labels, test = answers(rows, truth), np.setdiff1d(scored_nodes(len(truth)), rows)
    classes = np.unique(truth[rows])
    if len(classes) == 1:
        return 100 * np.mean(truth[test] == classes[0]), np.nan, np.nan
    predictions = pipeline.predict(pipeline.fit(labels), test, labels)
    accuracy = 100 * np.mean(classes[predictions.classes] == truth[test])
    estimate = predictions.estimate.accuracy if predictions.estimate else np.nan
    return accuracy, estimate - accuracy, 100 * predictions.confidence.mean() - accuracy


def measure(dataset: str) -> np.ndarray:
    """`[encoder seeds, budgets, methods, 3]`: the means of `outcome`."""
    outcomes = defaultdict(list)
    for seed in track(ENCODER_SEEDS, dataset, len(ENCODER_SEEDS)):
        with TemporaryDirectory() as out:
            _, pipeline = open_pipeline(
                pretrain("tracking.enabled=false", data=dataset, seed=seed, out=out), [], {}
            )
        truth = np.array(load_labels(pipeline.graph).y)
        for budget in BUDGETS:
            for method, rows in choices(pipeline, truth, budget, seed):
                outcomes[seed, budget, method].append(outcome(pipeline, truth, rows))
    means = [np.ma.masked_invalid(runs).mean(0).filled(np.nan) for runs in outcomes.values()]
    return np.reshape(means, (len(ENCODER_SEEDS), len(BUDGETS), len(METHODS), 3))


def add_rows(table: Table, name: str, results: np.ndarray) -> None:
    """The standard error is over the encoder seeds, each with draws of its own."""
    accuracies = [*results[..., 0].swapaxes(0, 1), results[..., 0].mean(1)]
    for budget, accuracy in zip([*map(str, BUDGETS), "mean"], accuracies, strict=True):
        lead = accuracy[:, METHODS.index("suggested")] - accuracy[:, METHODS.index("random")]
        error = lead.std(ddof=1) / np.sqrt(len(lead))
        table.add_row(
            name, budget, *(f"{a:.1f}" for a in accuracy.mean(0)), f"{lead.mean():+.1f} ± {error:.1f}"
        )
    table.add_section()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=CITATION + OTHERS)
    results = {dataset: measure(dataset) for dataset in parser.parse_args().datasets}
    table = Table("graph", "labels", *METHODS, "suggested - random")
    for dataset, result in results.items():
        add_rows(table, dataset, result)
    for name, group in {"four citation graphs": CITATION, "four others": OTHERS}.items():
        if results.keys() >= set(group):
            add_rows(table, name, np.mean([results[dataset] for dataset in group], 0))
    excess = Table("points above the true accuracy", *METHODS)
    for index, name in enumerate(["cross-validated estimate", "mean confidence"], 1):
        means = np.nanmean([result[..., index] for result in results.values()], (0, 1, 2))
        excess.add_row(name, *(f"{mean:+.1f}" for mean in means))
    Console(width=120).print(table, excess)


if __name__ == "__main__":
    main()
