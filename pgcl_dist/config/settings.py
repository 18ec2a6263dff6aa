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
    """The graph: the folder or S3 address that `pgcl import` wrote, a PyG dataset such as `Cora` in any
    letter case, or the built-in `demo`."""
    root: str | None = None
    """The folder where named datasets are kept. Unset: `$PGCL_DATA`, or else the user's cache folder."""
    as_of: str | None = None
    """On a graph with times, read only the rows from before this time, such as `2024-01-31` or `60`. Use it
    to see what would have been answered then."""

    @field_validator("as_of", mode="before")
    @classmethod
    def _as_text(cls, time: object) -> str | None:
        return None if time is None else str(time)  # YAML makes a date of it


class SamplerConfig(Section):
    num_neighbors: list[int] = Field([10, 10], min_length=1, max_length=8)
    """How many neighbours of each node are sampled at each hop around a seed node. `[10, 10]` takes ten
    neighbours, then ten of each of theirs, and -1 takes all. Lower the numbers for quicker steps and less
    memory. The list's length is the paper's delta."""
    backend: Literal["native", "pyg-lib", "torch-sparse"] = "native"
    """The library that samples neighbours. `native` needs no installing, leaves the graph on disk, and draws
    the same subgraphs on any number of workers. The others are PyG's extensions, which hold the graph in
    memory."""

    @field_validator("num_neighbors")
    @classmethod
    def _positive_or_all(cls, fan_outs: list[int]) -> list[int]:
        if any(fan_out < 1 and fan_out != -1 for fan_out in fan_outs):
            raise ValueError("each fan-out is at least 1, or -1 for all neighbours")
        return fan_outs


class ModelConfig(Section):
    backbone: Literal["gcn", "gin", "sage"] = "gcn"
    """The kind of GNN layer: GCN, GIN or GraphSAGE."""
    hidden_channels: PositiveInt = 128
    """The width of each layer. A wider encoder can hold more, and takes more time and memory."""
    num_layers: PositiveInt = 1
    """The number of GNN layers. Each reaches one hop further. The embedding is the outputs of all layers side
    by side (eq. 5)."""
    activation: Literal["tanh", "elu", "relu", "linear"] = "elu"
    """The function that is applied after each layer."""
    smoothing: NonNegativeInt = 2
    """Rounds of averaging over neighbours after the last layer, for the contextual embedding. They reach
    further without adding weights."""
    semantic_readout: Readout = "seed"
    """How the vectors of a subgraph's nodes become its semantic embedding. `seed` takes the centre node's own
    vector, and the others pool over all nodes. A set of graphs cannot use `seed`."""
    contextual_readout: Readout = "seed"
    """How the vectors of a subgraph's nodes become its contextual embedding, with the same choices as
    `semantic_readout`."""
    projection_head: bool = False
    """Whether the embeddings go through a two-layer MLP before the loss, as in the paper (eq. 11). The MLP is
    used only in pre-training."""
    embedding: Literal["auto", "sampled"] = "auto"
    """How the frozen encoder embeds a graph. `sampled` draws one subgraph for each node. `auto` runs layer by
    layer over the whole graph, which is quicker, if both readouts are `seed`. Otherwise it samples too."""
    feature_scaling: Scaling = "auto"
    """How features are scaled for the encoder. `unit` gives each row the length 1. `tfidf` first gives rare
    columns more weight. `standard` gives each column the variance 1, and centres dense features. `auto` is
    `unit` for sparse features and `standard` for dense ones."""


class PretrainConfig(Section):
    steps: NonNegativeInt | Literal["auto"] = 100
    """How many training steps to take. 0 leaves the encoder untrained. `auto` stops when the loss stops
    falling, and at the latest after two passes over the graph, or 100 steps if that is more. A graph of over
    about 25,000 nodes, or one with times, defaults to `auto`."""
    min_gain: NonNegativeFloat = 0.002
    """When `steps=auto` stops: once the mean loss of the last quarter of the steps has fallen by less than
    this share, compared with the quarter before. Lower it to train for longer."""
    batch_size: int = Field(512, ge=2)
    """How many subgraphs a step trains on, over all workers together. It is capped at the number of nodes or
    graphs. Lower it if memory runs out. From 200,000 nodes without times, the default is 1024."""
    contrast_size: Annotated[int, Field(ge=2)] | None = 512
    """The most subgraphs that the loss compares with each other. A larger batch is cut into equal blocks,
    which keeps the loss cheap. Workers that have whole blocks need not exchange embeddings. `null` compares
    the whole batch."""
    checkpoint_every: PositiveInt = 100
    """The number of steps between checkpoints. A run that fails resumes from the last one."""
    learning_rate: PositiveFloat = 3e-3
    """The step size of the Adam optimiser. Lower it if the loss becomes infinite or NaN."""
    weight_decay: NonNegativeFloat = 0.0
    """The L2 penalty on the encoder's weights."""
    temperature: PositiveFloat = 1.0
    """The temperature of the contrastive loss (tau in eq. 12 and 15). A lower one pushes similar nodes
    further apart. Without `soft_positives`, that costs much accuracy when there are few labels."""
    contextual_weight: NonNegativeFloat = 1.0
    """The weight of the contextual loss, which trains on subgraphs with their edges (lambda in eq. 16)."""
    semantic_weight: NonNegativeFloat | None = None
    """The weight of the semantic loss, which trains on the features without the edges. Unset: 10 for links
    without a projection head, and otherwise 1."""
    soft_positives: float = Field(0.0, ge=0, lt=1)
    """Lets similar nodes stay close, so that the loss does not push a class apart. It is the share of a
    node's target that goes to the nodes of the batch that resemble it, and not to its own augmented copy. 0
    is the paper's loss."""
    cross_view: bool = False
    """Whether a node's semantic embedding is trained to match its contextual one, so that its features
    predict its neighbourhood. The paper does not do this."""
    walk_positives: Annotated[float, Field(ge=0, le=1)] | None = None
    """Also draws each node toward the end of a short random walk from it, with this share of the target that
    `soft_positives` leaves. `null` means 0.5 on a single graph with `soft_positives` and `cross_view`, and
    otherwise 0."""
    fine_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of the embedding's channels that get a loss of their own, at `fine_temperature`. These fine
    channels keep many small classes apart. Unset: 0.5 with `soft_positives` and `cross_view` and no
    projection head, and otherwise 0."""
    fine_temperature: PositiveFloat = 0.2
    """The temperature of the loss on the fine channels."""
    feature_mask: float = Field(0.5, ge=0, lt=1)
    """The chance that a feature column is hidden in a step's augmented copies (eq. 9). A higher one makes the
    encoder rely less on any single feature."""
    edge_drop: float = Field(0.5, ge=0, lt=1)
    """The chance that an edge is dropped from a subgraph's augmented copy (eq. 13). A higher one makes the
    encoder rely less on any single neighbour."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The number format that the encoder trains in. `auto` takes bfloat16 on a GPU that supports it, and
    otherwise float32."""
    compile: Literal["auto", "always", "never"] = "auto"
    """Whether training steps on a GPU are compiled, which takes time at the start to make each step quicker.
    `auto` compiles only if `steps` is a number that is large enough to repay it."""


Share = Annotated[float, Field(ge=0, le=1)]
TaskKind = Literal["node", "graph", "link"]
Alpha = NonNegativeFloat | Literal["lambda", "attention"]


class TaskConfig(Section):
    kind: TaskKind = "node"
    """What is predicted: answers for nodes, answers for whole graphs, or links. It also chooses the defaults
    for the encoder. A set of graphs defaults to `graph`."""
    type: str = ""
    """On a graph with types, the type of node to answer for, or for links a pair such as `user:movie`. Unset:
    the only type with labels, or else the only one with a node table. For links it is the only pair that has
    edges."""
    shots: PositiveInt = 1
    """How many labels of each class an evaluation task may train on."""
    val_shots: NonNegativeInt = 0
    """How many more labels of each class a task gets for validation. They choose the epoch of the paper's
    prompts, or help the adaptive head to weight its views. With the paper's prompts the default is 1 for
    nodes and 5 for graphs."""
    num_tasks: PositiveInt = 100
    """How many random draws of labels an evaluation averages over. More give a steadier mean, and take
    longer."""
    seed: NonNegativeInt = 0
    """The random seed for the labels that the tasks draw. It is separate from the top-level `seed`, so that
    different encoders can be compared on the same tasks."""
    split_seed: NonNegativeInt = 0
    """The random seed that splits the edges of a link task: 85% to train, 5% to validate and 10% to test.
    Each split needs its own encoder."""


class PromptConfig(Section):
    """How labels become answers (docs/explanations/learner.md). An unset key suits the prompt and task."""

    kind: str = "adaptive"
    """The kind of prompt. `adaptive` tunes one weight for each view. The others are the paper's, for
    comparing with it: `vectors` (eq. 18), `linear` (eq. 17), and `none`, which tunes nothing."""
    alpha: Alpha = "lambda"
    """In the paper's prompts, the weight of the contextual embedding against the semantic one (eq. 19). Give
    a number, `lambda` to use `pretrain.contextual_weight`, or `attention` to learn it from the labels."""
    temperature: PositiveFloat | None = None
    """The temperature of the loss that tunes the prompt (tau in eq. 20 and 21). Unset: 0.2."""
    learning_rate: PositiveFloat | None = None
    """The step size for tuning the prompt. Unset: 0.15 for the adaptive head, 0.03 for its links, and 0.01
    for the paper's prompts."""
    epochs: NonNegativeInt | None = None
    """How many steps the prompt is tuned for. With 0, the head keeps its starting weights. Unset: 40 for the
    adaptive head, 50 for the paper's prompts, and 200 for links."""
    center: bool | None = None
    """Whether each view's mean is subtracted, so that cosines reflect how nodes differ and not what they all
    share. Unset: on for the adaptive head, and off for the paper's prompts."""
    diffusion: NonNegativeInt | None = None
    """Rounds of averaging over neighbours (personalised PageRank) in views such as `near` and `communities`.
    More rounds reach further, and each takes a pass over the edges. Unset: 10 for the adaptive head, and 0
    for the paper's prompts."""
    restart: float = Field(0.1, ge=0, le=1)
    """The share of its own vector that a node takes back in each round of diffusion. Raise it to keep the
    diffused views more local."""
    far_rounds: NonNegativeInt = 6
    """How many more rounds of averaging turn the view `near` into `far`. They have no restart."""
    refinement: NonNegativeInt | None = None
    """Rounds that move each class's prototype toward the unlabelled rows near it. Set 0 to make prototypes
    from the labels alone. Unset: 5 for nodes with the adaptive head, and otherwise 0."""
    refinement_weight: PositiveFloat = 10.6
    """How many labels the unlabelled rows count as in a refined prototype. A class with `k` labels keeps
    `k / (k + refinement_weight)` of its own mean."""
    views: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The views that the adaptive head reads, such as `[input, near]`. Name fewer to save time, or to see
    what a view adds. Unset: all the default views that suit the graph."""
    components: Annotated[int, Field(ge=1, le=1024)] | None = None
    """How many principal components a view keeps. More keep finer detail, and take more time and memory.
    Unset, for nodes: about the square root of their number, from 16 to 128, but 32 above 500,000 nodes. For
    links: 256, but 32 above 200,000 nodes. For a set of graphs: 128."""
    homophily: Share | None = None
    """How far the adaptive head starts by trusting a node's neighbourhood (1) over its own features (0). Set
    it if you know whether linked nodes tend to share a class. Unset: measured on the graph, without
    labels."""
    structure: Share | None = None
    """The share of the starting weight for the views that read only the edges, such as `roles` and `ties`.
    Raise it if the features say little about your classes. Unset: measured on the graph, and high if the
    features look like noise."""
    roles_weight: PositiveFloat | None = None
    """The starting weight of the view `roles` among the views of structure, where `ties` has 1. `balance`
    gets half as much. Unset: measured on the graph, and high if its communities differ mainly in how well
    connected they are."""
    follows: Literal["content", "community", "role"] | None = None
    """What your classes depend on, if you know. `content` is a node's own columns and words, `community` is
    the part of the graph that it lies in, and `role` is how it is connected. Half of the starting weight then
    goes to the views of that kind. It matters most with one or two labels a class."""
    history: float = Field(0.6, gt=0, lt=1)
    """The share of the starting weight for the view `history`, which summarises a node's events. It gets a
    quarter of this on a graph with one type whose edges have no columns, unless the labels have times."""
    semantic_weight: PositiveFloat = 1.0
    """The starting weight of the view `semantic` among the views of the neighbourhood, where `near` and `far`
    have 1."""
    walks_weight: PositiveFloat = 0.104
    """The starting weight of each `walks` view among the views of the neighbourhood, where `near` and `far`
    have 1."""
    communities_weight: PositiveFloat = 1.5
    """The starting weight of the view `communities` among the views of structure, where `ties` has 1."""
    roles_gain: PositiveFloat = 2.36
    """Scales the measured `roles_weight`, which is `(roles_gain * agreement) ** 2` within fixed limits. The
    agreement, from 0 to 1, says how well a node's role tells its community."""
    min_structure: Share = 0.0808
    """The measured `structure` on a graph whose features are clearly informative."""
    max_structure: Share = 0.85
    """The measured `structure` on a graph whose features are noise, or absent."""
    assumed_homophily: Share = 0.75
    """The `homophily` that is used where it cannot be measured: on a graph with types, or without
    features."""
    homophily_threshold: Share = 0.35
    """The correlation between the features of nodes and of their neighbours at which the measured `homophily`
    reaches one half. Lower it to trust neighbourhoods on more graphs."""
    weight_penalty: PositiveFloat = 1.0
    """How firmly the views' weights are held near their starting values. Lower it to let a few labels move
    them further."""
    refinement_sharpness: PositiveFloat = 20.0
    """How firmly refinement assigns an unlabelled row to its nearest class. With a low value the row is
    shared among several. It is an inverse temperature."""
    refinement_locality: NonNegativeFloat = 2.0
    """How much more an unlabelled row counts in refinement if it is near a class's labels. This keeps a
    prototype from drifting to another class. With 0, all rows count alike."""
    refinement_fade: PositiveFloat = 0.5
    """Refinement is undone if it leaves the prototypes too close together. It is wholly undone when the mean
    cosine of each prototype with the nearest other one reaches this value."""
    shrinkage: PositiveFloat | None = None
    """With several labels a class, the adaptive head discounts the directions in which a class's own members
    differ. A larger value discounts less, and a very large one gives plain prototypes. Unset: 3 for nodes,
    and 1 for a set of graphs."""
    bandwidth: PositiveFloat = 1.0
    """The width of the Gaussian kernel that compares whole graphs, as a multiple of their median squared
    distance. With a smaller one, only very similar graphs count as alike. The kernel for the roles of nodes
    is three times as wide."""
    folds: int = Field(5, ge=3, le=20)
    """The number of folds in cross-validation, both for weighting a prompt's parts and for its estimate. With
    more folds each fit sees more of the labels, and the whole takes longer."""
    prototype_weight: PositiveFloat = 4.0
    """The starting weight of the head's cosines among the parts of a prompt. Cross-validation on the labels
    then adjusts it. With one label a class it sets how confident the answers look."""
    ridge_weight: PositiveFloat = 0.7
    """The starting weight of ridge regression among the parts of a prompt, for several labels or a number."""
    tree_weight: PositiveFloat = 0.5
    """The starting weight of the random forest among the parts of a prompt."""
    text_weight: PositiveFloat = 12.0
    """The starting weight of the class descriptions from `--classes` or `--query` among the parts of a
    prompt. Raise it to trust them more against the labels. It is large because their cosines differ
    little."""
    rank_weight: PositiveFloat = 0.5
    """The starting weight of each of the two parts that `rank` adds to a prompt."""
    weight_spread: PositiveFloat = 0.8
    """How far the labels may move each part's weight from its start. It is the standard deviation of the
    prior on the weight's logarithm."""
    offset_spread: PositiveFloat = 0.5
    """How far the labels may move the constant that is added to each class's score, or to a number. It is the
    standard deviation of its prior."""
    pseudo_count: PositiveFloat = 2.0
    """Added to each class's count of labels for the first guess at the classes' sizes. A larger value starts
    them more equal."""
    size_rounds: NonNegativeInt = 10
    """Rounds of expectation maximisation that infer the classes' sizes from the unlabelled rows. Set 0 if
    your labels have the same mix of classes as the graph."""
    size_prior: PositiveFloat = 2.0
    """The number of labels a class at which the inferred class sizes count as much as the shares among the
    labels. Raise it to trust the inference less."""
    size_dispersion: PositiveFloat = 8.0
    """Very uneven counts of labels look like a random sample, which shows the class sizes by itself. At this
    unevenness, as chi-squared per degree of freedom, the inferred sizes are trusted half as much."""
    trees: NonNegativeInt = 128
    """The number of trees in the random forest. 0 leaves the forest out, which makes an evaluation with many
    labels quicker."""
    trees_from: PositiveFloat = 5.0
    """The forest is used above this many labels a class, and has its full starting weight from twice as many.
    For several labels or a number, all labelled rows count as two classes."""
    leaf_size: PositiveInt = 2
    """The fewest labels in a leaf of a tree. Raise it if the labels are noisy."""
    tree_axes: PositiveInt = 12
    """How many principal components of the views the trees read, beside the plain columns."""
    coverage: float = Field(0.8, gt=0, lt=1)
    """When predicting a number, the share of true values that should lie between `low` and `high`. A higher
    share gives wider intervals."""
    long_tail_skew: PositiveFloat = 1.5
    """Numbers that are never negative are fitted as logarithms if their skewness is above this. Set it very
    high to fit them as they are."""
    outlier_distance: PositiveFloat = 10.0
    """When a labelled number is left out as an outlier, with a warning. The distance is from the middle 80%
    of the labels, in widths of that range. Nearer values are clipped at a fifth of this distance. Raise it if
    your extreme values are real."""
    enough_negatives: PositiveInt = 20
    """How many labelled negatives `rank` needs, or as many as the positives if that is fewer. Until it has
    them, it adds random unlabelled rows as negatives."""
    pseudo_negatives: PositiveInt = 300
    """How many random unlabelled rows `rank` adds when it has too few negatives. With many positives it adds
    more: ten for each, up to 2,000."""
    suggest_sharpness: PositiveFloat = 4.0
    """How similar two rows must be for `suggest` to let one stand for the other. With a higher value, each
    pick stands for fewer rows."""
    suggest_uncertainty: NonNegativeFloat = 4.0
    """How strongly `suggest` prefers rows whose answer is in doubt, once you have given labels. A row's
    weight is its uncertainty to this power, so 0 ignores the doubt."""
    suggest_margin: PositiveFloat = 0.2
    """How far a small group must stand apart for `suggest` to offer it as a possible rare class. Its cosines
    within the group must exceed those with other rows by this much. Lower it to be offered more such
    groups."""
    suggest_candidates: PositiveInt = 4
    """`suggest --class` chooses varied rows from the top of the ranking, which is this many times as long as
    the budget. Lower it for likelier rows, and raise it for more varied ones."""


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
    """The datasets to search, one after another. If you set `data.name`, only that one is searched."""
    shared: bool = False
    """Whether to look for one setting that suits all the datasets, and not one for each. Each dataset is then
    scored with the setting that the others chose, which shows what to expect on a new graph."""
    families: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field({})
    """Named groups of related datasets, in place of `datasets` and `shared`. One setting is searched for all
    of them, on all their labels. Each family is scored with the setting that the other families chose."""
    shots: dict[PositiveInt, Annotated[int, Field(ge=1, le=10_000)]] = Field({1: 8, 5: 2}, min_length=1)
    """The stages of a sweep with `families`. `{1: 8, 5: 2}` scores 8 tasks with one label a class on each
    dataset, and then 2 tasks with five."""
    splits: int = Field(1, ge=1, le=100)
    """For links, how many splits of the edges to use, starting at `task.split_seed`. Each is searched and
    scored separately."""
    num_samples: int = Field(50, ge=1, le=10_000)
    """How many trials to run on each dataset. A trial tries one setting, and the first tries the defaults."""
    space: dict[str, Dimension] = Field({})
    """The keys to search, each with a list of choices or a range such as `{low: 0.1, high: 1}`. If it has no
    `prompt.*` key, the task's usual prompt settings are searched too."""
    num_encoders: PositiveInt | None = None
    """How many encoders to pre-train for each dataset. The trials are divided among them. Unset: 4 if `space`
    has keys that change the encoder, and otherwise 1."""
    metric: Literal["accuracy", "balanced_accuracy", "macro_f1", "auc", "ap"] | None = None
    """The score to maximise. Unset: `accuracy` for nodes, `balanced_accuracy` for graphs, and `auc` for
    links."""
    margin: NonNegativeFloat = 0.0
    """The least lead over the defaults, in points, with which a trial can win. Raise it to ignore gains that
    are too small to matter. Except with `families`, the lead must also be more than chance explains."""
    num_tasks: int = Field(100, ge=1, le=10_000)
    """How many draws of labels from the search pool a trial is scored on, unless it is stopped early. With
    `--labels`, it is how many times a part of your labels is held out."""
    stages: int = Field(3, ge=1, le=6)
    """In how many batches a trial gets those tasks. The weaker trials are stopped after each batch, so 1
    stops none. With `--labels` the default is 1."""
    reduction: int = Field(3, ge=2, le=20)
    """After each stage, one trial in this many goes on. A higher number saves time, but may stop a good
    trial."""
    concurrency: PositiveInt | None = None
    """How many trials run at once. Set 1 for a sweep that repeats exactly. Unset: an eighth of the trials, or
    fewer if a Ray that pgcl started has no room for them."""
    labels_read: NonNegativeInt | None = None
    """Written by a sweep into its winner's config: how many labels the search read. Do not set it
    yourself."""
    searched_split: NonNegativeInt | None = None
    """Filled in when a winner's config is read: the edge split that the search used. A score on another split
    is marked, because the search may have seen its test edges. Do not set it yourself."""
    searched_order: RowOrder | None = None
    """Written by a sweep into its winner's config: the order of nodes in which the search pool was drawn. A
    run from that config can then keep the same pool out of its test labels. Do not set it yourself."""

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
    """Whether runs are logged to MLflow. Turn it off if you do not want a record of them."""
    uri: str | None = None
    """Where MLflow keeps its runs, such as a tracking server's address. Unset: `$MLFLOW_TRACKING_URI`, or
    else `mlflow.db` in the working directory."""
    experiment: str = Field("pgcl", min_length=1, max_length=256)
    """The name of the MLflow experiment that new runs go to."""
    register_as: str | None = None
    """Adds the encoder to MLflow's model registry, as `NAME` or `NAME@ALIAS`. Commands can then name it as
    `models:/NAME@ALIAS`."""
    max_graph_mb: NonNegativeFloat = 2000.0
    """The largest graph, in megabytes, that is copied to MLflow with its encoder. The encoder of a larger
    graph works only where that graph's store can be read. Set 0 to keep your graphs out of MLflow."""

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
    """The Ray cluster to join: its head's `HOST:PORT`, or `auto` for one that runs on this machine. A Ray job
    always uses its own cluster. Unset: `$RAY_ADDRESS`, or else pgcl starts a Ray that only this machine can
    reach."""
    cpus_per_worker: PositiveFloat | None = None
    """How many cores each worker reserves, which is also its number of threads. Unset: 1 on a cluster. On a
    Ray that pgcl started, the training workers share the cores evenly."""
    max_failures: NonNegativeInt = 3
    """How many times the workers may fail and restart from the last checkpoint before the run gives up. Raise
    it on machines that can be taken away, such as spot instances."""
    wait_seconds: PositiveFloat = 30.0
    """How long to wait for workers that are busy or missing. Raise it on a cluster that starts machines on
    demand."""
    spread_embedding_from: PositiveInt = 200_000
    """From this many nodes, the workers also share the work after pre-training: embedding, views, scoring and
    link search. A smaller graph is done sooner in one process."""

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
    """The random seed for the encoder's initial weights, its batches and its augmentations. Change it to see
    how much a result depends on chance."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the encoder runs. `auto` takes a GPU if there is one. On a cluster it looks for GPUs on all the
    cluster's machines, not just on this one."""
    workers: PositiveInt = 1
    """How many processes share pre-training, each with one GPU if GPUs are used. With more than one, or
    inside a Ray job, Ray Train runs them."""
    out: str | None = None
    """The folder or S3 address that the run writes to. The same command with the same `out` resumes the run.
    Unset: `runs/<dataset>-<config hash>`."""

    data: DataConfig = DataConfig()
    sampler: SamplerConfig = SamplerConfig()
    model: ModelConfig = ModelConfig()
    pretrain: PretrainConfig = PretrainConfig()
    task: TaskConfig = TaskConfig()
    prompt: PromptConfig = PromptConfig()
    sweep: SweepConfig = SweepConfig()
    tracking: TrackingConfig = TrackingConfig()
    cluster: ClusterConfig = ClusterConfig()
