"""Every entry of the page, with the jobs that measure it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.baselines.whole_graph import check_size
from pgcl_dist.bench.reproduction.ablation import ablations
from pgcl_dist.bench.reproduction.baseline_cells import baseline_key, measure_baseline, measure_largest_class
from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.cells import Cell
from pgcl_dist.bench.reproduction.pgcl_cells import PgclCells, encoder_key, pgcl_key
from pgcl_dist.config import Config, ConfigSource, load_config, with_defaults
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tasks.registry import task_of

TITLES = {
    "paper": "Our paper head",
    "no-prompt": "Our paper head with no prompt",
    "default": "Our default",
    "recipe": "Our tuned recipe",
    "untrained": "Our default, encoder untrained",
    "largest": "Largest class",
} | {name: baseline.title for name, baseline in BASELINES.items()}
"""The rows of the tables, in their order."""

PARTS = ("pgcl", "baselines", "ablation", "shots")
CURVE_SHOTS = (1, 3, 5, 10)
CURVE_ROWS = ("default", "untrained", "paper", "pca")


@dataclass(frozen=True)
class Column:
    """A benchmark, and the config files that were given for it."""

    benchmark: Benchmark
    recipe: Config | None = None
    paper: Config | None = None


@dataclass(frozen=True)
class Job:
    key: str
    measure: Callable[[], Cell]
    encoder: str = ""
    """Empty for a baseline. Jobs on one encoder are run together."""


@dataclass(frozen=True, eq=False)
class Entry:
    """One figure on the page: a method on a column, over all its seeds."""

    column: Benchmark
    part: str
    method: str
    shots: int
    jobs: list[Job]
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What an ablation changes, or what a recipe's search read."""

    @property
    def name(self) -> str:
        method = f"without {self.method}" if self.part == "ablation" else self.method
        shots = "" if self.column.kind == "link" else f", {self.shots}-shot"
        return f"{self.column.name} {self.column.kind}{shots}: {method}"


@dataclass(frozen=True)
class Planner:
    overrides: Config
    """The `key=value` settings, which every PGCL row takes."""
    num_seeds: int
    pgcl: PgclCells
    notes: list[str] = field(default_factory=list)
    """Why entries were left out."""

    def entries(self, column: Column) -> Iterator[Entry]:
        benchmark, shots = column.benchmark, column.benchmark.task.shots
        rows = self._our_rows(column)
        for method, layers in rows.items():
            facts = _search_facts(column.recipe) if method == "recipe" else {}
            yield Entry(benchmark, "pgcl", method, shots, self._our_jobs(benchmark, *layers), facts)
        if benchmark.kind != "link":
            job = Job(digest("largest", benchmark.key), partial(measure_largest_class, benchmark))
            yield Entry(benchmark, "baselines", "largest", shots, [job])
        for name, baseline in BASELINES.items():
            if benchmark.kind in baseline.plans and (jobs := self._baseline_jobs(benchmark, name)):
                yield Entry(benchmark, "baselines", name, shots, jobs)
        if benchmark.kind == "link":
            return
        default = self._config(benchmark, self.overrides)
        for part, settings in ablations(
            default.pretrain, task_of(default, benchmark.store).settings()
        ).items():
            jobs = self._our_jobs(benchmark, self.overrides, settings)
            yield Entry(benchmark, "ablation", part, shots, jobs, settings)
        for count in CURVE_SHOTS:
            if count != shots:
                yield from self._curve_point(benchmark, count, rows)

    def _our_rows(self, column: Column) -> dict[str, list[ConfigSource]]:
        paper: list[ConfigSource] = [{"prompt.kind": "vectors"}, column.paper, self.overrides]
        rows: dict[str, list[ConfigSource]] = {
            "default": [self.overrides],
            "untrained": [self.overrides, {"pretrain.steps": 0}],
            "paper": paper,
        }
        if column.benchmark.kind == "link":
            rows["no-prompt"] = [*paper, {"prompt.kind": "none"}]
        return rows if column.recipe is None else rows | {"recipe": [column.recipe, self.overrides]}

    def _curve_point(
        self, column: Benchmark, shots: int, rows: dict[str, list[ConfigSource]]
    ) -> Iterator[Entry]:
        update = {"shots": shots, "val_shots": min(shots, column.task.val_shots)}
        benchmark = replace(column, task=column.task.model_copy(update=update))
        try:
            benchmark.key  # noqa: B018 (draws the tasks)
        except PGCLError:
            self.notes.append(f"{column.name} has too few labels for {shots}-shot tasks.")
            return
        for method in CURVE_ROWS:
            is_ours = method in rows
            jobs = (
                self._our_jobs(benchmark, *rows[method])
                if is_ours
                else self._baseline_jobs(benchmark, method)
            )
            if jobs:
                yield Entry(column, "shots", method, shots, jobs)

    def _config(self, benchmark: Benchmark, *layers: ConfigSource) -> Config:
        config, store = (
            load_config(*layers, {"task": benchmark.task.model_dump(), "sampler.order": benchmark.order}),
            benchmark.store,
        )
        return with_defaults(config, store.num_instances, store.is_graph_set)

    def _our_jobs(self, benchmark: Benchmark, *layers: ConfigSource) -> list[Job]:
        seeds = range(self.overrides.seed, self.overrides.seed + self.num_seeds)
        configs = [self._config(benchmark, *layers, {"seed": seed}) for seed in seeds]
        return [
            Job(
                pgcl_key(config, benchmark),
                partial(self.pgcl.measure, config, benchmark),
                encoder_key(config),
            )
            for config in configs
        ]

    def _baseline_jobs(self, benchmark: Benchmark, name: str) -> list[Job]:
        try:
            check_size(benchmark.store)
            return [Job(baseline_key(name, benchmark), partial(measure_baseline, name, benchmark))]
        except PGCLError as error:
            self.notes.append(f"{benchmark.name} has no searched baselines. {error}")
            return []


def _search_facts(recipe: Config | None) -> dict[str, int]:
    if recipe is None or recipe.sweep.labels_read is None:
        return {}
    return {"labels_read": recipe.sweep.labels_read, "num_samples": recipe.sweep.num_samples}
