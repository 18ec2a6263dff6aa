"""Measures what is missing, the most important first, and logs each figure once it is whole."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.bench.cells import Cell, CellFolder, estimate
from pgcl_dist.bench.reproduction.plan import PARTS, CellJob, Entry
from pgcl_dist.config import TrackingConfig
from pgcl_dist.console import say
from pgcl_dist.evaluation.metrics import summarize
from pgcl_dist.ops.devices import release_buffers
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.staging import Ledger, StagedFolder
from pgcl_dist.tracking import start_run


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
    """Adds to `cells` and to `folder`, and returns how many jobs it ran."""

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
