"""What has been measured, looked up by column and method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.cells import Cell, Estimate, estimate_mean
from pgcl_dist.bench.reproduction.plan import TITLES, Entry
from pgcl_dist.bench.reproduction.quoted import PGCL, TABLES, PaperTable, paper_table

METRICS = {"node": ("accuracy",), "graph": ("accuracy", "balanced_accuracy"), "link": ("auc", "ap")}
RIVALS = [method for method in TITLES if method not in ("default", "recipe", "no-prompt")]


@dataclass(frozen=True)
class Group:
    """The columns of one table."""

    title: str
    columns: list[Benchmark]
    paper: PaperTable | None

    @property
    def kind(self) -> str:
        return self.columns[0].kind

    @property
    def heading(self) -> str:
        return self.title if self.kind == "link" else f"{self.title}, {self.columns[0].task.shots}-shot"

    def quoted(self, metric: str) -> dict[str, list[float]]:
        if self.paper is None:
            return {}
        positions = [self.paper.datasets.index(column.name) for column in self.columns]
        figures = self.paper.figures.get(metric, {})
        return {method: [row[position] for position in positions] for method, row in figures.items()}

    def paper_figure(self, column: Benchmark, metric: str) -> float | None:
        row = self.quoted(metric).get(PGCL)
        return row[self.columns.index(column)] if row else None


@dataclass(frozen=True)
class Results:
    entries: Sequence[Entry]
    cells: Mapping[str, Cell]
    """By the key of their job; one that was not run is absent."""
    notes: Sequence[str] = ()

    @cached_property
    def _index(self) -> dict[tuple[Benchmark, str, int], Entry]:
        return {(entry.column, entry.method, entry.shots): entry for entry in self.entries}

    @cached_property
    def groups(self) -> list[Group]:
        """The paper's tables in its order, and then one for each other kind of task and number of shots."""
        columns = list(dict.fromkeys(entry.column for entry in self.entries))
        table_of = {column: paper_table(column.kind, column.name, column.task.shots) for column in columns}
        groups = []
        for table in TABLES:
            found = [
                one
                for name in table.datasets
                for one in columns
                if table_of[one] is table and one.name == name
            ]
            groups += [Group(table.title, found, table)] if found else []
        others: dict[tuple[str, int], list[Benchmark]] = {}
        for column in columns:
            if table_of[column] is None:
                others.setdefault((column.kind, column.task.shots), []).append(column)
        return groups + [Group(f"Other {kind} tasks", found, None) for (kind, _), found in others.items()]

    def tables(self) -> Iterator[tuple[Group, str]]:
        return ((group, metric) for group in self.groups for metric in METRICS[group.kind])

    def entry(self, column: Benchmark, method: str, shots: int | None = None) -> Entry | None:
        return self._index.get((column, method, shots or column.task.shots))

    def seeds(self, entry: Entry | None) -> list[Cell]:
        """An entry's cells, or none unless all its seeds were run."""
        is_whole = entry is not None and all(job.key in self.cells for job in entry.jobs)
        return [self.cells[job.key] for job in entry.jobs] if entry and is_whole else []

    def scores(
        self, column: Benchmark, method: str, metric: str, shots: int | None = None
    ) -> np.ndarray | None:
        """`[seeds, tasks]`."""
        seeds = self.seeds(self.entry(column, method, shots))
        return np.array([cell.scores[metric] for cell in seeds]) if seeds else None

    def estimate(
        self,
        columns: Sequence[Benchmark],
        method: str,
        metric: str,
        shots: int | None = None,
        less: str | None = None,
    ) -> Estimate | None:
        """The mean over `columns`; with `less`, of the difference from that method on the same tasks."""
        estimates = []
        for column in columns:
            scores = self.scores(column, method, metric, shots)
            other = 0 if less is None else self.scores(column, less, metric, shots)
            if scores is None or other is None:
                return None
            estimates.append(estimate_mean(scores - other))
        means, errors = np.array([(one.mean, one.error) for one in estimates]).T
        return Estimate(float(means.mean()), float(np.linalg.norm(errors) / len(errors)))

    def ranked(self, column: Benchmark, metric: str, methods: Sequence[str]) -> list[tuple[str, Estimate]]:
        """Those of `methods` that were measured, best first."""
        found = ((method, self.estimate([column], method, metric)) for method in methods)
        return sorted(((method, one) for method, one in found if one), key=lambda pair: -pair[1].mean)

    def cpu_minutes(self, of_pgcl: bool) -> float:
        keys = {job.key for entry in self.entries for job in entry.jobs if bool(job.encoder) == of_pgcl}
        return sum(self.cells[key].cpu_seconds for key in keys & self.cells.keys()) / 60
