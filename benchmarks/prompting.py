"""One hundred tasks prompted as one batch, beside the same code on one task after another.

python -m benchmarks.prompting [DATASET]
"""

import argparse
from collections.abc import Callable

import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.measure import now
from pgcl_dist.config import PromptConfig, load_config, with_defaults
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.training import train
from pgcl_dist.evaluation.episodes import Episodes
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.datasets import open_dataset
from pgcl_dist.pipeline import Pipeline

PROMPTS = {
    "vectors": PromptConfig(kind="vectors"),
    "vectors, attention": PromptConfig(kind="vectors", alpha="attention"),
    "adaptive": PromptConfig(),
    "linear": PromptConfig(kind="linear"),
}


def accuracies(pipeline: Pipeline, groups: list[Episodes], prompt: PromptConfig) -> np.ndarray:
    results = [pipeline.evaluate(tasks, prompt, references=False) for tasks in groups]
    return np.concatenate([result.per_task["accuracy"] for result in results])


def best_time(work: Callable[..., np.ndarray], *arguments: object, repeats: int) -> tuple[float, np.ndarray]:
    seconds = []
    for _ in range(repeats):
        start = now()
        result = work(*arguments)
        seconds.append(now() - start)
    return min(seconds), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="Cora")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()

    config = load_config({"data.name": arguments.dataset})
    store = open_dataset(config.data)
    config = with_defaults(config, store.fixed_size, store.is_graph_set)
    pipeline = Pipeline(freeze(train(store, config).encoder, config, store), task_of(config, store), store)
    tasks = pipeline.task.test_split()
    singles = [tasks[index : index + 1] for index in range(len(tasks))]

    table = Table("Prompt", "Batched (s)", "One by one (s)", "Speed-up", "Gap in mean accuracy")
    for name, prompt in PROMPTS.items():
        accuracies(pipeline, singles[:1], prompt)  # builds the views, which both sides then share
        batched, together = best_time(accuracies, pipeline, [tasks], prompt, repeats=arguments.repeats)
        looped, alone = best_time(accuracies, pipeline, singles, prompt, repeats=arguments.repeats)
        gap = abs(together.mean() - alone.mean())
        table.add_row(name, f"{batched:.3f}", f"{looped:.2f}", f"{looped / batched:.1f}x", f"{gap:.3f}")
    table.title = f"{store.name}: tuning and scoring {len(tasks)} tasks"
    Console().print(table)


if __name__ == "__main__":
    main()
