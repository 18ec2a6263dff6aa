"""The results page: its prose, around the tables and the chart."""

import os
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from matplotlib.figure import Figure

from pgcl_dist.bench.reproduction import prose, tables
from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.chart import draw_chart
from pgcl_dist.bench.reproduction.markdown import as_text
from pgcl_dist.bench.reproduction.quoted import CREDITS
from pgcl_dist.bench.reproduction.results import METRICS, Results
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import atomic_file

MARK = "<!-- Written by `pgcl reproduce`, which replaces this file and its chart. -->"


def check_page(path: Path) -> None:
    if path.suffix != ".md" or path.is_dir():
        raise PGCLError(f"The page is a Markdown file, so its name ends in .md; {path} does not fit.")
    is_ours = path.is_file() and path.read_bytes().startswith(MARK.encode())
    for taken in (path, path.with_suffix(".png")):
        if taken.exists() and not is_ours:
            raise PGCLError(
                f"{taken} was not written by `pgcl reproduce`. Move it, or choose another --page."
            )


def write_page(results: Results, path: Path, command: str) -> Figure:
    """Returns the chart, which is saved beside the page."""
    chart, figure = path.with_suffix(".png"), draw_chart(results)
    with atomic_file(path) as draft:
        draft.write_text("\n\n".join(_blocks(results, quote(chart.name), command)) + "\n", encoding="utf-8")
    with atomic_file(chart) as draft:
        figure.savefig(draft, dpi=110)
    return figure


def _blocks(results: Results, chart: str, command: str) -> Iterator[str]:
    yield from (MARK, "# Results", tables.summary(results), prose.READING)
    yield f"![Scores per dataset, and over the number of shots]({chart})"
    yield from (_provenance(results), "    " + " ".join(command.splitlines()))
    for group in results.groups:
        yield from (f"## {group.heading}", _protocol(results, group.columns[0]))
        yield from (tables.scores(results, group, metric) for metric in METRICS[group.kind])
        yield from (as_text(f"{column.name}: {note}") for column in group.columns for note in column.notes)
        if credits := [
            f"{column.name}, {CREDITS[column.name]}" for column in group.columns if column.name in CREDITS
        ]:
            yield as_text(f"Data: {'; '.join(credits)}.")
    yield from ("## Where we lose", prose.LOSSES, tables.losses(results))
    if classified := results.few_shot_groups:
        ablated = (group for group in classified if results.has_part(group, "ablation"))
        yield from ("## Ablation", prose.ABLATION, *(tables.ablation(results, group) for group in ablated))
        yield from ("## More shots", prose.SHOTS, tables.curve(results))
        yield from ("## Tuned parameters", prose.PARAMETERS, tables.parameters(results, classified[0]))
    yield from ("## Labels that tuning read", prose.LABELS, tables.labels_read(results))
    yield from ("## The baselines' budgets", prose.BASELINES, tables.budgets(results))
    yield from (as_text(note) for note in results.notes)
    yield from ("## Running it", prose.USAGE)


def _protocol(results: Results, column: Benchmark) -> str:
    default = results.entry(column, "default")
    return f"{column.protocol} Pre-training seeds of our rows: {len(default.jobs) if default else 0}."


def _provenance(results: Results) -> str:
    ours, others = results.cpu_minutes(of_pgcl=True), results.cpu_minutes(of_pgcl=False)
    missing = sum(not results.seeds(entry) for entry in results.entries)
    return (
        f"This command wrote the page, with torch {version('torch')} and PyG {version('torch_geometric')} on "
        f"{os.cpu_count()} {platform.machine()} cores. Our rows took {ours:.0f} CPU-minutes and the "
        f"baselines {others:.0f}."
    ) + (f" {missing} of the {len(results.entries)} figures were not run." if missing else "")
