"""`pretrain`: from a graph to a frozen encoder."""

from typing import TYPE_CHECKING, Any

from pgcl_dist.commands.shared_options import Sources
from pgcl_dist.options import command

if TYPE_CHECKING:
    from pgcl_dist.runs.pretraining import PretrainResult


@command()
def pretrain(*sources: Sources, **settings: Any) -> "PretrainResult":
    """Pre-train an encoder without labels, and freeze it. The same command resumes an interrupted run.

    Returns:
        The `encoder`'s address, the MLflow `run_id` and a summary, `pretrain`. It serves as that address.

    Example:
        >>> trained = pretrain("data.name=Cora", "pretrain.steps=200", out="runs/cora")
        >>> pgcl_dist.evaluate(trained, "task.shots=5").metrics["accuracy"]
    """
    from pgcl_dist.runs.pretraining import pretraining
    from pgcl_dist.workflows.arguments import named_graph, split_sources

    with pretraining(*named_graph(*split_sources(sources, settings))) as trained:
        return trained.result
