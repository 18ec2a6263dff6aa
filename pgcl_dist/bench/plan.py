"""Which figures the page has, and the jobs that measure each of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from pgcl_dist import __version__
from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.baselines.whole_graph import check_size
from pgcl_dist.bench.benchmark import Benchmark, FewShotBenchmark, LinkBenchmark
from pgcl_dist.bench.cells import Cell, as_lists, joined
from pgcl_dist.config import Config, ConfigSource, load_config
from pgcl_dist.config.defaults import walk_share
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.training import train
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import Task, search_leak, task_of
from pgcl_dist.ops.rows import local_mapper
from pgcl_dist.pipeline import Pipeline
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
ENCODER_VIEWS = ("semantic", "near", "far", "contextual", "diffused", "fine")
NO_SHRINKAGE = 1e6


@dataclass(frozen=True)
class ConfiguredBenchmark:
    """A column of the tables, with the configs that were given for it."""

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


def encoder_key(config: Config) -> str:
    """A digest of all that pre-training depends on, but for the graph."""
    settings = config.model_dump(include={"seed", "sampler", "model", "pretrain"})
    del settings["pretrain"]["checkpoint_every"]
    return digest(__version__, settings)


def pgcl_key(task: Task[Any], benchmark: Benchmark) -> str:
    """What one of PGCL's cells is kept under."""
    return digest(encoder_key(task.config), vars(task.settings()), benchmark.key)


class PgclCells:
    """Measures PGCL's own cells. Rows that differ only in their prompt share one encoder and its views.

    Checkpoints stay in `folder`, so no encoder is trained twice and an interrupted one goes on.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._folder, self._device = folder, device
        self._last: tuple[str, Pipeline] | None = None

    def measure(self, config: Config, benchmark: Benchmark) -> Cell:
        cells = []
        for repeat in benchmark.repeats:
            task = task_of(load_config(config, task=repeat.config.task), repeat.given, repeat.row_order)
            result = self._pipeline(task).evaluate(task.test_split(), config.prompt, references=False)
            cells.append(Cell(as_lists(result.per_task), result.tuned_parameters, result.transductive))
        return joined(cells)

    def _pipeline(self, task: Task[Any]) -> Pipeline:
        config, graph = task.config, task.training_graph
        key = digest(encoder_key(config), graph.fingerprint)
        if self._last is None or self._last[0] != key:
            encoder = train(graph, config, self._folder / key, self._device).encoder
            frozen = freeze(encoder, config, graph, task.row_order)
            self._last = key, Pipeline(frozen, task, graph, local_mapper(graph.num_nodes, self._device))
        return self._last[1]


@dataclass(frozen=True)
class Planner:
    """Lists the entries of each column. Nothing is measured until a job is called."""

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


def ablations(task: Task[Any]) -> dict[str, dict[str, Any]]:
    """The default with one part taken away at a time: each part's name, and the settings that remove it.

    Parts that the default lacks are left out.
    """
    pretrain, default = task.config.pretrain, task.settings()
    if default.is_papers:
        return {}
    removals: dict[str, tuple[str, ...]] = {"the encoder, with all its views": ENCODER_VIEWS}
    removals |= {f"the {view} view": (view,) for view in default.views}
    variants: dict[str, dict[str, Any]] = {}
    for part, removed in removals.items():
        kept = [view for view in default.views if view not in removed]
        if 0 < len(kept) < len(default.views):
            variants[part] = {"prompt.views": kept}
    # Unset, these two would go with the loss that they follow.
    shares = {"pretrain.walk_positives": walk_share(task.config), "pretrain.fine_share": default.fine_share}
    switches: list[tuple[str, object, dict[str, Any]]] = [
        ("soft positives", pretrain.soft_positives, {"pretrain.soft_positives": 0, **shares}),
        ("walk positives", walk_share(task.config), {"pretrain.walk_positives": 0}),
        ("the fine channels", default.fine_share, {"pretrain.fine_share": 0}),
        ("the cross-view loss", pretrain.cross_view, {"pretrain.cross_view": False, **shares}),
        ("prompt tuning", default.epochs, {"prompt.epochs": 0}),
        ("the measured homophily", default.task == "node", {"prompt.homophily": 0.5}),
        ("centring", default.center, {"prompt.center": False}),
        ("diffusion", default.diffusion, {"prompt.diffusion": 0}),
        ("refinement", default.refinement, {"prompt.refinement": 0}),
        ("the within-class metric", default.task == "graph", {"prompt.shrinkage": NO_SHRINKAGE}),
    ]
    return variants | {part: settings for part, is_on, settings in switches if is_on}
