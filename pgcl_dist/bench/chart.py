"""The results page's chart: scores per dataset above, and the curve over shots below."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.cells import MeanScore
from pgcl_dist.bench.plan import CURVE_ROWS, CURVE_SHOTS, TITLES
from pgcl_dist.bench.results import METRICS, ColumnGroup, Results
from pgcl_dist.evaluation.metrics import TITLES as METRIC_TITLES

# Okabe and Ito's colours, each with a marker of its own.
STYLES = {
    "quoted": ("The paper (quoted)", "#000000", "x"),
    "paper": (TITLES["paper"], "#999999", "v"),
    "default": (TITLES["default"], "#0072B2", "o"),
    "recipe": (TITLES["recipe"], "#56B4E9", "D"),
    "best": ("Best baseline on that dataset", "#D55E00", "s"),
    "untrained": (TITLES["untrained"], "#009E73", "^"),
    "pca": (TITLES["pca"], "#E69F00", "P"),
}
SIDE_BY_SIDE = ("quoted", "paper", "best", "default", "recipe")


def draw_chart(results: Results) -> Figure:
    groups = results.groups
    figure = Figure(figsize=(max(3.6 * len(groups), 7), 7), layout="constrained")
    above, below = figure.subplots(2, len(groups), squeeze=False)
    for group, by_dataset, by_shots in zip(groups, above, below, strict=True):
        _draw_datasets(by_dataset, results, group, METRICS[group.kind][0])
        if results.has_part(group, "shots"):
            _draw_curve(by_shots, results, group)
        elif len(METRICS[group.kind]) == 1:
            by_shots.remove()
        else:
            _draw_datasets(by_shots, results, group, METRICS[group.kind][1])
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#E5E5E5")
        handles |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(handles=handles.values(), loc="outside lower center", ncols=len(groups) + 1, frameon=False)
    return figure


def _draw(
    axes: Axes, style: str, x: Sequence[float], points: Sequence[MeanScore | None], line: str = ""
) -> None:
    label, color, marker = STYLES[style]
    if any(points):
        y, errors = np.array([(point.mean, point.error) if point else (np.nan, 0) for point in points]).T
        axes.errorbar(
            x, y, errors, label=label, color=color, marker=marker, linestyle=line, markersize=5, linewidth=1.2
        )


def _draw_datasets(axes: Axes, results: Results, group: ColumnGroup, metric: str) -> None:
    positions = np.arange(len(group.columns))
    for offset, style in enumerate(SIDE_BY_SIDE, -2):
        points: list[MeanScore | None] = []
        for column in group.columns:
            if style == "quoted":
                figure = group.paper_figure(column, metric)
                points.append(None if figure is None else MeanScore(figure, 0.0))
            else:
                ranked = results.ranked(column, metric, list(BASELINES) if style == "best" else [style])
                points.append(ranked[0][1] if ranked else None)
        _draw(axes, style, (positions + 0.13 * offset).tolist(), points)
    for position in positions[1:]:
        axes.axvline(position - 0.5, color="#E5E5E5", linewidth=0.8)
    axes.set_xticks(positions, [column.name for column in group.columns], parse_math=False, fontsize=9)
    if len(positions) > 4:
        axes.tick_params("x", labelrotation=90)
    axes.set(title=group.heading, ylabel=f"{METRIC_TITLES[metric]} (%)", xlim=(-0.5, len(positions) - 0.5))


def _draw_curve(axes: Axes, results: Results, group: ColumnGroup) -> None:
    metric = group.main_metric
    for method in CURVE_ROWS:
        points = [results.estimate(group.columns, method, metric, shots) for shots in CURVE_SHOTS]
        _draw(axes, method, CURVE_SHOTS, points, "-")
    axes.set(title=f"{group.title}, mean", xlabel="Shots per class", xticks=CURVE_SHOTS)
    axes.set_ylabel(f"{METRIC_TITLES[metric]} (%)")
