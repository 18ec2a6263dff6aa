"""What has been measured, looked up by column and method, beside the paper's own figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

import numpy as np
import yaml

from pgcl_dist.bench.benchmark import Benchmark, FewShotBenchmark
from pgcl_dist.bench.cells import Cell, MeanScore, estimate_mean
from pgcl_dist.bench.plan import TITLES, Entry

PGCL = "PGCL"


@dataclass(frozen=True, eq=False)
class PaperTable:
    """One of the paper's tables, as `quoted.yaml` has it."""

    title: str
    kind: str
    datasets: list[str]
    figures: dict[str, dict[str, list[float]]]
    """Metric, then method, then one figure per dataset."""
    shots: int | None = None


TABLES = [PaperTable(**table) for table in yaml.safe_load((files(__package__) / "quoted.yaml").read_bytes())]
CREDITS: dict[str, str] = yaml.safe_load((files(__package__) / "credits.yaml").read_bytes())
"""Whom each dataset is from, by its name."""


def paper_table(kind: str, dataset: str, shots: int) -> PaperTable | None:
    """The paper's table that has this dataset under this protocol, if one does."""
    fitting = (table for table in TABLES if table.kind == kind and table.shots in (None, shots))
    return next((table for table in fitting if dataset in table.datasets), None)


METRICS = {"node": ("accuracy",), "graph": ("accuracy", "balanced_accuracy"), "link": ("auc", "ap")}
RIVALS = [method for method in TITLES if method not in ("default", "recipe", "no-prompt")]


@dataclass(frozen=True)
class ColumnGroup:
    """The columns of one table."""

    title: str
    columns: list[Benchmark]
    paper: PaperTable | None

    @property
    def kind(self) -> str:
        return self.columns[0].kind

    @property
    def heading(self) -> str:
        return self.title + self.columns[0].suffix

    @property
    def main_metric(self) -> str:
        """Balanced for sets of graphs, where leaning toward the large class raises plain accuracy."""
        return METRICS[self.kind][self.kind == "graph"]

    def quoted(self, metric: str) -> dict[str, list[float]]:
        """The paper's figures by method, one for each column."""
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
    """Every entry of the page, with the cells that have been measured."""

    entries: Sequence[Entry]
    cells: Mapping[str, Cell]
    """By the key of their job; one that was not run is absent."""
    notes: Sequence[str] = ()

    @cached_property
    def _index(self) -> dict[tuple[Benchmark, str, int], Entry]:
        return {(entry.column, entry.method, entry.shots): entry for entry in self.entries}

    @cached_property
    def groups(self) -> list[ColumnGroup]:
        """The paper's tables in its order, and then one for each other kind of task and number of shots."""
        others: dict[tuple[str, int], list[Benchmark]] = {}
        quoted: dict[PaperTable, list[Benchmark]] = {table: [] for table in TABLES}
        for column in dict.fromkeys(entry.column for entry in self.entries):
            if table := paper_table(column.kind, column.name, column.shots):
                quoted[table].append(column)
            else:
                others.setdefault((column.kind, column.shots), []).append(column)
        groups = [
            ColumnGroup(table.title, sorted(found, key=lambda one: table.datasets.index(one.name)), table)
            for table, found in quoted.items()
            if found
        ]
        return groups + [
            ColumnGroup(f"Other {kind} tasks", found, None) for (kind, _), found in others.items()
        ]

    @property
    def few_shot_groups(self) -> list[ColumnGroup]:
        return [group for group in self.groups if isinstance(group.columns[0], FewShotBenchmark)]

    def tables(self) -> Iterator[tuple[ColumnGroup, str]]:
        return ((group, metric) for group in self.groups for metric in METRICS[group.kind])

    def entry(self, column: Benchmark, method: str, shots: int | None = None) -> Entry | None:
        return self._index.get((column, method, shots or column.shots))

    def seeds(self, entry: Entry | None) -> list[Cell]:
        """An entry's cells, or none unless all its seeds were run."""
        is_whole = entry is not None and all(job.key in self.cells for job in entry.jobs)
        return [self.cells[job.key] for job in entry.jobs] if entry and is_whole else []

    def scores(
        self, column: Benchmark, method: str, metric: str, shots: int | None = None
    ) -> np.ndarray | None:
        """`[seeds, tasks]` scores, or None unless every seed was run."""
        seeds = self.seeds(self.entry(column, method, shots))
        return np.array([cell.scores[metric] for cell in seeds]) if seeds else None

    def estimate(
        self,
        columns: Sequence[Benchmark],
        method: str,
        metric: str,
        shots: int | None = None,
        less: str | None = None,
    ) -> MeanScore | None:
        """The mean over `columns`; with `less`, of the difference from that method on the same tasks."""
        estimates = []
        for column in columns:
            scores = self.scores(column, method, metric, shots)
            other = np.zeros((1, 1)) if less is None else self.scores(column, less, metric, shots)
            if scores is None or other is None:
                return None
            estimates.append(estimate_mean(scores - other[: len(scores)]))  # an ablation has fewer seeds
        means, errors = np.array([(one.mean, one.error) for one in estimates]).T
        return MeanScore(float(means.mean()), float(np.linalg.norm(errors) / len(errors)))

    def ranked(self, column: Benchmark, metric: str, methods: Sequence[str]) -> list[tuple[str, MeanScore]]:
        """Those of `methods` that were measured, best first."""
        found = ((method, self.estimate([column], method, metric)) for method in methods)
        return sorted(((method, one) for method, one in found if one), key=lambda pair: -pair[1].mean)

    def has_part(self, group: ColumnGroup, part: str) -> bool:
        return any(
            self.seeds(one) for one in self.entries if one.part == part and one.column in group.columns
        )

    @property
    def num_missing(self) -> int:
        """How many figures were not run."""
        return sum(not self.seeds(entry) for entry in self.entries)

    def cpu_minutes(self, of_pgcl: bool) -> float:
        keys = {job.key for entry in self.entries for job in entry.jobs if bool(job.encoder) == of_pgcl}
        return sum(self.cells[key].cpu_seconds for key in keys & self.cells.keys()) / 60
