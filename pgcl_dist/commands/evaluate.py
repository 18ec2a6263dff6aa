"""`evaluate`: score a frozen encoder with a prompt."""

from typing import TYPE_CHECKING, Any

from pgcl_dist.commands.shared_options import Encoder, Sources
from pgcl_dist.options import command

if TYPE_CHECKING:
    from pgcl_dist.workflows.evaluation import EvaluateResult


@command(summary_with_json=True)
def evaluate(encoder: Encoder, *sources: Sources, **settings: Any) -> "EvaluateResult":
    """Score a pre-trained encoder on few-shot tasks.

    Each task tunes a prompt on a few of the graph's own labels, and is scored on the others. A link task is
    scored on held-out edges. By default the graph and the task are those that the encoder was pre-trained
    with. The `seed`, `sampler`, `model` and `pretrain` settings stay as they were in pre-training.

    Returns:
        An `EvaluateResult`, whose `metrics` holds the scores in percent.

    Example:
        >>> evaluate("models:/cora@best", "task.shots=5").metrics["accuracy"]
    """
    from pgcl_dist.workflows.evaluation import evaluate_encoder
    from pgcl_dist.workflows.opening import open_encoder

    return evaluate_encoder(open_encoder(encoder, *sources, **settings))
