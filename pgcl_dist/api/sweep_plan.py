"""What a sweep will do on each dataset. All of it is checked before anything starts or is written."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pgcl_dist.api.encoders import OpenedEncoder
from pgcl_dist.api.released_batch import open_work
from pgcl_dist.api.run_folder import fixed_settings, folder_name
from pgcl_dist.config import Config, load_config
from pgcl_dist.config.compatibility import resumed_config, without_added_defaults
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.search.journal import stored_identity
from pgcl_dist.search.objective import Objective, objective_of
from pgcl_dist.search.space import Space, Values, checked_space
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import child
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tasks.registry import task_of


@dataclass(frozen=True)
class SweepPlan:
    config: Config
    store: GraphStore
    space: Space
    objective: Objective
    identity: Values
    """All that the scores depend on. A sweep resumes only if this is unchanged."""
    out: str
    encoder: OpenedEncoder | None = None
    """With a user's labels: the one whose prompt is searched."""

    asked: Config | None = None
    """The user's own settings, without those that follow from the graph."""

    @property
    def name(self) -> str:
        return self.store.name + f", split {self.config.task.split_seed}" * (self.config.sweep.splits > 1)


def plan_sweeps(asked: Config, graph: Any | None) -> list[SweepPlan]:
    if graph is not None or "name" in asked.data.model_fields_set or not asked.sweep.datasets:
        plans = _plan_splits(asked, graph)
        if asked.sweep.datasets:
            say(f"One graph was named, so {plans[0].store.name} is searched in place of sweep.datasets.")
    else:
        configs = (load_config(asked, {"data.name": name}) for name in asked.sweep.datasets)
        plans = [plan for config in configs for plan in _plan_splits(config, None)]
    outs = [plan.out for plan in plans]
    if twice := [plan.store.name for plan in plans if outs.count(plan.out) > 1]:
        raise PGCLError(f"sweep.datasets has two graphs named {twice[0]}, which would share a folder.")
    if len(plans) > 1 and asked.tracking.register_as:
        raise PGCLError("tracking.register_as names one encoder. Sweep one dataset, or leave it unset.")
    if asked.sweep.shared and (len(plans) < 2 or len({plan.config.task.kind for plan in plans}) > 1):
        raise PGCLError("sweep.shared needs two or more sweep.datasets, all for one kind of task.")
    return plans


def plan_on_labels(asked: Config, encoder: OpenedEncoder, labels: LabelRows) -> SweepPlan:
    """Only the prompt is searched, by cross-validation."""
    if asked.sweep.datasets or asked.sweep.shared or asked.sweep.splits > 1:
        raise PGCLError(
            "--labels are for one graph. Leave sweep.datasets, sweep.shared and sweep.splits unset."
        )
    config, store = encoder.config, encoder.store
    space = checked_space(asked, config, store)
    if space.encoder:
        raise PGCLError(
            f"The encoder is frozen, so {next(iter(space.encoder))} cannot be searched with --labels."
        )
    objective = objective_of(task_of(config, store), labels)
    plan = _identified(config, store, space, objective, {"the encoder": encoder.frozen.key})
    return replace(plan, encoder=encoder)


def _plan_splits(asked: Config, graph: Any | None) -> list[SweepPlan]:
    first, count = asked.task.split_seed, asked.sweep.splits
    if count > 1 and (asked.task.kind != "link" or asked.sweep.shared):
        raise PGCLError(
            "sweep.splits searches each edge split apart. It needs task.kind=link, and no sweep.shared."
        )
    plans = [_plan(asked, graph)]
    for seed in range(first + 1, first + count):
        out = asked.out and child(asked.out, f"split-{seed}")
        plans.append(_plan(load_config(asked, {"task.split_seed": seed}, out=out), graph))
    return plans


def _plan(asked: Config, graph: Any | None) -> SweepPlan:
    config, store = open_work(
        asked, graph, lambda *opened: stored_identity(_checked_plan(asked, *opened).out)
    )
    plan = _checked_plan(asked, config, store)
    settled = resumed_config(config, stored_identity(plan.out) or plan.identity)
    return plan if settled == config else replace(_checked_plan(asked, settled, store), out=plan.out)


def _checked_plan(asked: Config, config: Config, store: GraphStore) -> SweepPlan:
    try:
        task = task_of(config, store)
        task.test_split()
        space, objective = checked_space(asked, config, store), objective_of(task)
    except PGCLError as error:
        raise PGCLError(f"{store.name}: {error}") from None
    plan = _identified(config, store, space, objective, {"sweep.shared": True} if config.sweep.shared else {})
    return replace(plan, asked=asked)


def _identified(
    config: Config, store: GraphStore, space: Space, objective: Objective, more: Values
) -> SweepPlan:
    identity = {
        **more,
        "the graph's fingerprint": store.fingerprint,
        "the labels' fingerprint": objective.splits.labels_fingerprint,
        **fixed_settings(config),
        "sweep.metric": objective.metric,
        "sweep.num_tasks by stage": objective.splits.tasks_seen,
        "sweep.num_encoders": space.num_encoders,
        **{f"sweep.space.{key}": axis.as_json() for key, axis in space.axes.items()},
    }
    name, code = folder_name(store), digest(without_added_defaults(identity))[:8]
    if config.prompt.edition > 2 and store.content_key != store.fingerprint:
        identity["the fingerprint of its directions and weights"] = store.content_key
    out = child(config.out, name) if config.out else f"runs/{name}-sweep-{code}"
    return SweepPlan(config, store, space, objective, json.loads(json.dumps(identity)), out)
