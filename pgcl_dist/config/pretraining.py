"""Settings that decide the encoder: data, sampling, model and pre-training."""

from typing import Annotated, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from pgcl_dist.config.section import Section

Readout = Literal["sum", "mean", "max", "seed"]
Scaling = Literal["auto", "none", "unit", "tfidf", "standard"]
RowOrder = Literal["ids", "rows"]
"""The order in which an imported graph is worked on. It is no setting: new work follows the ids, so that no
answer depends on the order of a table's rows, and stored work keeps the order that it records."""


class DataConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = "demo"
    """A PyG dataset in any letter case, `demo`, or the path or S3 address of a graph store."""
    root: str | None = None
    """Where named datasets live. Unset: `$PGCL_DATA`, else the user's cache folder."""


class SamplerConfig(Section):
    num_neighbors: list[int] = Field([10, 10], min_length=1, max_length=8)
    """Neighbours drawn per node at each hop, so its length is the paper's delta; -1 takes all."""
    backend: Literal["native", "pyg-lib", "torch-sparse"] = "native"
    """What draws the neighbours. Only `native` is memory-mapped and independent of the number of workers."""

    @field_validator("num_neighbors")
    @classmethod
    def _positive_or_all(cls, fan_outs: list[int]) -> list[int]:
        if any(fan_out < 1 and fan_out != -1 for fan_out in fan_outs):
            raise ValueError("each fan-out is at least 1, or -1 for all neighbours")
        return fan_outs


class ModelConfig(Section):
    backbone: Literal["gcn", "gin", "sage"] = "gcn"
    """The message-passing layer."""
    hidden_channels: PositiveInt = 128
    """The width of each layer."""
    num_layers: PositiveInt = 1
    """Message-passing layers. The readout concatenates them (eq. 5)."""
    activation: Literal["tanh", "elu", "relu", "linear"] = "elu"
    """Applied after each layer."""
    smoothing: NonNegativeInt = 2
    """Rounds of parameter-free GCN propagation on the last layer's contextual output, before its readout."""
    semantic_readout: Readout = "seed"
    """How the semantic view pools a subgraph; `seed` takes the centre's own row."""
    contextual_readout: Readout = "seed"
    """How the contextual view pools a subgraph."""
    projection_head: bool = False
    """Whether the loss sees the views through a two-layer MLP (eq. 11)."""
    embedding: Literal["auto", "sampled"] = "auto"
    """How the frozen encoder embeds a graph. `auto`: layer by layer over the whole graph if both readouts are
    `seed`, else as `sampled` does, from one sampled subgraph a node."""
    feature_scaling: Scaling = "auto"
    """`unit`: rows of length 1. `tfidf`: rare columns weigh more, then `unit`. `standard`: columns of
    variance 1, centred if dense. `auto`: `unit` for sparse features, `standard` for dense ones."""


class PretrainConfig(Section):
    steps: NonNegativeInt = 100
    """Optimiser steps; 0 leaves the encoder untrained. This is the budget: docs/results.md shows what more
    buys. The default is two passes over the graph, within 100 steps and about 750,000 seeds."""
    batch_size: int = Field(512, ge=2)
    """Subgraphs per step over all workers together; capped at the number there are. From 200,000 nodes the
    default is 1024, with half the steps and at most 700."""
    checkpoint_every: PositiveInt = 100
    """Steps between checkpoints."""
    learning_rate: PositiveFloat = 3e-3
    """Adam's step size; node tasks default to 0.01."""
    weight_decay: NonNegativeFloat = 0.0
    """Adam's L2 penalty."""
    temperature: PositiveFloat = 1.0
    """Tau of eq. 12 and 15; node and link tasks default to 0.5. Without soft positives, low values cost much
    accuracy in one-shot classification."""
    contextual_weight: NonNegativeFloat = 1.0
    """Lambda of eq. 16."""
    semantic_weight: NonNegativeFloat | None = None
    """The weight of the other loss in eq. 16. Unset: 10 for links without a projection head, else 1."""
    soft_positives: float = Field(0.0, ge=0, lt=1)
    """The share of each row's target that goes to the subgraphs of the batch that resemble it, so that a
    community is not pushed apart. 0 is the paper's loss; node tasks default to 0.5."""
    cross_view: bool = False
    """Whether the semantic loss takes the contextual row as its anchor, so that a node's features must match
    its neighbourhood. Off in the paper; on by default for node tasks."""
    walk_positives: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of a row's own target that goes to the end of a short random walk from its centre. Unset: 0.5
    on a single graph under soft positives and the cross-view loss, else 0."""
    fine_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of the channels that get a loss of their own, at `fine_temperature`, and so keep small topics
    apart. Unset: 0.5 under soft positives and the cross-view loss, unless there is a projection head."""
    fine_temperature: PositiveFloat = 0.2
    """Tau of those channels."""
    feature_mask: float = Field(0.5, ge=0, lt=1)
    """The chance that a feature column is masked in a step (eq. 9)."""
    edge_drop: float = Field(0.5, ge=0, lt=1)
    """The chance that an edge of a subgraph is dropped (eq. 13)."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The encoder's arithmetic. `auto`: bfloat16 on a GPU that has it, else float32."""
    compile: Literal["auto", "always", "never"] = "auto"
    """Whether GPU steps are compiled and captured. `auto`: only in runs long enough to repay it."""
