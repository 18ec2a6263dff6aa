"""Runs `pgcl reproduce`: reads the configs, measures the cells that are missing, and writes the page."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.bench.benchmark import benchmark_of
from pgcl_dist.bench.cells import Cell, CellFolder, estimate
from pgcl_dist.bench.page import write_page
from pgcl_dist.bench.plan import PARTS, TITLES, CellJob, ConfiguredBenchmark, Entry, PgclCells, Planner
from pgcl_dist.bench.results import Results
from pgcl_dist.config import Config, DataConfig, TrackingConfig, load_config, with_defaults
from pgcl_dist.config.defaults import PAPER_VAL_SHOTS
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.evaluation.metrics import TITLES as METRIC_TITLES
from pgcl_dist.evaluation.metrics import summarize
from pgcl_dist.evaluation.tasks import FutureLinkTask, Task, task_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.devices import release_buffers
from pgcl_dist.runs.devices import local_device
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import is_remote
from pgcl_dist.storage.staging import Ledger, StagedFolder
from pgcl_dist.tracking import start_run
from pgcl_dist.workflows.arguments import open_store

PAPER_FOLDER = "paper"


@dataclass(frozen=True)
class Reproduction:
    """What `pgcl reproduce` returns: the results, and where their page is."""

    results: Results
    """All that was measured. `to_dict()` gives it as plain values."""
    page: Path
    """The Markdown page with the tables."""
    run_id: str | None
    """The id of the MLflow run, or None if it was not logged."""
    measured: int
    """How many results this call measured. The others were already in `out`."""

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it. Its `rows` have the `metrics` of each dataset and method."""
        rows = []
        for entry in self.results.entries:
            seeds = self.results.seeds(entry)
            metrics: dict[str, float] = {}
            for name in seeds[0].scores if seeds else ():
                found = estimate(seeds, name)
                metrics |= {name: found.mean, f"{name}_standard_error": found.error}
            column = {"dataset": entry.column.name, "task": entry.column.kind, "shots": entry.shots}
            rows.append({**column, "part": entry.part, "method": entry.method, "metrics": metrics or None})
        return {"page": str(self.page), "run_id": self.run_id, "measured": self.measured, "rows": rows}

    def __rich__(self) -> Group:
        tables = []
        for group, metric in self.results.tables():
            table = Table(METRIC_TITLES[metric], title=group.heading, title_justify="left")
            for column in group.columns:
                table.add_column(Text(column.name), justify="right")
            for method, title in TITLES.items():
                found = [self.results.estimate([column], method, metric) for column in group.columns]
                if any(found):
                    table.add_row(
                        title, *(f"{one.mean:.1f} ± {one.error:.1f}" if one else "" for one in found)
                    )
            tables += [table] if table.rows else []
        return Group(
            *tables, Text(f"Measured {counted(self.measured, 'new result')}. The page is {self.page}")
        )


def measure_and_write(
    columns: Sequence[ConfiguredBenchmark],
    overrides: Config,
    seeds: int,
    only: Collection[str],
    out: Path,
    page: Path,
    command: str,
) -> Reproduction:
    """Measure the cells of `columns` that `out` lacks, log them to MLflow, and write the page.

    Args:
        overrides: The settings that every PGCL row takes.
        only: The parts or rows to measure; all if it is empty.
        command: The shell command that the page shows as its source.
    """
    planner = Planner(overrides, seeds, PgclCells(out / "encoders", local_device(overrides)))
    entries = [entry for column in columns for entry in planner.entries(column)]
    folder, logbook = CellFolder(out / "cells"), Logbook(out / "tracking.json", overrides.tracking)
    cells = {job.key: cell for entry in entries for job in entry.jobs if (cell := folder.get(job.key))}
    results = Results(entries, cells, list(dict.fromkeys(planner.notes)))
    tags = {
        "stage": "reproduce",
        "dataset": ", ".join(dict.fromkeys(column.benchmark.name for column in columns)),
    }
    with start_run(overrides.tracking, "reproduce", resume=logbook.run_id, tags=tags) as run:
        logbook.continue_under(run.id)
        try:
            measured = measure_missing(entries, only, folder, cells, logbook)
        finally:  # an interrupted run still shows what it has
            chart = write_page(results, page, command)
        run.log_text(page.read_text(encoding="utf-8"), page.name)
        run.log_figure(chart, page.with_suffix(".png").name)
    return Reproduction(results, page, run.id, measured)


def check_request(overrides: Config, only: Sequence[str], seeds: int, splits: int) -> None:
    """Refuse bad options before anything is read or written."""
    known = [*PARTS, *TITLES, "none"]
    for name in only:
        if name not in known:
            raise PGCLError(
                f"Unknown part or row '{name}'.{did_you_mean(name, known)} --only takes {', '.join(known)}."
            )
    if min(seeds, splits) < 1:
        raise PGCLError("--seeds and --splits must be at least 1.")
    if overrides.workers > 1 or is_remote(overrides.out):
        raise PGCLError("`pgcl reproduce` runs in one process. Use workers=1, and a local folder as `out`.")


def read_columns(
    paths: Sequence[Path], overrides: Config, num_splits: int, graph: Any | None
) -> list[ConfiguredBenchmark]:
    """One column for each dataset and kind of task. With no paths, that of `overrides` or `graph`."""
    given = dict(pair for path in paths for pair in _configs(path))
    stores: dict[DataConfig, GraphStore] = {}

    def open_task(config: Config) -> Task[Any]:
        config = load_config(config, overrides)
        if config.data not in stores:
            stores[config.data] = open_store(config.data, graph)[1]
        store = stores[config.data]
        sizes = store.fixed_size, store.is_graph_set
        # The paper's protocol has validation shots, and the baselines stop and choose on them.
        val_shots = PAPER_VAL_SHOTS[with_defaults(config, *sizes).task.kind]
        task = task_of(with_defaults(load_config({"task.val_shots": val_shots}, config), *sizes), store)
        if isinstance(task, FutureLinkTask):
            raise PGCLError(
                f"The edges of {store.name} have times, and the baselines hold links out at random. "
                "Score it with `pgcl run task.kind=link`."
            )
        return task

    if not paths:
        return [ConfiguredBenchmark(benchmark_of(open_task(Config()), num_splits))]
    columns: dict[tuple[Path, str], ConfiguredBenchmark] = {}
    origins: dict[tuple[Path, str, str], Path] = {}
    # Recipes come first, since the first config of a column fixes its tasks.
    for path in sorted(given, key=_is_paper):
        task, row = open_task(given[path]), "paper" if _is_paper(path) else "recipe"
        kind = task.config.task.kind
        place = task.store.path, kind
        if (first := origins.setdefault((*place, row), path)) != path:
            raise PGCLError(f"{first} and {path} are both for {kind} tasks on {task.given.name}. Give one.")
        if place not in columns:
            columns[place] = ConfiguredBenchmark(benchmark_of(task, num_splits))
        columns[place].configs[row] = given[path]
    return list(columns.values())


def _is_paper(path: Path) -> bool:
    return PAPER_FOLDER in (path.parent.name, path.parent.parent.name)


def _is_sweep(config: Config) -> bool:
    """A recipe has a `sweep` section too, which records the search that found it."""
    return "sweep" in config.model_fields_set and config.sweep.labels_read is None


def _configs(path: Path) -> Iterator[tuple[Path, Config]]:
    if not path.is_dir():
        yield path.resolve(), _read(path)
        return
    files = sorted(
        file for file in path.rglob("*") if file.suffix.lower() in (".yaml", ".yml") and file.name[0] != "."
    )
    found = [(file.resolve(), config) for file in files if not _is_sweep(config := _read(file))]
    if not found:
        raise PGCLError(f"{path} holds no YAML config of a dataset.")
    yield from found


def _read(path: Path) -> Config:
    try:
        return load_config(path)
    except PGCLError as error:
        raise PGCLError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


class Logbook:
    """Remembers the parent run and what it holds, so that a resumed command logs nothing twice."""

    def __init__(self, path: Path, config: TrackingConfig) -> None:
        folder = StagedFolder(str(path.parent), path.parent)
        self._ledger, self._config = Ledger(folder, path.name, "reproduction log"), config
        saved: dict[str, Any] = self._ledger.read(dict) or {}
        self.run_id: str | None = saved.get("run_id")
        self._logged: set[str] = set(saved.get("logged", ()))

    def continue_under(self, run_id: str | None) -> None:
        if run_id != self.run_id:
            self.run_id, self._logged = run_id, set()
            self._save()

    def log(self, entry: Entry, seeds: list[Cell]) -> None:
        key = digest(entry.name, [job.key for job in entry.jobs])
        if self.run_id is None or key in self._logged:
            return
        tags = {"dataset": entry.column.name, "reproduce.part": entry.part, "reproduce.method": entry.method}
        with start_run(self._config, entry.name, parent=self.run_id, tags=tags) as run:
            task = {"task.kind": entry.column.kind, "task.shots": entry.shots, "seeds": len(seeds)}
            run.log_params({**task, **entry.settings, **seeds[0].chosen})
            names = seeds[0].scores
            metrics = summarize(
                {name: np.mean([cell.scores[name] for cell in seeds], axis=0) for name in names}
            )
            metrics |= {f"{name}_standard_error": estimate(seeds, name).error for name in names}
            run.log_metrics(metrics | {"tuned_parameters": seeds[0].tuned_parameters})
        if run.id is not None:
            self._logged.add(key)
            self._save()

    def _save(self) -> None:
        if self.run_id is not None:
            self._ledger.write({"run_id": self.run_id, "logged": sorted(self._logged)})


def measure_missing(
    entries: Sequence[Entry],
    only: Collection[str],
    folder: CellFolder,
    cells: dict[str, Cell],
    logbook: Logbook,
) -> int:
    """Run the chosen jobs that have no cell, the most important first, and return how many those were.

    New cells go into `cells` and `folder`, and each figure is logged once it is whole.
    """

    def log_if_whole(entry: Entry) -> None:
        if all(job.key in cells for job in entry.jobs):
            logbook.log(entry, [cells[job.key] for job in entry.jobs])

    chosen = [
        entry
        for entry in entries
        if not only or entry.part in only or (entry.method in only and entry.part != "shots")
    ]
    missing = _in_order([(entry, job) for entry in chosen for job in entry.jobs if job.key not in cells])
    count = 0
    for position, (entry, job) in enumerate(missing, 1):
        if job.key not in cells:  # two rows may be the same job, as a recipe that changes nothing is
            say(f"[{position}/{len(missing)}] {entry.name}")
            began = time.process_time()
            cells[job.key] = replace(job.measure(), cpu_seconds=time.process_time() - began)
            folder.put(job.key, cells[job.key], entry.name)
            release_buffers()
            count += 1
        log_if_whole(entry)
    for entry in entries:
        log_if_whole(entry)
    return count


def _in_order(jobs: list[tuple[Entry, CellJob]]) -> list[tuple[Entry, CellJob]]:
    """Part by part, and within a part as given, but with the jobs on one encoder together."""
    together: dict[tuple[object, ...], list[tuple[Entry, CellJob]]] = {}
    for entry, job in sorted(jobs, key=lambda pair: PARTS.index(pair[0].part)):
        together.setdefault((entry.part, entry.column, job.encoder), []).append((entry, job))
    return [pair for pairs in together.values() for pair in pairs]
