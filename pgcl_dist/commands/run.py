"""`run`: pre-train an encoder, then evaluate it."""

from typing import TYPE_CHECKING, Any

from pgcl_dist.commands.shared_options import Sources
from pgcl_dist.options import command

if TYPE_CHECKING:
    from pgcl_dist.workflows.evaluation import RunResult


@command(summary_with_json=True)
def run(*sources: Sources, **settings: Any) -> "RunResult":
    """Pre-train, then evaluate, as one MLflow run. With no arguments, on the embedded demo.

    Example:
        >>> run("data.name=Cora", task={"shots": 5}).metrics["accuracy"]
    """
    from pgcl_dist.workflows.arguments import named_graph, split_sources
    from pgcl_dist.workflows.evaluation import pretrain_and_score

    return pretrain_and_score(*named_graph(*split_sources(sources, settings)))
