"""The tables of the results page, in Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.markdown import as_text, table
from pgcl_dist.bench.reproduction.plan import CURVE_ROWS, CURVE_SHOTS, TITLES
from pgcl_dist.bench.reproduction.quoted import PGCL
from pgcl_dist.bench.reproduction.results import RIVALS, ColumnGroup, Results
from pgcl_dist.evaluation.metrics import TITLES as METRIC_TITLES

NOT_RUN, NONE, TRANSDUCTIVE = "not run", "-", "†"


def _figure(
    results: Results,
    columns: Sequence[Benchmark],
    method: str,
    metric: str,
    shots: int | None = None,
    less: str | None = None,
) -> str:
    entries = [results.entry(column, method, shots) for column in columns]
    if None in entries:
        return NONE
    found = results.estimate(columns, method, metric, shots, less)
    if found is None:
        return NOT_RUN
    if less:
        return f"{round(found.mean, 1) + 0.0:+.1f} ± {found.error:.1f}"
    is_transductive = any(cell.is_transductive for entry in entries for cell in results.seeds(entry))
    return f"{found.mean:.1f} ± {found.error:.1f}" + TRANSDUCTIVE * is_transductive


def _methods(results: Results, group: ColumnGroup) -> list[str]:
    return [method for method in TITLES if any(results.entry(column, method) for column in group.columns)]


def _names(group: ColumnGroup) -> list[str]:
    return [as_text(column.name) for column in group.columns]


def _with_mean(group: ColumnGroup) -> tuple[list[str], list[list[Benchmark]]]:
    """Headings, and the columns that each one covers."""
    alone = [[column] for column in group.columns]
    return (_names(group), alone) if len(alone) == 1 else ([*_names(group), "Mean"], [*alone, group.columns])


def summary(results: Results) -> str:
    present = {entry.method for entry in results.entries}
    ours = [method for method in ("paper", "default", "recipe", "untrained") if method in present]
    spans = [(group.title, metric, [group]) for group, metric in results.tables()]
    nodes = [group for group in results.groups if group.kind == "node" and group.paper]
    if len(nodes) > 1:
        spans.insert(len(nodes), ("Citation and web graphs", "accuracy", nodes))
    rows = []
    for title, metric, groups in spans:
        columns = [column for group in groups for column in group.columns]
        figures = [figure for group in groups for figure in group.quoted(metric).get(PGCL, [])]
        means = {name: found.mean for name in BASELINES if (found := results.estimate(columns, name, metric))}
        best = max(means, key=means.__getitem__, default=None)
        rows.append(
            [
                f"{title} ({len(columns)})",
                METRIC_TITLES[metric],
                f"{np.mean(figures):.1f}" if figures else NONE,
                *(_figure(results, columns, method, metric) for method in ours),
                f"{TITLES[best]} {_figure(results, columns, best, metric)}" if best else NOT_RUN,
            ]
        )
    titles = "The paper (quoted)", *(TITLES[method] for method in ours), "Best baseline"
    return table(["Mean over", "Metric", *titles], rows, text_columns=2)


def scores(results: Results, group: ColumnGroup, metric: str) -> str:
    headings, spans = _with_mean(group)
    methods = _methods(results, group)
    rows = {method: [_figure(results, span, method, metric) for span in spans] for method in methods}
    for position, span in enumerate(spans):
        means = {
            method: found.mean for method in methods if (found := results.estimate(span, method, metric))
        }
        for method, mean in means.items():
            if round(mean, 1) == round(max(means.values()), 1):
                rows[method][position] = f"**{rows[method][position]}**"
    copied = [
        [
            f"*{method} (quoted)*",
            *(f"*{figure:.2f}*" for figure in [*figures, np.mean(figures)][: len(spans)]),
        ]
        for method, figures in group.quoted(metric).items()
    ]
    absent = [method for method, cells in rows.items() if set(cells) <= {NOT_RUN, NONE}]
    measured = [[TITLES[method], *cells] for method, cells in rows.items() if method not in absent]
    left_out = f"\n\nNot run: {'; '.join(TITLES[method] for method in absent)}." if absent else ""
    return table([METRIC_TITLES[metric], *headings], [*copied[:1], *measured, *copied[1:]]) + left_out


def losses(results: Results) -> str:
    rows, has_recipes = [], any(entry.method == "recipe" for entry in results.entries)
    compared = ["default", "recipe"] if has_recipes else ["default"]
    for group, metric in results.tables():
        for column in group.columns:
            ours = [results.estimate([column], method, metric) for method in compared]
            if ours[0] is None:
                continue
            ranked = results.ranked(column, metric, RIVALS)
            ahead = [method for method, found in ranked if round(found.mean, 1) > round(ours[0].mean, 1)]
            start = [f"{as_text(column.name)}, {column.kind}", METRIC_TITLES[metric]]
            if ahead:
                gaps = [_figure(results, [column], own, metric, less=ahead[0]) for own in compared]
                rows.append(
                    [*start, ", ".join(TITLES[method].replace(", ", " with its ") for method in ahead), *gaps]
                )
            figure = group.paper_figure(column, metric)
            if figure is not None and figure > ours[0].mean:
                gaps = [f"{own.mean - figure:+.1f}" if own else NONE for own in ours]
                rows.append([*start, "*PGCL (quoted)*", *gaps])
    header = ["Dataset", "Metric", "Ahead of our default, best first", *map(str.title, compared)]
    return (
        table(header, rows, text_columns=3) if rows else "No measured or quoted row is ahead of our default."
    )


def parameters(results: Results, group: ColumnGroup) -> str:
    rows = []
    for method in _methods(results, group):
        seeds = [results.seeds(results.entry(column, method)) for column in group.columns]
        if any(cells and cells[0].tuned_parameters for cells in seeds) or method == "default":
            rows.append(
                [TITLES[method], *(f"{cells[0].tuned_parameters:,}" if cells else NOT_RUN for cells in seeds)]
            )
    for method, counts in group.quoted("tuned_parameters").items():
        rows.append([f"*{method} (quoted)*", *(f"*{count:,}*" for count in counts)])
    return table(["Tuned per task", *_names(group)], rows)


def ablation(results: Results, group: ColumnGroup) -> str:
    (headings, spans), metric = _with_mean(group), group.main_metric
    parts = {"untrained": "pre-training (`pretrain.steps=0`)"}
    for entry in results.entries:
        if entry.part == "ablation" and entry.column in group.columns:
            words = [
                f"{key}={value}".lower() for key, value in entry.settings.items() if key != "prompt.views"
            ]
            parts[entry.method] = entry.method + (f" (`{' '.join(words)}`)" if words else "")
    rows = [
        [title, *(_figure(results, span, method, metric, less="default") for span in spans)]
        for method, title in parts.items()
    ]
    return table([f"{group.title}: change in {METRIC_TITLES[metric].lower()} without", *headings], rows)


def curve(results: Results) -> str:
    rows = [
        [
            f"{group.title}, {METRIC_TITLES[group.main_metric].lower()}" if method == CURVE_ROWS[0] else "",
            TITLES[method],
            *(_figure(results, group.columns, method, group.main_metric, shots) for shots in CURVE_SHOTS),
        ]
        for group in results.few_shot_groups
        if results.has_part(group, "shots")
        for method in CURVE_ROWS
    ]
    return table(["Mean over", "Method", *(f"{shots}-shot" for shots in CURVE_SHOTS)], rows, text_columns=2)


def labels_read(results: Results) -> str:
    rows = []
    for column in (column for group in results.groups for column in group.columns):
        recipe = results.entry(column, "recipe")
        search = recipe.settings if recipe else {}
        counts = *column.label_counts(), search.get("labels_read"), search.get("num_samples")
        name = f"{as_text(column.name)}, {column.kind}{column.unit}"
        rows.append([name, *(NONE if count is None else f"{count:,}" for count in counts)])
    width = None if any(entry.method == "recipe" for entry in results.entries) else -2
    searches = ["The pool", "Read by the recipe's search", "Its trials"]
    return table(
        ["Dataset", "Given to each task", "Scored in each task", *searches][:width],
        [row[:width] for row in rows],
    )


def _listed(settings: Mapping[str, Any]) -> str:
    words = (
        f"{key.replace('_', ' ')} {' / '.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in settings.items()
        if not isinstance(value, bool)
    )
    return ", ".join(words) or NONE


def budgets(results: Results) -> str:
    """Baselines with one and the same grid share a row."""
    present = {(entry.method, entry.column.kind) for entry in results.entries}
    sharing: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for name, baseline in BASELINES.items():
        for kind, grid in baseline.grids.items():
            along = {key: value for key, value in grid.fixed.items() if isinstance(value, list)}
            fixed = {key: value for key, value in grid.fixed.items() if key not in along}
            if (name, kind) in present and (searched := grid.searched | along):
                sharing.setdefault((_listed(fixed), _listed(searched)), []).append((baseline.title, kind))
    rows = (
        [*(", ".join(dict.fromkeys(names)) for names in zip(*users, strict=True)), *settings]
        for settings, users in sharing.items()
    )
    return table(["Baseline", "Tasks", "Fixed", "Searched"], rows, text_columns=4)
