"""What a sweep will do on each dataset. All of it is checked before anything starts or is written."""

import json
from dataclasses import dataclass, replace
from typing import Any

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


def plan_sweeps(asked: Config, graph: Any | None) -> list[SweepPlan]:
    if graph is not None or "name" in asked.data.model_fields_set or not asked.sweep.datasets:
        plans = [_plan(asked, graph)]
        if asked.sweep.datasets:
            say(f"One graph was named, so {plans[0].store.name} is searched in place of sweep.datasets.")
    else:
        plans = [_plan(load_config(asked, {"data.name": name}), None) for name in asked.sweep.datasets]
    outs = [plan.out for plan in plans]
    if twice := [plan.store.name for plan in plans if outs.count(plan.out) > 1]:
        raise PGCLError(f"sweep.datasets has two graphs named {twice[0]}, which would share a folder.")
    if len(plans) > 1 and asked.tracking.register_as:
        raise PGCLError("tracking.register_as names one encoder. Sweep one dataset, or leave it unset.")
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
    identity = {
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
