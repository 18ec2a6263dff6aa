"""`evaluate`: score a frozen encoder with a prompt."""

from typing import TYPE_CHECKING, Any

from pgcl_dist.commands.shared_options import Encoder, Sources
from pgcl_dist.options import command

if TYPE_CHECKING:
    from pgcl_dist.workflows.evaluation import EvaluateResult


@command(summary_with_json=True)
def evaluate(encoder: Encoder, *sources: Sources, **settings: Any) -> "EvaluateResult":
    """Score a frozen encoder with a prompt, by default on its own graph and task.

    The encoder keeps its `seed`, `sampler`, `model` and `pretrain` settings.

    Example:
        >>> evaluate("models:/cora@best", "task.shots=5").metrics["accuracy"]
    """
    from pgcl_dist.workflows.evaluation import evaluate_encoder
    from pgcl_dist.workflows.opening import open_encoder

    return evaluate_encoder(open_encoder(encoder, *sources, **settings))
