"""Writes the results page. Its text and layout are in `page.md.j2`, and its tables' rows come from here."""

import os
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pgcl_dist.bench.baselines.catalog import BASELINES, HEADS_BY_KIND
from pgcl_dist.bench.baselines.heads import DECODERS
from pgcl_dist.bench.baselines.scoring import SEARCH_TASKS, SUPERVISED_SEARCH_TASKS
from pgcl_dist.bench.benchmark import Benchmark
from pgcl_dist.bench.chart import draw_chart
from pgcl_dist.bench.plan import CURVE_ROWS, CURVE_SHOTS, TITLES
from pgcl_dist.bench.results import CREDITS, METRICS, PGCL, RIVALS, ColumnGroup, Results
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import POOL_PER_CLASS, POOL_PERCENT
from pgcl_dist.evaluation.metrics import TITLES as METRIC_TITLES
from pgcl_dist.storage.files import atomic_file

Row = list[str]
NOT_RUN, NONE, TRANSDUCTIVE = "not run", "-", "†"
MARK = "<!-- Written by `pgcl reproduce`, which replaces this file and its chart. -->"


def check_page(path: Path) -> None:
    """Refuse a path that is no Markdown file, or whose page or chart would replace a file of the user's."""
    if path.suffix != ".md" or path.is_dir():
        raise PGCLError(f"--page is a Markdown file whose name ends in .md, and {path} is not one.")
    is_ours = path.is_file() and path.read_bytes().startswith(MARK.encode())
    for taken in (path, path.with_suffix(".png")):
        if taken.exists() and not is_ours:
            raise PGCLError(
                f"{taken} was not written by `pgcl reproduce`. Move it, or choose another --page."
            )


def write_page(results: Results, path: Path, command: str) -> Figure:
    """Write the page to `path` and its chart beside it, and return the chart."""
    chart, figure = path.with_suffix(".png"), draw_chart(results)
    with atomic_file(path) as draft:
        draft.write_text(render_page(results, chart.name, command), encoding="utf-8")
    with atomic_file(chart) as draft:
        figure.savefig(draft, dpi=110)
    return figure


def render_page(results: Results, chart: str, command: str) -> str:
    """The page as Markdown. It links to the file `chart`, and shows `command` as what wrote it."""
    templates = Environment(
        loader=PackageLoader("pgcl_dist.bench", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _as_text, "title_of": TITLES.__getitem__}
    return templates.get_template("page.md.j2").render(
        results=results,
        tables=_Tables(results),
        headings=_headings,
        chart=chart,
        command=command,
        version=version,
        cores=os.cpu_count(),
        machine=platform.machine(),
        CREDITS=CREDITS,
        CURVE_HEADINGS=[f"{shots}-shot" for shots in CURVE_SHOTS],
        DECODERS=DECODERS,
        HEADS_BY_KIND=HEADS_BY_KIND,
        MARK=MARK,
        METRICS=METRICS,
        METRIC_TITLES=METRIC_TITLES,
        POOL_PERCENT=POOL_PERCENT,
        POOL_PER_CLASS=POOL_PER_CLASS,
        SEARCH_TASKS=SEARCH_TASKS,
        SUPERVISED_SEARCH_TASKS=SUPERVISED_SEARCH_TASKS,
    )


class _Tables:
    """Each public method gives the rows of one table, as Markdown cells."""

    def __init__(self, results: Results) -> None:
        self.results, present = results, {entry.method for entry in results.entries}
        self.ours = [method for method in ("paper", "default", "recipe", "untrained") if method in present]

    def summary(self) -> Iterator[Row]:
        """Each table's mean: the paper's, ours, and the best baseline's."""
        spans = [(group.title, metric, [group]) for group, metric in self.results.tables()]
        nodes = [group for group in self.results.groups if group.kind == "node" and group.paper]
        if len(nodes) > 1:
            spans.insert(len(nodes), ("Citation and web graphs", "accuracy", nodes))
        for title, metric, groups in spans:
            columns = [column for group in groups for column in group.columns]
            figures = [figure for group in groups for figure in group.quoted(metric).get(PGCL, [])]
            means = self._means(columns, list(BASELINES), metric)
            best = max(means, key=means.__getitem__, default=None)
            yield [
                f"{title} ({len(columns)})",
                METRIC_TITLES[metric],
                f"{np.mean(figures):.1f}" if figures else NONE,
                *(self._figure(columns, method, metric) for method in self.ours),
                f"{TITLES[best]} {self._figure(columns, best, metric)}" if best else NOT_RUN,
            ]

    def scores(self, group: ColumnGroup, metric: str) -> tuple[list[Row], list[str]]:
        """The rows, with each column's best in bold; and the methods that were run on none of them."""
        spans, methods = _spans(group), self._methods(group)
        rows = {method: [self._figure(span, method, metric) for span in spans] for method in methods}
        for position, span in enumerate(spans):
            means = self._means(span, methods, metric)
            for method, mean in means.items():
                if round(mean, 1) == round(max(means.values()), 1):
                    rows[method][position] = f"**{rows[method][position]}**"
        quoted = [
            [f"*{method} (quoted)*", *(f"*{one:.2f}*" for one in [*figures, np.mean(figures)][: len(spans)])]
            for method, figures in group.quoted(metric).items()
        ]
        not_run = [method for method, cells in rows.items() if set(cells) <= {NOT_RUN, NONE}]
        measured = [[TITLES[method], *cells] for method, cells in rows.items() if method not in not_run]
        return [*quoted[:1], *measured, *quoted[1:]], not_run

    def losses(self) -> list[Row]:
        """Each column on which a measured or a quoted row is ahead of our default, with the gaps."""
        rows, compared = [], [method for method in ("default", "recipe") if method in self.ours]
        for group, metric in self.results.tables():
            for column in group.columns:
                ours = [self.results.estimate([column], method, metric) for method in compared]
                if ours[0] is None:
                    continue
                ranked = self.results.ranked(column, metric, RIVALS)
                ahead = [method for method, one in ranked if round(one.mean, 1) > round(ours[0].mean, 1)]
                start = [f"{_as_text(column.name)}, {column.kind}", METRIC_TITLES[metric]]
                if ahead:
                    titles = ", ".join(TITLES[method].replace(", ", " with its ") for method in ahead)
                    gaps = [self._figure([column], own, metric, less=ahead[0]) for own in compared]
                    rows.append([*start, titles, *gaps])
                figure = group.paper_figure(column, metric)
                if figure is not None and figure > ours[0].mean:
                    gaps = [f"{own.mean - figure:+.1f}" if own else NONE for own in ours]
                    rows.append([*start, f"*{PGCL} (quoted)*", *gaps])
        return rows

    def ablation(self, group: ColumnGroup) -> Iterator[Row]:
        """The change in score without each part of the default."""
        metric, parts = group.main_metric, {"untrained": "pre-training (`pretrain.steps=0`)"}
        for entry in self.results.entries:
            if entry.part == "ablation" and entry.column in group.columns:
                words = [f"{key}={value}" for key, value in entry.settings.items() if key != "prompt.views"]
                parts[entry.method] = entry.method + (f" (`{' '.join(words).lower()}`)" if words else "")
        for method, title in parts.items():
            yield [title, *(self._figure(span, method, metric, less="default") for span in _spans(group))]

    def curve(self) -> Iterator[Row]:
        """Each group's mean score at each number of shots."""
        for group in self.results.few_shot_groups:
            metric = group.main_metric
            for method in CURVE_ROWS if self.results.has_part(group, "shots") else ():
                yield [
                    f"{group.title}, {METRIC_TITLES[metric].lower()}" if method == CURVE_ROWS[0] else "",
                    TITLES[method],
                    *(self._figure(group.columns, method, metric, shots) for shots in CURVE_SHOTS),
                ]

    def parameters(self, group: ColumnGroup) -> Iterator[Row]:
        """How many parameters each method tunes for one task."""
        for method in self._methods(group):
            seeds = [self.results.seeds(self.results.entry(column, method)) for column in group.columns]
            if any(cells and cells[0].tuned_parameters for cells in seeds) or method == "default":
                counted = (f"{cells[0].tuned_parameters:,}" if cells else NOT_RUN for cells in seeds)
                yield [TITLES[method], *counted]
        for method, counts in group.quoted("tuned_parameters").items():
            yield [f"*{method} (quoted)*", *(f"*{count:,}*" for count in counts)]

    def labels_read(self) -> Iterator[Row]:
        """How many labels each column's tasks, pool and recipe use."""
        for column in (column for group in self.results.groups for column in group.columns):
            counts: list[int | None] = [*column.label_counts()]
            if "recipe" in self.ours:
                recipe = self.results.entry(column, "recipe")
                search = recipe.settings if recipe else {}
                counts += [search.get("labels_read"), search.get("num_samples")]
            name = f"{_as_text(column.name)}, {column.kind}{column.unit}"
            yield [name, *(NONE if count is None else f"{count:,}" for count in counts)]

    def budgets(self) -> Iterator[Row]:
        """Each baseline's fixed and searched settings. Those with the same grid share a row."""
        present = {(entry.method, entry.column.kind) for entry in self.results.entries}
        sharing: dict[tuple[str, str], list[tuple[str, str]]] = {}
        for name, baseline in BASELINES.items():
            for kind, grid in baseline.grids.items():
                along = {key: value for key, value in grid.fixed.items() if isinstance(value, list)}
                fixed = {key: value for key, value in grid.fixed.items() if key not in along}
                if (name, kind) in present and (searched := grid.searched | along):
                    sharing.setdefault((_listed(fixed), _listed(searched)), []).append((baseline.title, kind))
        for settings, users in sharing.items():
            yield [*(", ".join(dict.fromkeys(names)) for names in zip(*users, strict=True)), *settings]

    def _figure(
        self,
        columns: Sequence[Benchmark],
        method: str,
        metric: str,
        shots: int | None = None,
        less: str | None = None,
    ) -> str:
        """`Results.estimate` as a cell."""
        entries = [self.results.entry(column, method, shots) for column in columns]
        if None in entries:
            return NONE
        found = self.results.estimate(columns, method, metric, shots, less)
        if found is None:
            return NOT_RUN
        if less:
            return f"{round(found.mean, 1) + 0.0:+.1f} ± {found.error:.1f}"
        is_transductive = any(cell.is_transductive for entry in entries for cell in self.results.seeds(entry))
        return f"{found.mean:.1f} ± {found.error:.1f}" + TRANSDUCTIVE * is_transductive

    def _means(self, columns: Sequence[Benchmark], methods: list[str], metric: str) -> dict[str, float]:
        return {name: one.mean for name in methods if (one := self.results.estimate(columns, name, metric))}

    def _methods(self, group: ColumnGroup) -> list[str]:
        return [name for name in TITLES if any(self.results.entry(column, name) for column in group.columns)]


def _spans(group: ColumnGroup) -> list[list[Benchmark]]:
    """What each column of a table covers: one dataset, and if there are several, at last all of them."""
    alone = [[column] for column in group.columns]
    return alone if len(alone) == 1 else [*alone, group.columns]


def _headings(group: ColumnGroup) -> list[str]:
    return [_as_text(span[0].name) if len(span) == 1 else "Mean" for span in _spans(group)]


def _listed(settings: Mapping[str, Any]) -> str:
    words = (
        f"{key.replace('_', ' ')} {' / '.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in settings.items()
        if not isinstance(value, bool)
    )
    return ", ".join(words) or NONE


def _as_text(name: str) -> str:
    """A user's name for something, kept from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(name.split()))
