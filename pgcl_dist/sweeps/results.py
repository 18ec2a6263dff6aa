"""What a sweep hands back: the winner's config, the leaderboard, the chart and the summary."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import yaml
from matplotlib.figure import Figure
from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.config import Config
from pgcl_dist.evaluation.metrics import TITLES
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.sweeps.journal import Trial
from pgcl_dist.sweeps.scoring import Objective, SignificanceTest
from pgcl_dist.sweeps.search import best_first
from pgcl_dist.sweeps.space import Values

RECIPE, LEADERBOARD, IMPORTANCE = "best.yaml", "leaderboard.csv", "importance.png"
SHARED_RECIPE, SHARED_LEADERBOARD = "shared.yaml", "shared.csv"
RECIPE_SECTIONS = {"seed", "sampler", "model", "pretrain", "task", "prompt"}
SHOWN_TRIALS = 5


def recipe(config: Config, num_trials: int, labels_read: int) -> str:
    """The winner as YAML. It leaves out where and on what the sweep ran, so it works on any machine."""
    settings = {
        "data": {"name": without_secrets(config.data.name)},
        **config.model_dump(mode="json", exclude_unset=True, include=RECIPE_SECTIONS),
        "sweep": {
            "num_samples": num_trials,
            "labels_read": labels_read,
            "searched_order": config.sweep.searched_order or "ids",
        },
    }
    header = "# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.\n"
    return header + yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def prompt_recipe(config: Config, num_trials: int, labels_read: int) -> str:
    """The winner of a sweep on a user's labels, as YAML. It is the whole prompt, whatever the encoder's."""
    settings = {
        **({"task": {"type": config.task.type}} if config.task.type else {}),
        "prompt": config.prompt.model_dump(mode="json"),
        "sweep": {"num_samples": num_trials, "labels_read": labels_read},
    }
    header = "# Found by `pgcl sweep --labels`. Give it to `pgcl predict`, after the encoder.\n"
    return header + yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def shared_recipe(config: Config, datasets: list[str]) -> str:
    """A shared sweep's winner as YAML: only what was set or found. The rest goes on following each graph."""
    settings = config.model_dump(mode="json", exclude_unset=True, include=RECIPE_SECTIONS)
    header = f"# Found by `pgcl sweep` on {json.dumps(datasets)} together. Other keys keep their defaults.\n"
    return header + yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def leaderboard(trials: Sequence[Trial], objective: Objective) -> list[dict[str, Any]]:
    """One row a trial, best first, all with the same columns."""
    rows = [
        {
            "trial": trial.number,
            "state": trial.state,
            "tasks": [0, *objective.splits.tasks_seen][len(trial.curve)],
            **{name: round(score, 3) for name, score in (trial.curve or [{}])[-1].items()},
            "encoder": trial.encoder,
            **{key: format_value(value) for key, value in trial.searched.items()},
        }
        for trial in best_first(trials, objective.metric)
    ]
    columns = dict.fromkeys(name for row in rows for name in row)
    return [{name: row.get(name) for name in columns} for row in rows]


def format_value(value: Any) -> str:
    """A setting's value as one would write it after `key=`."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def format_settings(values: Values) -> str:
    """Settings as `key=value` words."""
    return " ".join(f"{key}={format_value(value)}" for key, value in values.items())


@dataclass(frozen=True)
class DatasetSweep:
    """What a sweep found on one dataset."""

    dataset: str
    metric: str
    metrics: dict[str, float]
    """The winner's, on fresh tasks outside the pool; for links, on the test edges. See `is_fresh`."""
    winner: int
    settings: Values
    """What the winner changes of the untuned default."""
    search_score: float
    default_search_score: float | None
    labels_read: int
    is_link: bool
    config: str
    encoder: str
    run_id: str | None
    resumed_trials: int
    notes: list[str]
    importances: dict[str, float] = field(repr=False)
    trials: list[Trial] = field(repr=False)
    """Best first."""
    verdict: SignificanceTest = field(default_factory=lambda: SignificanceTest({}))
    """In a shared sweep, that of the other datasets."""
    default_metrics: dict[str, float] | None = None
    """The untuned default's, on the same fresh tasks."""
    is_fresh: bool = True
    """If not, `metrics` are those of the search: optimistic with a user's labels, and fair with families."""

    @property
    def noun(self) -> str:
        return "validation edges" if self.is_link else "labels"

    @property
    def states(self) -> Counter[str]:
        return Counter(trial.state for trial in self.trials)

    @property
    def leaders(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == "complete"][:SHOWN_TRIALS]

    def to_dict(self) -> dict[str, Any]:
        facts = {name: value for name, value in asdict(self).items() if name not in ("trials", "is_link")}
        return facts | {"num_trials": len(self.trials), "trial_states": dict(self.states)}


@dataclass(frozen=True)
class SharedSweep:
    """The one setting that a shared sweep chose, and the address of its config."""

    verdict: SignificanceTest
    """Of all the datasets together."""
    config: str
    run_id: str | None = None
    families: dict[str, list[str]] = field(default_factory=dict)
    """With `sweep.families`: the datasets of each."""
    left_out: dict[str, tuple[float, float]] = field(default_factory=dict)
    """With `sweep.families`: for each score, the mean lead over the default of what the other families chose
    for a dataset, and its standard error over the datasets."""


@dataclass(frozen=True)
class SweepResult:
    """What `pgcl sweep` returns."""

    datasets: list[DatasetSweep]
    shared: SharedSweep | None = None

    @property
    def labels_read(self) -> int:
        return sum(sweep.labels_read for sweep in self.datasets)

    def to_dict(self) -> dict[str, Any]:
        found = {"datasets": [sweep.to_dict() for sweep in self.datasets], "labels_read": self.labels_read}
        return found | ({"shared": asdict(self.shared)} if self.shared else {})

    def __rich__(self) -> Group:
        if self.shared and self.shared.families:
            return _across_families(self.datasets, self.shared)
        lines = [line for sweep in self.datasets for line in _details(sweep, is_shared=bool(self.shared))]
        noun = "validation edges" if all(sweep.is_link for sweep in self.datasets) else "labels"
        total = f"The search read {self.labels_read:,} {noun} in all. The test scores use none of them."
        if not self.datasets[0].is_fresh:
            total = (
                f"These scores come from the same {self.labels_read:,} labels that chose the winner, "
                "so the winner's score is optimistic."
            )
        if self.shared:
            verdict = self.shared.verdict
            total += " Each dataset's winner was chosen by the others."
            lines += [
                "",
                f"Best for all datasets: {format_settings(verdict.settings) or 'the default settings'}",
            ]
            lines += [f"  {verdict.sentence(noun)}", f"  Config: {self.shared.config}"]
        best = [_best_trials(self.datasets[0])] if len(self.datasets) == 1 else []
        # Never cut or wrapped, since they get copied.
        copied = (Text(line, overflow="ignore", no_wrap=True) for line in lines)
        tests = [self._test_table()] if self.datasets[0].is_fresh else []
        return Group(*best, self._search_table(), *tests, Text(total), *copied)

    def _search_table(self) -> Table:
        table = Table("Dataset", "Metric", title="Search", title_justify="left")
        for title in ("Trials", "Stopped\nearly", "Labels\nread", "Default", "Winner", "Best\nlead"):
            table.add_column(title, justify="right")
        for sweep in self.datasets:
            default = sweep.default_search_score
            table.add_row(
                Text(sweep.dataset),
                TITLES[sweep.metric],
                *(f"{n:,}" for n in (len(sweep.trials), sweep.states["stopped"], sweep.labels_read)),
                "failed" if default is None else f"{default:.1f}",
                f"{sweep.search_score:.1f}",
                "-" if sweep.verdict.lead is None else f"{sweep.verdict.lead:+.1f}",
            )
        return table

    def _test_table(self) -> Table:
        table = Table("Dataset", title="Test", title_justify="left", caption_justify="left")
        if not self.datasets[0].is_link:
            table.caption = "± is the standard deviation over tasks."
        for title in ("Default", "Winner", "No prompt"):
            table.add_column(title, justify="right")
        for sweep in self.datasets:
            table.add_row(Text(sweep.dataset), *_fresh_cells(sweep))
        return table


def _across_families(datasets: Sequence[DatasetSweep], shared: SharedSweep) -> Group:
    named, scores = {sweep.dataset: sweep for sweep in datasets}, list(shared.left_out)
    table = Table("Family", "Dataset", "Trial", title="Left-out families", title_justify="left")
    table.caption, table.caption_justify = (
        "Each dataset is scored with the settings that the other families chose. "
        "In brackets is the lead over the default settings.",
        "left",
    )
    for name in scores:
        table.add_column(name, justify="right")
    for family, names in shared.families.items():
        for sweep in (named[name] for name in names):
            own, usual = sweep.metrics, sweep.default_metrics
            cells = (
                f"{own[key]:.1f}" + (f" ({own[key] - usual[key]:+.1f})" if usual else "") for key in scores
            )
            table.add_row(Text(family), Text(sweep.dataset), str(sweep.winner), *cells)
    table.add_section()
    table.add_row(
        "Mean lead",
        "",
        "",
        *(f"{lead:+.2f} ± {error:.2f}" for lead, error in shared.left_out.values()),
        style="bold",
    )
    lines = [f"{sweep.dataset}: {note}" for sweep in datasets for note in sweep.notes]
    lines += [f"Best for all datasets: {format_settings(shared.verdict.settings) or 'the default settings'}"]
    lines += [
        f"  {shared.verdict.sentence('labels')}",
        "  That was measured on the graphs that chose it. On a new graph, expect the table's mean lead.",
    ]
    lines += [f"  Config: {shared.config}", *([f"  MLflow run: {shared.run_id}"] if shared.run_id else [])]
    return Group(table, *(Text(line, overflow="ignore", no_wrap=True) for line in lines))


def _fresh_cells(sweep: DatasetSweep) -> list[str | Text]:
    spread = sweep.metrics.get(f"{sweep.metric}_std")
    return [
        f"{sweep.default_metrics[sweep.metric]:.1f}" if sweep.default_metrics else "-",
        Text(f"{sweep.metrics[sweep.metric]:.1f}" + (f" ± {spread:.1f}" if spread else ""), "bold"),
        f"{sweep.metrics[f'no_prompt_{sweep.metric}']:.1f}",
    ]


def run_description(sweep: DatasetSweep) -> str:
    """The top of the leaderboard in Markdown, for the sweep's run. A table there would not wrap."""
    summary = (
        f"Trial {sweep.winner} won, of {len(sweep.trials)}. {sweep.verdict.sentence(sweep.noun)} "
        f"This run has its scores on {'new test tasks' if sweep.is_fresh else 'the labels searched'}. "
        f"The best trials by `{sweep.metric}` on the {sweep.labels_read:,} {sweep.noun} that the search read:"
    )
    leaders = [
        f"{rank}. **{trial.scores(sweep.metric)[-1]:.1f}** trial {trial.number}: "
        f"`{format_settings(trial.searched)}`"
        for rank, trial in enumerate(sweep.leaders, 1)
    ]
    return "\n".join([summary, "", *leaders])


def _best_trials(sweep: DatasetSweep) -> Table:
    table = Table("Trial", TITLES[sweep.metric], "Settings", title="Best trials", title_justify="left")
    for trial in sweep.leaders:
        number = str(trial.number) if trial.number else "0 (default)"
        table.add_row(number, f"{trial.scores(sweep.metric)[-1]:.1f}", Text(format_settings(trial.searched)))
    return table


def _details(sweep: DatasetSweep, is_shared: bool) -> list[str]:
    found = (
        f"trial {sweep.winner}, {format_settings(sweep.settings)}" if sweep.winner else "the default settings"
    )
    return [
        "",
        f"{sweep.dataset}: {found}",
        f"  {'Chosen by the other datasets. ' * is_shared}{sweep.verdict.sentence(sweep.noun)}",
        *(f"  {note}" for note in sweep.notes),
        f"  Encoder: {sweep.encoder}",
        f"  Config: {sweep.config}",
        *(
            []
            if sweep.is_fresh
            else [f"  Next: {shlex.join(['pgcl', 'predict', sweep.encoder, sweep.config])} --labels ..."]
        ),
        *([f"  MLflow run: {sweep.run_id}"] if sweep.run_id else []),
    ]


def importance_plot(importances: Mapping[str, float], num_trials: int) -> Figure:
    """Which settings mattered, as a bar chart. It is built without pyplot, so it needs no screen."""
    keys = sorted(importances, key=lambda key: importances[key])
    figure = Figure((7.5, 1.4 + 0.35 * len(keys)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(keys, [100 * importances[key] for key in keys]), fmt="%.0f", padding=3)
    axes.set(
        title=f"Which settings moved the score, over {num_trials} trials", xlabel="Importance (fANOVA), %"
    )
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
