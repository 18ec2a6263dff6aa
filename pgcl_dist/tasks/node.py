"""A class for each node of one graph."""

from pgcl_dist.tasks.classification import Classification


class NodeTask(Classification):
    metrics = ("accuracy", "balanced_accuracy", "macro_f1")
