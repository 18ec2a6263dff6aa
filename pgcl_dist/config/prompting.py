"""Settings of the downstream task and of the prompt that is tuned for it."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pgcl_dist.config.section import Section

TaskKind = Literal["node", "graph", "link"]
Alpha = NonNegativeFloat | Literal["lambda", "attention"]


class TaskConfig(Section):
    kind: TaskKind = "node"
    """What is predicted. A set of graphs defaults to `graph`."""
    type: str = ""
    """On a graph with types: that of the nodes to classify, or for links a pair such as `user:movie`. Unset:
    the only type with labels, else the only one with a table; for links, the only pair that has edges."""
    shots: PositiveInt = 1
    """Training labels per class; graphs default to 5."""
    val_shots: NonNegativeInt = 1
    """Validation labels per class; graphs default to 5."""
    num_tasks: PositiveInt = 100
    """How many random k-shot tasks are scored."""
    seed: NonNegativeInt = 0
    """Fixes which shots the tasks draw. It is apart from `seed`, so that encoders meet the same tasks."""
    split_seed: NonNegativeInt = 0
    """Fixes the 85/5/10 edge split of a link task. Each split has its own encoder."""


class PromptConfig(Section):
    """A key left unset takes the value that suits the kind of prompt and of task (docs/prompting.md)."""

    kind: str = "adaptive"
    """`adaptive` weights a bank of views per task. The others are the paper's: `none`, the `linear`
    prompt (eq. 17), or the two `vectors` (eq. 18)."""
    alpha: Alpha = "lambda"
    """The contextual view's weight in the paper's heads (eq. 19): a number, `lambda` for
    `pretrain.contextual_weight`, or `attention` to learn it per task."""
    temperature: PositiveFloat | None = None
    """Tau of eq. 20 and 21."""
    learning_rate: PositiveFloat | None = None
    """Adam's step size for the prompt."""
    epochs: NonNegativeInt | None = None
    """Steps of prompt tuning; 0 leaves the prompt at its start."""
    center: bool | None = None
    """Whether each view is centred on its mean. Unset: only under the adaptive head."""
    diffusion: NonNegativeInt | None = None
    """Rounds of personalised PageRank on the views that follow the graph. Unset: 10 under the adaptive
    head, else 0."""
    restart: float = Field(0.1, ge=0, le=1)
    """The share of its own row that a node takes back in each round of diffusion."""
    refinement: NonNegativeInt | None = None
    """Rounds that move prototypes toward the unlabelled instances near them, which is transductive.
    Unset: 5 for nodes under the adaptive head, else 0."""
    refinement_weight: PositiveFloat = 6.0
    """How many shots the unlabelled instances count for in a refined prototype."""
    views: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The adaptive head's bank. Unset: the task's usual views."""
    components: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Principal components kept of each adaptive view. Unset: grows with the graph."""
    homophily: Annotated[float, Field(ge=0, le=1)] | None = None
    """The adaptive head's starting weight on the views that smooth over edges. Unset: measured on the
    graph, without labels."""
    structure: Annotated[float, Field(ge=0, le=1)] | None = None
    """Its starting weight on the views that read the edges alone. Unset: the more, the more the features
    look like noise."""
    shrinkage: PositiveFloat | None = None
    """With several shots the adaptive head discounts directions in which a class varies. Larger values
    discount less, and tend to plain prototypes."""
    bandwidth: PositiveFloat = 1.0
    """The width of the Gaussian kernel that compares whole graphs, in median squared distances. That for
    the roles of nodes is three times as wide."""
