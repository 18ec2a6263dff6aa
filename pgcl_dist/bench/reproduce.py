"""`reproduce`: PGCL and the baselines on the same tasks, written out as a page."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.api.sources import Source, open_store, split_sources
from pgcl_dist.bench.cells import CellFolder, estimate
from pgcl_dist.bench.reproduction.columns import read_columns
from pgcl_dist.bench.reproduction.page import check_page, write_page
from pgcl_dist.bench.reproduction.pgcl_cells import PgclCells
from pgcl_dist.bench.reproduction.plan import PARTS, TITLES, Planner
from pgcl_dist.bench.reproduction.results import Results
from pgcl_dist.bench.reproduction.runner import Logbook, measure_missing
from pgcl_dist.config import Config, flatten
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.evaluation.metrics import TITLES as METRIC_TITLES
from pgcl_dist.runs.devices import local_device
from pgcl_dist.storage.jobs import lasting_path
from pgcl_dist.storage.remote import is_remote
from pgcl_dist.tracking import start_run

DEFAULT_OUT, SEEDS, SPLITS = "runs/reproduce", 3, 5


@dataclass(frozen=True)
class Reproduction:
    results: Results
    page: Path
    run_id: str | None
    measured: int
    """Cells that this call measured; the others were already in `out`."""

    def to_dict(self) -> dict[str, Any]:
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
        return Group(*tables, Text(f"Measured {self.measured} new cells. The page is {self.page}"))


def reproduce(
    *sources: Source,
    page: str | os.PathLike[str] | None = None,
    only: Sequence[str] = (),
    seeds: int = SEEDS,
    splits: int = SPLITS,
    **settings: Any,
) -> Reproduction:
    """Score PGCL and the baselines on each config's dataset, and write the results page with its chart.

    Args:
        *sources: Config files or folders of them, each the recipe for a dataset; or a labelled PyG graph.
            `key=value` words and mappings among them apply to every PGCL row.
        page: The Markdown file to write. By default, `results.md` in `out`.
        only: The parts (`pgcl`, `baselines`, `ablation`, `shots`) or rows to measure. The page shows the
            rest as not run.
        seeds: Pre-training seeds of each PGCL row.
        splits: Edge splits of each link task.
        **settings: As for `run`. Cells are kept in `out`, so a second call measures only what is missing.

    Example:
        >>> result = reproduce("data.name=Cora", only=["default", "gcn"], seeds=1, out="comparison")
        >>> result.page, result.to_dict()["rows"]
    """
    paths = [Path(source).expanduser() for source in sources if _is_path(source)]
    overrides, graph = split_sources((source for source in sources if not _is_path(source)), settings)
    only = [only] if isinstance(only, str) else only
    _check(overrides, only, seeds, splits)
    out = lasting_path(overrides.out or DEFAULT_OUT)
    page_path = lasting_path(page or out / "results.md")
    check_page(page_path)

    columns = read_columns(paths, overrides, splits, lambda data: open_store(data, graph)[1])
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
            chart = write_page(results, page_path, _command(paths, overrides, page, seeds, splits))
        run.log_text(page_path.read_text(encoding="utf-8"), page_path.name)
        run.log_figure(chart, page_path.with_suffix(".png").name)
    return Reproduction(results, page_path, run.id, measured)


def _is_path(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    if isinstance(source, str):
        return "=" not in source or os.path.exists(source)  # noqa: PTH110 (false, not an error, if too long)
    return isinstance(source, os.PathLike)


def _check(overrides: Config, only: Sequence[str], seeds: int, splits: int) -> None:
    known = [*PARTS, *TITLES, "none"]
    for name in only:
        if name not in known:
            raise PGCLError(
                f"Unknown part or row '{name}'.{did_you_mean(name, known)} --only takes {', '.join(known)}."
            )
    if min(seeds, splits) < 1:
        raise PGCLError("--seeds and --splits are at least 1.")
    if overrides.workers > 1 or is_remote(overrides.out):
        raise PGCLError("`pgcl reproduce` runs in one process, on a disk: use workers=1 and a local out.")


def _command(paths: list[Path], overrides: Config, page: object, seeds: int, splits: int) -> str:
    """The command that gives these figures, without the settings that change none."""
    chosen = overrides.model_dump(
        mode="json", exclude_unset=True, exclude={"out": True, "tracking": True, "data": {"root"}}
    )
    words = [*map(str, paths), *(f"{key}={value}" for key, value in flatten(chosen).items())]
    for option, value, default in (("seeds", seeds, SEEDS), ("splits", splits, SPLITS), ("page", page, None)):
        words += [] if value == default else [f"--{option}", str(value)]
    return shlex.join(["pgcl", "reproduce", *words])
