"""`run`: pre-train an encoder, then evaluate it."""

from typing import TYPE_CHECKING, Any

from pgcl_dist.commands.shared_options import Sources
from pgcl_dist.options import command

if TYPE_CHECKING:
    from pgcl_dist.workflows.evaluation import RunResult


@command(summary_with_json=True)
def run(*sources: Sources, **settings: Any) -> "RunResult":
    """Pre-train an encoder and then evaluate it, as one MLflow run.

    The graph must have labels, unless `task.kind=link`. With no arguments, it runs on the built-in demo
    graph.

    Returns:
        A `RunResult`, whose `metrics` holds the scores in percent. Other functions take it as `encoder`.

    Example:
        >>> run("data.name=Cora", task={"shots": 5}).metrics["accuracy"]
    """
    from pgcl_dist.workflows.arguments import named_graph, split_sources
    from pgcl_dist.workflows.evaluation import pretrain_and_score

    return pretrain_and_score(*named_graph(*split_sources(sources, settings)))
