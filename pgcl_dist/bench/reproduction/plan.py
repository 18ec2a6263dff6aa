"""Every entry of the page, with the jobs that measure it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.baselines.whole_graph import check_size
from pgcl_dist.bench.cells import Cell
from pgcl_dist.bench.reproduction.ablation import ablations
from pgcl_dist.bench.reproduction.benchmark import Benchmark, FewShotBenchmark, LinkBenchmark
from pgcl_dist.bench.reproduction.pgcl_cells import PgclCells, encoder_key, pgcl_key
from pgcl_dist.config import Config, ConfigSource, load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import search_leak
from pgcl_dist.storage.checksums import digest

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
ABLATION_SEEDS = 1  # there are many rows, and most need an encoder of their own
CURVE_SHOTS = (1, 3, 5, 10)
CURVE_ROWS = ("default", "untrained", "paper", "pca")


@dataclass(frozen=True)
class ConfiguredBenchmark:
    benchmark: Benchmark
    configs: dict[str, Config] = field(default_factory=dict)
    """The files that were given for its `recipe` and `paper` rows."""


@dataclass(frozen=True)
class CellJob:
    """How to measure one cell, and the key that it is kept under."""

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
    jobs: list[CellJob]
    scored_on: Benchmark
    """The column, or for a point of the curve the same with other shots."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What an ablation changes, or what a recipe's search read."""

    @property
    def shots(self) -> int:
        return self.scored_on.shots

    @property
    def name(self) -> str:
        method = f"without {self.method}" if self.part == "ablation" else self.method
        return f"{self.column.name} {self.column.kind}{self.scored_on.suffix}: {method}"


@dataclass(frozen=True)
class Planner:
    overrides: Config
    """The `key=value` settings, which every PGCL row takes."""
    num_seeds: int
    pgcl: PgclCells
    notes: list[str] = field(default_factory=list)
    """Why entries were left out."""

    def entries(self, configured: ConfiguredBenchmark) -> Iterator[Entry]:
        column, rows = configured.benchmark, self._our_rows(configured)
        for method, layers in rows.items():
            facts = _search_facts(configured.configs[method]) if method == "recipe" else {}
            yield Entry(column, "pgcl", method, self._our_jobs(column, *layers), column, facts)
        if isinstance(column, FewShotBenchmark):
            job = CellJob(digest("largest", column.key), column.measure_largest_class)
            yield Entry(column, "baselines", "largest", [job], column)
        for name, baseline in BASELINES.items():
            if column.kind in baseline.grids and (jobs := self._baseline_jobs(column, name)):
                yield Entry(column, "baselines", name, jobs, column)
        if isinstance(column, FewShotBenchmark):
            yield from self._ablation(column)
            yield from self._curve(column, rows)

    def _our_rows(self, configured: ConfiguredBenchmark) -> dict[str, list[ConfigSource]]:
        paper: list[ConfigSource] = [
            {"prompt.kind": "vectors"},
            configured.configs.get("paper"),
            self.overrides,
        ]
        rows: dict[str, list[ConfigSource]] = {
            "default": [self.overrides],
            "untrained": [self.overrides, {"pretrain.steps": 0}],
            "paper": paper,
        }
        if isinstance(configured.benchmark, LinkBenchmark):
            rows["no-prompt"] = [*paper, {"prompt.kind": "none"}]
        if (recipe := configured.configs.get("recipe")) and self._is_scored(recipe, configured.benchmark):
            rows["recipe"] = [recipe, self.overrides]
        return rows

    def _is_scored(self, recipe: Config, column: Benchmark) -> bool:
        if not recipe.model_fields_set - {"data", "task"}:
            return False  # it only names the column
        configs = (load_config(recipe, task=repeat.config.task) for repeat in column.repeats)
        leak = next(filter(None, map(search_leak, configs)), None) if column.kind == "link" else None
        if leak:
            self.notes.append(f"The link recipe of {column.name} is left out. {leak}")
        return not leak

    def _ablation(self, column: Benchmark) -> Iterator[Entry]:
        for part, settings in ablations(column.task_under(self.overrides)).items():
            jobs = self._our_jobs(column, self.overrides, settings)[:ABLATION_SEEDS]
            yield Entry(column, "ablation", part, jobs, column, settings)

    def _curve(self, column: Benchmark, rows: dict[str, list[ConfigSource]]) -> Iterator[Entry]:
        for shots in (count for count in CURVE_SHOTS if count != column.shots):
            val_shots = min(shots, column.task.config.task.val_shots)
            try:
                point = FewShotBenchmark(column.varied(shots=shots, val_shots=val_shots))
            except PGCLError:
                self.notes.append(f"{column.name} has too few labels for {shots}-shot tasks.")
                continue
            for name in CURVE_ROWS:
                jobs = (
                    self._our_jobs(point, *rows[name]) if name in rows else self._baseline_jobs(point, name)
                )
                if jobs:
                    yield Entry(column, "shots", name, jobs, point)

    def _our_jobs(self, benchmark: Benchmark, *layers: ConfigSource) -> list[CellJob]:
        jobs = []
        for seed in range(self.overrides.seed, self.overrides.seed + self.num_seeds):
            task = benchmark.task_under(*layers, {"seed": seed})
            measure = partial(self.pgcl.measure, task.config, benchmark)
            jobs.append(CellJob(pgcl_key(task, benchmark), measure, encoder_key(task.config)))
        return jobs

    def _baseline_jobs(self, benchmark: Benchmark, name: str) -> list[CellJob]:
        try:
            check_size(benchmark.task.given, BASELINES[name].keeps_sparse)
            return [CellJob(benchmark.baseline_key(name), partial(benchmark.measure_baseline, name))]
        except PGCLError as error:
            self.notes.append(f"{benchmark.name} lacks some baselines. {error}")
            return []


def _search_facts(recipe: Config) -> dict[str, int]:
    if recipe.sweep.labels_read is None:
        return {}
    return {"labels_read": recipe.sweep.labels_read, "num_samples": recipe.sweep.num_samples}
