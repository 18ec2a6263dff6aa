"""What a sweep hands back: the winner's config, the leaderboard and the report."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import yaml
from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.config import Config, flatten, load_config
from pgcl_dist.config.added_keys import ADDED_KEYS
from pgcl_dist.search.journal import Trial
from pgcl_dist.search.objective import Objective
from pgcl_dist.search.prompt_search import best_first
from pgcl_dist.search.space import Values
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tasks.evaluation import TITLES

RECIPE, LEADERBOARD, IMPORTANCE = "best.yaml", "leaderboard.csv", "importance.png"
RECIPE_SECTIONS = {"seed", "sampler", "model", "pretrain", "task", "prompt"}
SHOWN_TRIALS = 5


def recipe(config: Config, num_trials: int, labels_read: int) -> str:
    """The winner as YAML. It leaves out where and on what the sweep ran, so it works on any machine."""
    added = {key: value for key, value in flatten(config).items() if key in ADDED_KEYS}
    settings = {
        "data": {"name": without_secrets(config.data.name)},
        **load_config(config, added).model_dump(mode="json", exclude_unset=True, include=RECIPE_SECTIONS),
        "sweep": {"num_samples": num_trials, "labels_read": labels_read},
    }
    header = "# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.\n"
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
            **{key: shown(value) for key, value in trial.searched.items()},
        }
        for trial in best_first(trials, objective.metric)
    ]
    columns = dict.fromkeys(name for row in rows for name in row)
    return [{name: row.get(name) for name in columns} for row in rows]


def shown(value: Any) -> str:
    """As one would write it after `key=`."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def words(values: Values) -> str:
    return " ".join(f"{key}={shown(value)}" for key, value in values.items())


@dataclass(frozen=True)
class DatasetSweep:
    dataset: str
    metric: str
    metrics: dict[str, float]
    """The winner's, on fresh tasks outside the pool; for links, on the test edges."""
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
class SweepResult:
    datasets: list[DatasetSweep]

    @property
    def labels_read(self) -> int:
        return sum(sweep.labels_read for sweep in self.datasets)

    def to_dict(self) -> dict[str, Any]:
        return {"datasets": [sweep.to_dict() for sweep in self.datasets], "labels_read": self.labels_read}

    def __rich__(self) -> Group:
        lines = [line for sweep in self.datasets for line in _details(sweep)]
        what = "validation edges" if all(sweep.is_link for sweep in self.datasets) else "labels"
        total = f"The search read {self.labels_read:,} {what} in all. None of them is in the fresh score."
        best = [_best_trials(self.datasets[0])] if len(self.datasets) == 1 else []
        # Never cut or wrapped, since they get copied.
        copied = (Text(line, overflow="ignore", no_wrap=True) for line in lines)
        return Group(*best, self._table(), Text(total), *copied)

    def _table(self) -> Table:
        table = Table("Dataset", "Metric", title="Winners", title_justify="left")
        titles = "Trials", "Stopped", "Labels read", "Search: default", "Search: winner", "Fresh: winner"
        for title in (*titles, "Fresh: no prompt"):
            table.add_column(title, justify="right")
        for sweep in self.datasets:
            spread, default = sweep.metrics.get(f"{sweep.metric}_std"), sweep.default_search_score
            table.add_row(
                Text(sweep.dataset),
                TITLES[sweep.metric],
                *(f"{n:,}" for n in (len(sweep.trials), sweep.states["stopped"], sweep.labels_read)),
                "failed" if default is None else f"{default:.1f}",
                f"{sweep.search_score:.1f}",
                Text(f"{sweep.metrics[sweep.metric]:.1f}" + (f" ± {spread:.1f}" if spread else ""), "bold"),
                f"{sweep.metrics[f'no_prompt_{sweep.metric}']:.1f}",
            )
        return table


def description(sweep: DatasetSweep) -> str:
    """The top of the leaderboard in Markdown, for the sweep's run. A table there would not wrap."""
    read = f"{sweep.labels_read:,} {'validation edges' if sweep.is_link else 'labels'}"
    summary = (
        f"Trial {sweep.winner} won, of {len(sweep.trials)}. This run has its scores on fresh tasks. "
        f"The best trials by `{sweep.metric}` on the {read} that the search read:"
    )
    leaders = [
        f"{rank}. **{trial.scores(sweep.metric)[-1]:.1f}** trial {trial.number}: `{words(trial.searched)}`"
        for rank, trial in enumerate(sweep.leaders, 1)
    ]
    return "\n".join([summary, "", *leaders])


def _best_trials(sweep: DatasetSweep) -> Table:
    table = Table("Trial", TITLES[sweep.metric], "Settings", title="Best trials", title_justify="left")
    for trial in sweep.leaders:
        number = str(trial.number) if trial.number else "0 (default)"
        table.add_row(number, f"{trial.scores(sweep.metric)[-1]:.1f}", Text(words(trial.searched)))
    return table


def _details(sweep: DatasetSweep) -> list[str]:
    found = f"trial {sweep.winner}, {words(sweep.settings)}" if sweep.winner else "the untuned default"
    return [
        "",
        f"{sweep.dataset}: {found}",
        *(f"  {note}" for note in sweep.notes),
        f"  Encoder: {sweep.encoder}",
        f"  Config: {sweep.config}",
        *([f"  MLflow run: {sweep.run_id}"] if sweep.run_id else []),
    ]
