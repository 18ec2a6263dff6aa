"""Every setting, as one typed and documented tree."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pgcl_dist.storage.jobs import in_ray_job


class Section(BaseModel):
    """Immutable, strict about unknown keys, and documented by the docstring under each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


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
    as_of: str | None = None
    """On a graph with times: only the rows before this one are read, such as `2024-01-31` or `60`."""

    @field_validator("as_of", mode="before")
    @classmethod
    def _as_text(cls, time: object) -> str | None:
        return None if time is None else str(time)  # YAML makes a date of it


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
    steps: NonNegativeInt | Literal["auto"] = 100
    """Optimiser steps; 0 leaves the encoder untrained. `auto` stops when the loss stops falling, or after two
    passes over the graph. A graph of over about 25,000 nodes defaults to `auto`."""
    min_gain: NonNegativeFloat = 0.002
    """`steps=auto` stops once the mean loss of the last quarter of the steps is less than this share below
    that of the quarter before."""
    batch_size: int = Field(512, ge=2)
    """Subgraphs per step over all workers together; capped at the number there are. From 200,000 nodes the
    default is 1024."""
    contrast_size: Annotated[int, Field(ge=2)] | None = 512
    """The most subgraphs that are contrasted with each other. A larger batch is cut into equal blocks, so
    the loss costs the same for each seed, and workers with whole blocks exchange no embeddings. `null` sets
    no limit."""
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
    """The share of a row's own target that goes to the end of a short random walk from its centre. Node
    tasks default to 0. `null`: 0.5 on a single graph under soft positives and the cross-view loss, else 0."""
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


Share = Annotated[float, Field(ge=0, le=1)]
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
    val_shots: NonNegativeInt = 0
    """Further labels per class, which choose the epoch or the views' weights. The paper's prompts default to
    1, and to 5 for graphs."""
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
    far_rounds: NonNegativeInt = 6
    """Further rounds of propagation, with no restart, that turn the view `near` into `far`."""
    refinement: NonNegativeInt | None = None
    """Rounds that move prototypes toward the unlabelled instances near them, which is transductive.
    Unset: 5 for nodes under the adaptive head, else 0."""
    refinement_weight: PositiveFloat = 10.6
    """How many shots the unlabelled instances count for in a refined prototype."""
    views: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The adaptive head's bank. Unset: the task's usual views."""
    components: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Principal components kept of each adaptive view. Unset: grows with the graph."""
    homophily: Share | None = None
    """The adaptive head's starting weight on the views that smooth over edges. Unset: measured on the
    graph, without labels."""
    structure: Share | None = None
    """Its starting weight on the views that read the edges alone. Unset: the more, the more the features
    look like noise."""
    roles_weight: PositiveFloat | None = None
    """The starting weight of `roles` among the views of structure; `balance` has half of it. Unset: measured
    on the graph, and high where its communities differ mainly in how well connected they are."""
    follows: Literal["content", "community", "role"] | None = None
    """What the classes follow, if you know: a node's own features, the part of the graph that it lies in, or
    how it is connected. The views of that kind then start with at least half of the weight."""
    history: float = Field(0.6, gt=0, lt=1)
    """The starting share of `history`, the view of a node's events. It gets a quarter of this on a graph
    without types whose edges have times but no columns."""
    semantic_weight: PositiveFloat = 1.0
    """The starting weight of `semantic` among the views that follow the edges. `near` and `far` have 1."""
    walks_weight: PositiveFloat = 0.104
    """The same for each `walks` view."""
    communities_weight: PositiveFloat = 1.5
    """The starting weight of `communities` among the views of structure. `ties` has 1."""
    roles_gain: PositiveFloat = 2.36
    """An unset `roles_weight` is the square of this times the agreement of roles with communities."""
    min_structure: Share = 0.0808
    """The share of the views of structure where the features are clearly informative."""
    max_structure: Share = 0.85
    """Their share where the features are noise or absent."""
    assumed_homophily: Share = 0.75
    """Stands in for `homophily` where types or a lack of features leave it unmeasured."""
    homophily_threshold: Share = 0.35
    """The correlation of nodes with their neighbours at which `homophily` is measured as one half."""
    weight_penalty: PositiveFloat = 1.0
    """How firmly the views' weights are held to their start while labels tune them."""
    refinement_sharpness: PositiveFloat = 20.0
    """The inverse temperature with which refinement assigns unlabelled instances to classes."""
    refinement_locality: NonNegativeFloat = 2.0
    """How much more an unlabelled instance counts in refinement for being near the shots."""
    refinement_fade: PositiveFloat = 0.5
    """Refinement is undone as the prototypes end closer together, and wholly at this mean cosine."""
    shrinkage: PositiveFloat | None = None
    """With several shots the adaptive head discounts directions in which a class varies. Larger values
    discount less, and tend to plain prototypes."""
    bandwidth: PositiveFloat = 1.0
    """The width of the Gaussian kernel that compares whole graphs, in median squared distances. That for
    the roles of nodes is three times as wide."""
    folds: int = Field(5, ge=3, le=20)
    """The folds of the cross-validation that weights a prompt's parts, and of that behind its estimate."""
    prototype_weight: PositiveFloat = 4.0
    """The weight in stacking of the head's cosines, before any label is read."""
    ridge_weight: PositiveFloat = 0.7
    """The same for ridge regression, which answers with several labels or a number."""
    tree_weight: PositiveFloat = 0.5
    """The same for the random forest."""
    text_weight: PositiveFloat = 12.0
    """The same for cosines with a class's description, which differ far less than those with a prototype."""
    rank_weight: PositiveFloat = 0.5
    """The same for the standardised scores of each of the two parts that `rank` adds."""
    weight_spread: PositiveFloat = 0.8
    """The standard deviation of the prior on the logarithm of each of those weights."""
    offset_spread: PositiveFloat = 0.5
    """The standard deviation of the prior on each output's offset."""
    pseudo_count: PositiveFloat = 2.0
    """Added to each class's count of labels, for its share before the unlabelled instances are read."""
    size_rounds: NonNegativeInt = 10
    """Rounds of expectation maximisation that infer the classes' sizes; 0 keeps the labels' shares."""
    size_prior: PositiveFloat = 2.0
    """The number of labels a class at which the inferred sizes count as much as the labels' own shares."""
    size_dispersion: PositiveFloat = 8.0
    """How uneven the counts of labels are when the inferred sizes count half, as chi-squared per degree of
    freedom. Very uneven counts are taken for a random sample, which shows the sizes."""
    trees: NonNegativeInt = 128
    """Trees in the random forest; 0 leaves it out."""
    trees_from: PositiveFloat = 5.0
    """The forest fades in between this many labels a class and twice as many. Several labels and numbers
    count as two classes."""
    leaf_size: PositiveInt = 2
    """The fewest labels in a leaf of a tree."""
    tree_axes: PositiveInt = 12
    """Principal axes of the bank that the trees read, beside the plain columns."""
    coverage: float = Field(0.8, gt=0, lt=1)
    """The share of true numbers that should lie between an answer's `low` and `high`."""
    long_tail_skew: PositiveFloat = 1.5
    """Positive numbers with a larger skewness are fitted as logarithms."""
    outlier_distance: PositiveFloat = 10.0
    """A number this far outside the middle 80% of the labels, in widths of that range, is left out with a
    warning. Nearer ones count as if they were at most a fifth as far."""
    enough_negatives: PositiveInt = 20
    """`rank` adds pseudo-negatives while it has fewer negatives than this, and fewer than positives."""
    pseudo_negatives: PositiveInt = 300
    """How many random unlabelled instances it then adds; or ten for each positive, if that is more."""
    suggest_sharpness: PositiveFloat = 4.0
    """How quickly the likeness of two instances falls with their cosine, when `suggest` spreads its picks."""
    suggest_uncertainty: NonNegativeFloat = 4.0
    """The power of its uncertainty by which `suggest` weights an instance; 0 ignores uncertainty."""
    suggest_margin: PositiveFloat = 0.2
    """`suggest` takes a small group for a rare class if its own cosines exceed all others by this much."""
    suggest_candidates: PositiveInt = 4
    """`suggest --class` chooses among this many of the likeliest instances for each pick."""


class Dimension(Section):
    """The values that one setting may take: a list of choices, or a range."""

    choices: list[Any] | None = Field(None, min_length=1, max_length=256)
    low: float | None = None
    high: float | None = None
    log: bool = False
    when: dict[str, list[Any]] = Field({})
    """Searched only while each of these settings has one of the listed values."""

    @model_validator(mode="before")
    @classmethod
    def _list_is_choices(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple | Mapping | Dimension):
            raise ValueError("write a list of choices, or a range such as {low: 0.1, high: 1}")
        return {"choices": value} if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _choices_or_range(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give choices or a range, not both")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("a range needs low and high, with low below high")
        elif self.log and self.low <= 0:
            raise ValueError("a log range starts above 0")
        return self


class SweepConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    datasets: tuple[str, ...] = ()
    """The datasets to search, one after another. Setting `data.name` searches that one alone."""
    shared: bool = False
    """Whether one setting is searched for all the datasets together. Each is then scored under the setting
    that the others chose."""
    families: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field({})
    """In place of `datasets` and `shared`: named groups of related datasets. One setting is searched on all
    their labels, and each family is scored under the setting that the others chose."""
    shots: dict[PositiveInt, Annotated[int, Field(ge=1, le=10_000)]] = Field({1: 8, 5: 2}, min_length=1)
    """With `families`: the labels a class at each stage, each with its number of tasks on a dataset."""
    splits: int = Field(1, ge=1, le=100)
    """For links: how many edge splits, from `task.split_seed` on, are each searched and scored apart."""
    num_samples: int = Field(50, ge=1, le=10_000)
    """Trials per dataset. The first is the untuned default."""
    space: dict[str, Dimension] = Field({})
    """Each searched key with its choices or range (docs/sweeps.md). Without a `prompt.*` key here, the
    prompt is searched over the task's default space."""
    num_encoders: PositiveInt | None = None
    """Encoders to pre-train per dataset, which share its trials. Unset: 4 if the space has pre-training
    keys, else 1."""
    metric: Literal["accuracy", "balanced_accuracy", "macro_f1", "auc", "ap"] | None = None
    """What is maximised. Unset: `accuracy` for nodes, `balanced_accuracy` for graphs, `auc` for links."""
    margin: NonNegativeFloat = 0.0
    """The points by which a trial must beat the untuned default, if that is more than chance explains."""
    num_tasks: int = Field(100, ge=1, le=10_000)
    """The k-shot tasks, drawn inside the search pool, that a trial scores unless it is stopped. With
    `--labels`, the held-out folds."""
    stages: int = Field(3, ge=1, le=6)
    """The batches in which those tasks come in. After each, the weaker trials are stopped. With `--labels`
    the default is 1."""
    reduction: int = Field(3, ge=2, le=20)
    """After each stage, one trial in this many goes on."""
    concurrency: PositiveInt | None = None
    """Trials at a time; with 1 a sweep repeats exactly. Unset: an eighth of the trials, or fewer if
    a private Ray holds no more."""
    labels_read: NonNegativeInt | None = None
    """A record in a winner's config: how many labels its search read. It changes nothing."""
    searched_split: NonNegativeInt | None = None
    """Set when a winner's config is read: the edge split of its search. A score on another one is marked."""
    searched_order: RowOrder | None = None
    """A record in a winner's config: the order of nodes in which its search pool was drawn. A run from that
    config keeps the order, so that its test labels leave the pool out."""

    @property
    def is_shared(self) -> bool:
        return self.shared or bool(self.families)

    @field_validator("datasets", mode="before")
    @classmethod
    def _commas_separate(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _dotted_entries(cls, values: Any) -> Any:
        """`sweep.shots.5=2` and `sweep.families.NAME=[...]` set one entry."""
        if not isinstance(values, Mapping):
            return values
        nested: dict[str, Any] = {}
        for dotted, value in values.items():
            key, _, entry = str(dotted).partition(".")
            if entry and key in ("shots", "families") and isinstance(nested.get(key, {}), Mapping):
                nested[key] = {**nested.get(key, {}), entry: value}
            else:
                nested[dotted] = value
        return nested

    @model_validator(mode="before")
    @classmethod
    def _dotted_space(cls, values: Any) -> Any:
        """A key of the space may be nested or dotted, and `sweep.space.KEY=...` adds to the space."""
        if not isinstance(values, Mapping) or not isinstance(values.get("space", {}), Mapping):
            return values
        words = {key: value for key, value in values.items() if str(key).startswith("space.")}
        if not words and "space" not in values:
            return values
        space = dict(_dimensions(values.get("space", {})))
        space.update(_dimensions({key.removeprefix("space."): value for key, value in words.items()}))
        return {key: value for key, value in values.items() if key not in words} | {"space": space}


def _dimensions(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        is_section = isinstance(value, Mapping) and value.keys().isdisjoint(Dimension.model_fields)
        if is_section and "." not in str(key):
            yield from ((f"{key}.{name}", dimension) for name, dimension in value.items())
        else:
            yield key, value


class TrackingConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    enabled: bool = True
    """Whether runs are logged to MLflow."""
    uri: str | None = None
    """The MLflow store. Unset: `$MLFLOW_TRACKING_URI`, else `mlflow.db` in the working directory."""
    experiment: str = Field("pgcl", min_length=1, max_length=256)
    """The MLflow experiment that new runs go to."""
    register_as: str | None = None
    """`NAME` or `NAME@ALIAS`: adds the encoder to the model registry, to load as `models:/NAME@ALIAS`."""
    max_graph_mb: NonNegativeFloat = 2000.0
    """The largest graph store, in megabytes, that is copied to MLflow with its encoders. An encoder of a
    larger one answers only where the store can be read. With 0, no graph is sent."""

    @field_validator("register_as")
    @classmethod
    def _name_and_alias(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"\w[\w.-]*(@(?!(latest|v\d+)$)[\w-]+)?", text, re.I):
            raise ValueError(
                "write NAME or NAME@ALIAS in letters, digits, - and _; MLflow reserves `latest` and `v<n>`"
            )
        return text

    @model_validator(mode="after")
    def _registry_needs_tracking(self) -> Self:
        if self.register_as and not self.enabled:
            raise ValueError("register_as needs enabled=true")
        return self


class ClusterConfig(Section):
    address: str | None = None
    """`HOST:PORT` of a Ray head to join, or `auto` for one on this machine. Unset: the Ray job's cluster
    or `$RAY_ADDRESS`, else a private Ray on loopback."""
    cpus_per_worker: PositiveFloat | None = None
    """Cores reserved for each worker, and its threads. Unset: 1, or an even share of a private Ray."""
    max_failures: NonNegativeInt = 3
    """How often the workers restart from the last checkpoint before the run gives up."""
    wait_seconds: PositiveFloat = 30.0
    """How long to wait for busy or missing workers. Raise it on a cluster that autoscales."""
    spread_embedding_from: PositiveInt = 200_000
    """From this many nodes the workers share embedding, views, scoring and link search. The driver does a
    smaller graph sooner."""

    @field_validator("address")
    @classmethod
    def _head_address(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"auto|[^/]+:\d{1,5}", address):
            raise ValueError("write the head's HOST:PORT (port 6379 by default), or auto")
        return address


def cluster_address(config: ClusterConfig) -> str | None:
    """The Ray cluster to join, if any."""
    inherited = os.environ.get("RAY_ADDRESS", "")
    if in_ray_job():
        return inherited or "auto"
    # An http:// address is there for `ray job submit`, and a driver cannot join through it.
    return config.address or (
        inherited if inherited not in ("", "local") and "://" not in inherited else None
    )


class Config(Section):
    """All settings, as one immutable tree. `load_config` makes one from files and `key=value` words.

    Args:
        seed, device, workers, out: The run's own settings.
        data, sampler, model, pretrain: What decides the encoder.
        task, prompt: What is predicted with it, and how.
        sweep, tracking, cluster: The search, MLflow and Ray. Any section may be given as a mapping.

    Example:
        >>> config = Config(seed=1, model={"hidden_channels": 64})
        >>> config.model.hidden_channels, config.model.backbone
        (64, 'gcn')
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the encoder's initial weights, its batches and its augmentations."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU where there is one; on a cluster it looks at the cluster, not at the driver."""
    workers: PositiveInt = 1
    """Training processes. Above one, or inside a Ray job, Ray Train runs them."""
    out: str | None = None
    """The run's folder or S3 address. Unset: `runs/<dataset>-<config hash>`."""

    data: DataConfig = DataConfig()
    sampler: SamplerConfig = SamplerConfig()
    model: ModelConfig = ModelConfig()
    pretrain: PretrainConfig = PretrainConfig()
    task: TaskConfig = TaskConfig()
    prompt: PromptConfig = PromptConfig()
    sweep: SweepConfig = SweepConfig()
    tracking: TrackingConfig = TrackingConfig()
    cluster: ClusterConfig = ClusterConfig()
