"""Every task, by its `task.kind`."""

from contextlib import suppress
from typing import Any

from pgcl_dist.config import Config, RowOrder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.tasks.base import Task
from pgcl_dist.tasks.graph import GraphTask
from pgcl_dist.tasks.link import LinkTask
from pgcl_dist.tasks.node import NodeTask

TASKS: dict[str, type[Task[Any]]] = {"node": NodeTask, "graph": GraphTask, "link": LinkTask}


def task_of(config: Config, store: GraphStore, row_order: RowOrder | None = None) -> Task[Any]:
    """The task that `config` describes, which has the defaults that suit `store`.

    `row_order` is that of the encoder or the run which the task is for, if there is one yet.
    """
    return TASKS[config.task.kind](config, store, row_order or config.sweep.searched_order or "ids")


def was_trained_on(frozen: FrozenEncoder, store: GraphStore) -> bool:
    """Whether `store` is the encoder's own graph: as it is, sorted by id, or less held-out edges."""
    if store.fingerprint == frozen.graph_fingerprint:
        return True
    with suppress(PGCLError):  # it cannot even be split as the encoder's graph was
        return task_of(frozen.config, store, frozen.row_order).is_training_graph_of(frozen)
    return False
