"""`pretrain`: from a graph to a frozen encoder."""

from typing import TYPE_CHECKING, Any

from pgcl_dist.commands.shared_options import Sources
from pgcl_dist.options import command

if TYPE_CHECKING:
    from pgcl_dist.runs.pretraining import PretrainResult


@command()
def pretrain(*sources: Sources, **settings: Any) -> "PretrainResult":
    """Pre-train an encoder on a graph, without labels.

    Name the graph by its store, as in `pgcl pretrain STORE out=model`, or by `data.name`. The setting `out`
    names the folder to write, which later commands take as ENCODER. To resume an interrupted run, repeat the
    command.

    Returns:
        A `PretrainResult`, which any other function takes as its `encoder`.

    Example:
        >>> trained = pretrain("data.name=Cora", "pretrain.steps=200", out="runs/cora")
        >>> pgcl_dist.evaluate(trained, "task.shots=5").metrics["accuracy"]
    """
    from pgcl_dist.runs.pretraining import pretraining
    from pgcl_dist.workflows.arguments import named_graph, split_sources

    with pretraining(*named_graph(*split_sources(sources, settings))) as trained:
        return trained.result
