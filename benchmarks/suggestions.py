"""Suggested labels against as many random ones: the accuracy, and how honest the estimate and confidence are.

python -m benchmarks.suggestions DATASET_OR_STORE ... [--draws 21]

random      drawn uniformly, which is what a user without `suggest` can do
suggested   one call of `suggest`
two rounds  half the budget, and then the rest given those labels

The draws take turns at 20, 40 and 80 labels. Each may choose from a random four fifths of the graph, so that
they differ. Accuracy is on the instances that got no label.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.labelling import classes_of, mean_and_error, pipeline_for, reported_rows
from pgcl_dist.answers.suggestion import suggest_rows
from pgcl_dist.pipeline import Pipeline

BUDGETS, METHODS = (20, 40, 80), ("random", "suggested", "two rounds")
MAX_SCORED, SURE = 10_000, 0.9


def choices(pipeline: Pipeline, truth: np.ndarray, rows: np.ndarray, draw: int) -> Iterator[np.ndarray]:
    budget = BUDGETS[draw % len(BUDGETS)]
    candidates = np.random.default_rng(draw).permutation(rows)[: len(rows) * 4 // 5]
    yield candidates[:budget]
    yield (suggested := suggest_rows(pipeline.bank, budget, candidates, None, draw))
    first = classes_of(suggested[: budget // 2], truth)
    yield np.append(first.rows, suggest_rows(pipeline.bank, budget // 2, candidates, first, draw))


def outcome(
    pipeline: Pipeline, truth: np.ndarray, scored: np.ndarray, given: np.ndarray, is_second: bool
) -> dict[str, float]:
    labels = classes_of(given, truth, given[len(given) // 2 :] if is_second else ())
    test, classes = np.setdiff1d(scored, given), np.unique(truth[given])
    if len(classes) == 1:
        return {"accuracy": 100 * np.mean(truth[test] == classes[0])}
    predictions = pipeline.predict(pipeline.fit(labels), test)
    estimate = pipeline.estimate(predictions.prompt, labels)
    is_right, is_sure = classes[predictions.classes] == truth[test], predictions.confidence >= SURE
    return {
        "accuracy": 100 * is_right.mean(),
        "excess": estimate.accuracy - 100 * is_right.mean() if estimate else np.nan,
        "covered": estimate.low <= 100 * is_right.mean() <= estimate.high if estimate else np.nan,
        "sure": is_sure.mean(),
        "sure_right": (is_sure & is_right).mean(),
    }


def measure(data: str, out: Path, draws: int) -> pd.DataFrame:
    pipeline = pipeline_for(data, out / Path(data).name)
    truth, rows = np.array(pipeline.task.labels.y), reported_rows(pipeline)
    scored = np.random.default_rng(0).permutation(rows := rows[truth[rows] >= 0])[:MAX_SCORED]
    return pd.DataFrame(
        {
            "graph": Path(data).name,
            "method": method,
            **outcome(pipeline, truth, scored, given, method == METHODS[2]),
        }
        for draw in range(draws)
        for method, given in zip(METHODS, choices(pipeline, truth, rows, draw), strict=True)
    )


def row_of(name: str, results: pd.DataFrame) -> str:
    """The accuracy with random labels and the others' leads; then each method's excess; and the sure rows."""
    own = [results[results["method"] == method] for method in METHODS]
    base = own[0]["accuracy"].to_numpy()
    cells = [
        f"{base.mean():.1f}",
        *(mean_and_error(each["accuracy"].to_numpy() - base, sign="+") for each in own[1:]),
    ]
    cells += [f"{each['excess'].mean():+.1f}" for each in own]
    cells += [f"{results['excess'].abs().mean():.1f}", f"{results['covered'].astype(float).mean():.0%}"]
    sure = results["sure"].sum()
    cells += [f"{results['sure'].mean():.0%}", f"{results['sure_right'].sum() / sure:.0%}" if sure else "-"]
    return " | ".join([name, *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--draws", type=int, default=21)
    parser.add_argument("--out", type=Path, default=Path("runs/suggestions"), help="Keeps the encoders.")
    arguments, results = parser.parse_args(), []
    print("graph | random | lead of suggested | of two rounds | estimate less truth, by method | | ", end="")
    print(f"| absolute | interval holds | rows at {SURE} or more | right")
    for data in arguments.graphs:
        results.append(measure(data, arguments.out, arguments.draws))
        print(row_of(Path(data).name, results[-1]), flush=True)
    print(row_of("all", pd.concat(results)))


if __name__ == "__main__":
    main()
