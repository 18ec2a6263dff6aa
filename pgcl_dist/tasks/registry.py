"""Every task, by its `task.kind`."""

from typing import Any

from pgcl_dist.config import Config
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tasks.base import Task
from pgcl_dist.tasks.graph import GraphTask
from pgcl_dist.tasks.link import LinkTask
from pgcl_dist.tasks.node import NodeTask

TASKS: dict[str, type[Task[Any]]] = {"node": NodeTask, "graph": GraphTask, "link": LinkTask}


def task_of(config: Config, store: GraphStore) -> Task[Any]:
    """`config` has the defaults that suit `store`."""
    return TASKS[config.task.kind](config, store)
