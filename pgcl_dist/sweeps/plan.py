"""What a sweep will do on each dataset. All of it is checked before anything starts or is written."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pgcl_dist.config import Config, load_config
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.folder import (
    fixed_settings,
    folder_name,
    kept_defaults,
    left_to_defaults,
    similar_folders,
)
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import child
from pgcl_dist.storage.staging import changed_settings
from pgcl_dist.sweeps.journal import State, stored_state
from pgcl_dist.sweeps.scoring import Objective, objective_of
from pgcl_dist.sweeps.space import PROMPT, SPACE, Space, Values, checked_space, stored_dimensions
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.workflows.arguments import open_graph
from pgcl_dist.workflows.opening import OpenedEncoder


@dataclass(frozen=True)
class SweepPlan:
    """One dataset's sweep: its settings, what it searches and scores, and the folder that it writes."""

    config: Config
    store: GraphStore
    space: Space
    objective: Objective
    identity: Values
    """All that the scores depend on. A sweep resumes only if this is unchanged."""
    out: str
    asked: Config
    """The user's own settings, without those that follow from the graph."""
    encoder: OpenedEncoder | None = None
    """With a user's labels: the one whose prompt is searched."""
    family: str = ""
    """In a shared sweep: the datasets that are left out together have the same."""

    def fresh_state(self) -> State:
        """What a sweep that begins now records."""
        defaults = left_to_defaults(self.config, self.asked)
        stream = int(digest(self.name)[:8], 16)
        return State(
            self.identity,
            self.config.sweep.searched_order or "ids",
            defaults,
            self.has_default_space,
            stream=stream,
        )

    @property
    def has_default_space(self) -> bool:
        return not any(key.startswith(PROMPT) for key in self.asked.sweep.space)

    @property
    def name(self) -> str:
        return self.store.name + f", split {self.config.task.split_seed}" * (self.config.sweep.splits > 1)


def plan_sweeps(asked: Config, graph: Any | None) -> list[SweepPlan]:
    """A plan for each dataset and edge split that `asked` names, or for `graph` if one is given."""
    sweep = asked.sweep
    if sweep.families and (sweep.datasets or len(sweep.families) < 2):
        raise PGCLError("sweep.families needs two or more families, and sweep.datasets must then be unset.")
    if "shots" in sweep.model_fields_set and not sweep.families:
        raise PGCLError("sweep.shots goes with sweep.families only. For other sweeps, set task.shots.")
    named = [(name, family) for family, names in sweep.families.items() for name in names]
    named += [(name, name) for name in sweep.datasets]
    if graph is not None or "name" in asked.data.model_fields_set or not named:
        plans = _plan_splits(asked, graph)
        if named:
            say(f"One graph was named, so {plans[0].store.name} is searched in place of sweep.datasets.")
    else:
        plans = [
            replace(plan, family=family)
            for name, family in named
            for plan in _plan_splits(load_config(asked, {"data.name": name}), None)
        ]
    outs = [plan.out for plan in plans]
    if twice := [plan.store.name for plan in plans if outs.count(plan.out) > 1]:
        raise PGCLError(f"sweep.datasets has two graphs named {twice[0]}, which would share a folder.")
    if len(plans) > 1 and asked.tracking.register_as:
        raise PGCLError("tracking.register_as names one encoder. Sweep one dataset, or leave it unset.")
    if sweep.is_shared and (len(plans) < 2 or len({plan.config.task.kind for plan in plans}) > 1):
        raise PGCLError("sweep.shared needs two or more sweep.datasets, all for one kind of task.")
    return plans


def plan_on_labels(asked: Config, encoder: OpenedEncoder, labels: LabelRows) -> SweepPlan:
    """The plan that searches a frozen encoder's prompt, by cross-validation on a user's `labels`."""
    if asked.sweep.datasets or asked.sweep.is_shared or asked.sweep.splits > 1:
        raise PGCLError(
            "--labels are for one graph. Leave sweep.datasets, .families, .shared and .splits unset."
        )
    store = encoder.store
    config = load_config(encoder.config, {"sweep.searched_order": encoder.frozen.row_order})
    space = checked_space(asked, config, store)
    if space.encoder:
        raise PGCLError(
            f"The encoder is frozen, so {next(iter(space.encoder))} cannot be searched with --labels."
        )
    objective, key = objective_of(encoder.task, labels), {"the encoder": encoder.frozen.key}
    plan = replace(_identified(asked, config, store, space, objective, key), encoder=encoder)

    def plan_under(state: State) -> SweepPlan:
        kept = load_config(config, kept_defaults(config, asked, state.identity, state.left_to_defaults))
        space = checked_space(asked, load_config(kept, _kept_space(plan, state)), store)
        return replace(_identified(asked, kept, store, space, objective, key), encoder=encoder)

    return _resumed(plan, plan_under)


def _plan_splits(asked: Config, graph: Any | None) -> list[SweepPlan]:
    first, count = asked.task.split_seed, asked.sweep.splits
    if count > 1 and (asked.task.kind != "link" or asked.sweep.is_shared):
        raise PGCLError(
            "sweep.splits runs one search for each edge split. It needs task.kind=link, and no sweep.shared."
        )
    plans = [_plan(asked, graph)]
    for seed in range(first + 1, first + count):
        out = asked.out and child(asked.out, f"split-{seed}")
        plans.append(_plan(load_config(asked, {"task.split_seed": seed}, out=out), graph))
    return plans


def _plan(asked: Config, graph: Any | None) -> SweepPlan:
    config, store = open_graph(asked, graph)
    plan = _checked_plan(asked, config, store)

    def plan_under(state: State) -> SweepPlan:
        kept = kept_defaults(config, asked, state.identity, state.left_to_defaults)
        if state.row_order != (config.sweep.searched_order or "ids"):
            kept["sweep.searched_order"] = state.row_order
        kept |= _kept_space(plan, state)
        return _checked_plan(asked, load_config(config, kept), store) if kept else plan

    return _resumed(plan, plan_under)


def _kept_space(plan: SweepPlan, state: State) -> Values:
    """If the user leaves the prompt's space to its default, both then and now, a sweep keeps its own."""
    if not (plan.has_default_space and state.has_default_space):
        return {}
    stored = stored_dimensions(state.identity)
    return {SPACE: plan.asked.sweep.space | {key: stored[key] for key in stored if key.startswith(PROMPT)}}


def _resumed(plan: SweepPlan, plan_under: Callable[[State], SweepPlan]) -> SweepPlan:
    """The plan of the sweep that this command began, as `plan_under` its stored state; else `plan` itself."""
    if state := stored_state(plan.out):
        return replace(plan_under(state), out=plan.out)
    for out in [] if plan.config.out else similar_folders(plan.out):
        with suppress(PGCLError):  # it is damaged, or was for another graph
            state = stored_state(out)
            if state is None:
                continue
            stored = plan_under(state)
            if not changed_settings(state.identity, stored.identity, stored.fresh_state().left_to_defaults):
                return replace(stored, out=out)
    return plan


def _checked_plan(asked: Config, config: Config, store: GraphStore) -> SweepPlan:
    try:
        task = task_of(config, store)
        task.test_split()
        space, objective = checked_space(asked, config, store), objective_of(task)
    except PGCLError as error:
        raise PGCLError(f"{store.name}: {error}") from None
    shared: Values = {"sweep.shared": True} if config.sweep.is_shared else {}
    if config.sweep.families:
        shared["sweep.shots"] = sorted(config.sweep.shots.items())
        shared["the scored metric"] = config.sweep.metric
    return _identified(asked, config, store, space, objective, shared)


def _identified(
    asked: Config, config: Config, store: GraphStore, space: Space, objective: Objective, more: Values
) -> SweepPlan:
    """The plan, with its identity and the folder that follows from it. `more` joins the identity."""
    identity = {
        **more,
        "the graph's fingerprint": store.fingerprint,
        "the labels' fingerprint": objective.splits.labels_fingerprint,
        **fixed_settings(config),
        "sweep.metric": objective.metric,
        "sweep.num_tasks by stage": objective.splits.tasks_seen,
        "sweep.num_encoders": space.num_encoders,
        **{f"{SPACE}.{key}": axis.as_json() for key, axis in space.axes.items()},
    }
    if store.content_key != store.fingerprint:
        identity["the fingerprint of its directions and weights"] = store.content_key
    name, code = folder_name(store), digest(identity)[:8]
    out = child(config.out, name) if config.out else f"runs/{name}-sweep-{code}"
    return SweepPlan(config, store, space, objective, json.loads(json.dumps(identity)), out, asked)
