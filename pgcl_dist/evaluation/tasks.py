"""The three kinds of task: a class for each node, a class for each graph, and missing links."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.config import Config, PromptConfig, PromptSettings, RowOrder
from pgcl_dist.config.defaults import NO_PROMPT, prompt_settings
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import Episodes, final_episodes, search_episodes
from pgcl_dist.evaluation.future import FutureSplit, evaluate_future
from pgcl_dist.evaluation.metrics import (
    Evaluation,
    classification_scores,
    confusion_matrices,
    largest_class_confusion,
    resampled_classes,
    resampled_links,
)
from pgcl_dist.graph.edge_split import EdgeSplit, HeldOutEdges, split_edges
from pgcl_dist.graph.event_paths import last_mentioned
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.graph.labels import Labels, has_labels, labels_among, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.calibration import scoring_rows
from pgcl_dist.learner.fitting import Learner, head_named, head_of
from pgcl_dist.learner.future_links import LinkEvents
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.learner.links import link_scores, score_pairs
from pgcl_dist.tables.snapshots import snapshot
from pgcl_dist.tables.times import time_in
from pgcl_dist.views.bank import Bank, Views
from pgcl_dist.views.registry import views_of, with_default_views

Split = TypeVar("Split")
"""The labels or edges that a prompt is tuned on, and those that it is scored on."""


@dataclass(frozen=True)
class SearchSplits(Generic[Split]):
    """The splits that a search scores its trials on, one for each stage at which a trial may be stopped."""

    stages: list[Split]
    tasks_seen: list[int]
    """After each stage."""
    labels_read: int
    """Distinct labels over all stages; for links, validation edges."""
    labels_fingerprint: str | None
    notes: list[str]
    overlap: float = 0.0
    """As `Episodes.overlap`."""


class Task(ABC, Generic[Split]):
    """One kind of task on one graph. The graph is not read until it is needed."""

    noun: ClassVar[str] = "nodes"
    """What gets an embedding."""
    metrics: ClassVar[tuple[str, ...]]
    """A search maximises the first, unless it is told another."""

    def __init__(self, config: Config, store: GraphStore, row_order: RowOrder = "ids") -> None:
        self.config, self.given, self.row_order = config, _as_of(store, config.data.as_of), row_order
        self._untyped_settings(config.prompt)  # refuses what does not suit the task

    @cached_property
    def type(self) -> str:
        """`task.type`, or the only type that makes sense if it is unset. Empty for a graph without types."""
        chosen = self.config.task.type
        if chosen.count(":") > 1:
            raise PGCLError(f"'{chosen}' names a relation. Links are between two types, as in user:movie.")
        for name in chosen.split(":") if chosen else ():
            self.given.type_named(name)
        return "" if self.given.node_types is None else self.choose_type(chosen)

    @property
    def answered_type(self) -> str:
        """The type of the instances that get a row of answers. For links it is that of the sources."""
        return self.type.partition(":")[0]

    @property
    def fitted_type(self) -> str:
        """The type as the views and the prompt know it."""
        return self.type

    def choose_type(self, chosen: str) -> str:
        types = self.given.types
        usual = (
            [kind for kind in types if kind.has_labels] or [kind for kind in types if kind.has_table] or types
        )
        if ":" in chosen or not (chosen or len(usual) == 1):
            raise PGCLError(
                f"{self.given.name} has the types {', '.join(kind.name for kind in types)}. "
                f"Name one: task.type={usual[0].name}, or --type where the command has it."
            )
        return chosen or usual[0].name

    @cached_property
    def _ordered(self) -> tuple[GraphStore, np.ndarray | None]:
        return in_id_order(self.given) if self.row_order == "ids" else (self.given, None)

    @property
    def store(self) -> GraphStore:
        """The whole graph, in the order in which it is worked on."""
        return self._ordered[0]

    @property
    def listed_rows(self) -> np.ndarray:
        """The instances of `store` that have the task's type, in the order in which the user gave them."""
        rows = self._ordered[1]
        rows = np.arange(self.given.num_instances) if rows is None else rows
        return rows[self.given.is_of(self.answered_type)] if self.type else rows

    @cached_property
    def labels(self) -> Labels:
        """The given store's own, in the order of `store`. They are for scoring only."""
        labels, rows = load_labels(self.given), self._ordered[1]
        if self.type:
            labels = labels_among(labels, self.given.is_of(self.type))
        return labels if rows is None else replace(labels, y=labels.y[rows.argsort()])

    @property
    def training_graph(self) -> GraphStore:
        """All that pre-training, embedding and views may see, if the task is to be scored."""
        return self.store

    def is_training_graph_of(self, frozen: FrozenEncoder) -> bool:
        return frozen.graph_fingerprint == self.training_graph.fingerprint

    def settings(self, prompt: PromptConfig | None = None) -> PromptSettings:
        """Of `prompt` or the config's own, with the task's defaults. Raises if they do not suit the task."""
        prompt, store = prompt or self.config.prompt, self.given
        settings = replace(self._untyped_settings(prompt), type=self.fitted_type)
        return (
            settings
            if settings.is_papers
            else with_default_views(store, settings, use_defaults=not prompt.views)
        )

    def _untyped_settings(self, prompt: PromptConfig) -> PromptSettings:
        settings = prompt_settings(self.config, self.given.num_instances, prompt)
        head_named(settings.kind)
        views_of(settings)
        if prompt.views:  # the paper's heads read none of them, but a misspelt one is a mistake all the same
            views_of(replace(settings, kind="adaptive", views=prompt.views))
        self.check_settings(settings)
        return settings

    def check_settings(self, settings: PromptSettings) -> None:
        """Refuse what makes no sense for this kind of task."""

    def check_unseen(self, frozen: FrozenEncoder) -> None:
        """Refuse an encoder that may have seen what `test_split` holds out."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def test_split(self) -> Split:
        """What results are reported on."""

    @abstractmethod
    def search_splits(self, ends: list[int]) -> SearchSplits[Split]:
        """What settings are chosen on, in stages that end at these numbers of tasks."""

    @abstractmethod
    def evaluate(
        self, views: Views, split: Split, prompt: PromptConfig | None, references: bool
    ) -> Evaluation:
        """Tune and score. `references` adds the scores without a prompt, which a search does not need."""


def _as_of(store: GraphStore, text: str | None) -> GraphStore:
    if text is None:
        return store
    time, last = time_in(store, text, "data.as_of"), last_mentioned(store)
    return snapshot(store, time) if last is not None and last >= time else store


class Classification(Task[Episodes]):
    """What node and graph classification share: a prompt is tuned for many k-shot tasks at once."""

    @property
    def title(self) -> str:
        return f"{self.config.task.shots}-shot"

    def test_split(self) -> Episodes:
        if self.type and has_labels(self.given) and not self.labels.class_names:
            raise PGCLError(f"The type '{self.type}' of {self.given.name} has no labels to score against.")
        return final_episodes(self.labels, self.config.task)

    def search_splits(self, ends: list[int]) -> SearchSplits[Episodes]:
        episodes = search_episodes(self.labels, self.config.task, range(ends[-1]))
        # In the given order, so that the fingerprint does not depend on the order of work.
        return in_stages(episodes, ends, hashlib.sha256(load_labels(self.given).y.data).hexdigest()[:16])

    def evaluate(
        self, views: Views, split: Episodes, prompt: PromptConfig | None, references: bool
    ) -> Evaluation:
        bank, others = views.bank(self.settings(prompt)), {}
        fitted = fit_episodes(bank, split)
        confusion = confusion_matrices(split, fitted.predict, views.mapper)
        if references:
            plain = fit_episodes(views.bank(self.settings(NO_PROMPT)), split)
            others["no_prompt"] = confusion_matrices(split, plain.predict, views.mapper)
            others["largest_class"] = largest_class_confusion(split)
        resampled = resampled_classes(split, fitted.predict) if split.is_resampled else {}
        return Evaluation(
            description=f"{views.store.name}: {len(split)} {split.title} {bank.settings.task} tasks",
            settings=bank.settings,
            per_task=classification_scores(confusion),
            references={name: classification_scores(counts) for name, counts in others.items()},
            labels_read=split.shots.count,
            tuned_parameters=fitted.tuned_parameters,
            loss_curve=fitted.losses.mean(0).tolist(),
            view_weights=dict(zip(bank.settings.views, fitted.view_weights.mean(0).tolist(), strict=True)),
            confusion=confusion.sum(0),
            class_names=split.class_names,
            notes=split.notes,
            validation_labels=split.shots.val.shape[1],
            resampled=resampled,
        )


def in_stages(episodes: Episodes, ends: list[int], fingerprint: str) -> SearchSplits[Episodes]:
    """Cut `episodes` into stages that end at these numbers of tasks."""
    stages = [replace(episodes[start:end], is_resampled=True) for start, end in pairwise([0, *ends])]
    return SearchSplits(stages, ends, len(episodes.scored), fingerprint, episodes.notes, episodes.overlap)


@dataclass(frozen=True)
class FittedEpisodes:
    """The prompts of some tasks."""

    predict: Callable[[np.ndarray], np.ndarray]
    """From `n` instance ids to `[tasks, n]` classes."""
    view_weights: Tensor
    losses: Tensor
    tuned_parameters: int


def fit_episodes(bank: Bank, episodes: Episodes) -> FittedEpisodes:
    """For each task, the prompt that `predict` gives for its labels.

    The paper's prompts are scored as the paper has them: by the nearest prototype, with nothing added.
    """
    shots = episodes.shots
    if bank.settings.is_papers:
        head = head_of(bank).fit(shots)
        return FittedEpisodes(
            lambda ids: head.predict(bank.rows(ids)), head.view_weights, head.losses, head.tuned_parameters
        )
    learner = Learner(bank, episodes.class_names)
    prompts = learner.fit_tasks(shots.train, shots.train_classes.numpy(), episodes.val)
    scorers = [prompt.scorer(bank) for prompt in prompts]
    found = [prompt.calibration for prompt in prompts if prompt.calibration]

    def predict(ids: np.ndarray) -> np.ndarray:
        rows = scoring_rows(bank, ids)
        return np.stack([scorer.of_rows(ids, rows).numpy().argmax(1) for scorer in scorers])

    view_weights = torch.tensor([list(prompt.view_weights.values()) for prompt in prompts])
    losses = torch.stack([each.losses for each in found])
    return FittedEpisodes(predict, view_weights, losses, found[0].tuned_parameters)


class NodeTask(Classification):
    """A class for each node of one graph."""

    metrics = ("accuracy", "balanced_accuracy", "macro_f1")


class GraphTask(Classification):
    """A class for each graph of a set."""

    noun = "graphs"
    metrics = ("balanced_accuracy", "accuracy", "macro_f1")

    def check_settings(self, settings: PromptSettings) -> None:
        if settings.diffusion:
            raise PGCLError(
                "prompt.diffusion spreads scores along the edges between nodes, so it does not apply to a "
                "set of graphs. Leave it out."
            )


@dataclass(frozen=True)
class LinkSplit:
    training_fingerprint: str
    val: HeldOutEdges
    test: HeldOutEdges | None
    """A search has none, and scores `val`."""


class LinkTask(Task[LinkSplit]):
    """The missing links of one graph.

    Its edges are split first, and later stages see only the training ones.
    """

    metrics = ("auc", "ap")
    title = "links"

    def choose_type(self, chosen: str) -> str:
        pairs = list(dict.fromkeys(f"{each.source}:{each.target}" for each in self.given.relations.listed))
        wanted = (f"{chosen}:{chosen}" if chosen and ":" not in chosen else chosen).split(":")
        if not chosen and len(pairs) == 1:
            return pairs[0]
        if not {":".join(wanted), ":".join(wanted[::-1])} & set(pairs):
            raise PGCLError(
                f"Links are learnt from the edges between two types, and {self.given.name} has "
                f"{', '.join(pairs)}. Name one pair with --type or task.type, as SOURCE:TARGET."
            )
        return ":".join(wanted)

    @property
    def fitted_type(self) -> str:
        """Two types in the order of their first relation, so that a pair has one score from either end."""
        pairs = ([each.source, each.target] for each in self.given.relations.listed)
        wanted = sorted(self.type.split(":"))
        return next(":".join(pair) for pair in pairs if sorted(pair) == wanted) if self.type else ""

    @cached_property
    def _split(self) -> EdgeSplit:
        return split_edges(self.store, self.config.task.split_seed, self.type)

    @property
    def training_graph(self) -> GraphStore:
        return self._split.train

    def check_settings(self, settings: PromptSettings) -> None:
        if settings.refinement:
            raise PGCLError("prompt.refinement refines classes, and a link task has none. Leave it out.")

    def check_unseen(self, frozen: FrozenEncoder) -> None:
        """Any other graph might share edges with this one, so only the split's own encoder is trusted."""
        if frozen.config.pretrain.steps and not self.is_training_graph_of(frozen):
            raise PGCLError(
                f"This encoder was not trained on the training edges of this {self.store.name} split, so it "
                "may have seen the held-out edges. Pre-train with task.kind=link and this task.split_seed, "
                "in a new `out`."
            )

    def test_split(self) -> LinkSplit:
        return LinkSplit(self.training_graph.fingerprint, self._split.val, self._split.test)

    def search_splits(self, ends: list[int]) -> SearchSplits[LinkSplit]:
        split = LinkSplit(self.training_graph.fingerprint, self._split.val, None)
        return SearchSplits([split], [1], split.val.positive.shape[1], None, [])

    def evaluate(
        self, views: Views, split: LinkSplit, prompt: PromptConfig | None, references: bool
    ) -> Evaluation:
        if views.store.fingerprint != split.training_fingerprint:
            raise PGCLError(
                "These views were not made from the split's training edges, so they may leak the rest."
            )
        edges = split.test or split.val

        def of_pairs(scorer: LinkScorer) -> tuple[np.ndarray, np.ndarray]:
            return score_pairs(scorer, edges.positive), score_pairs(scorer, edges.negative)

        def scores(scorer: LinkScorer) -> dict[str, np.ndarray]:
            return {name: np.array([value]) for name, value in link_scores(*of_pairs(scorer)).items()}

        bank, others = views.bank(self.settings(prompt)), {}
        scorer = head_of(bank).fit_links(split.val)
        if references:
            others["no_prompt"] = scores(head_of(views.bank(self.settings(NO_PROMPT))).fit_links())
        part = "test" if split.test else "validation"
        return Evaluation(
            description=f"{views.store.name}: {edges.positive.shape[1]:,} {part} edges",
            settings=bank.settings,
            per_task=scores(scorer),
            references=others,
            tuned_parameters=scorer.tuned_parameters,
            loss_curve=scorer.losses,
            view_weights=dict(zip(bank.settings.views, scorer.view_weights, strict=True)),
            notes=[leak] if (leak := search_leak(self.config)) else [],
            resampled={} if split.test else resampled_links(*of_pairs(scorer)),
        )


class FutureLinkTask(LinkTask):
    """The next links of a graph whose edges have times. Its edges are split by time, not at random."""

    title = "future links"

    @cached_property
    def _periods(self) -> FutureSplit:
        return FutureSplit.of(LinkEvents(self.store, self.type))

    @cached_property
    def training_graph(self) -> GraphStore:
        return snapshot(self.store, self._periods.fitted_from)

    def check_unseen(self, frozen: FrozenEncoder) -> None:
        if frozen.seen_until is None or frozen.seen_until >= self._periods.fitted_from:
            raise PGCLError(
                f"This encoder may have seen the later edges of {self.store.name}. Pre-train with "
                "task.kind=link, in a new `out`."
            )

    def test_split(self) -> Any:
        return self._periods

    def search_splits(self, ends: list[int]) -> SearchSplits[Any]:
        split = self._periods.for_search()
        return SearchSplits([split], [1], len(split.scored.times), None, [])

    def evaluate(self, views: Views, split: Any, prompt: PromptConfig | None, references: bool) -> Evaluation:
        return evaluate_future(views.bank(self.settings(prompt)), split, references)


def search_leak(config: Config) -> str | None:
    """A warning if the settings were searched on another split of the edges, and else None."""
    if config.sweep.searched_split in (None, config.task.split_seed):
        return None
    return (
        f"These settings were searched on split {config.sweep.searched_split}, and some of its validation "
        f"edges are test edges of split {config.task.split_seed}. Search each split with sweep.splits."
    )


# Every task, by its `task.kind`.
TASKS: dict[str, type[Task[Any]]] = {"node": NodeTask, "graph": GraphTask, "link": LinkTask}


def task_of(config: Config, store: GraphStore, row_order: RowOrder | None = None) -> Task[Any]:
    """The task that `config` describes, which has the defaults that suit `store`.

    `row_order` is that of the encoder or the run which the task is for, if there is one yet.
    """
    task = TASKS[config.task.kind](config, store, row_order or config.sweep.searched_order or "ids")
    if isinstance(task, LinkTask) and task.given.events and LinkEvents(task.given, task.type).can_be_foretold:
        return FutureLinkTask(config, task.given, task.row_order)
    return task


def was_trained_on(frozen: FrozenEncoder, store: GraphStore) -> bool:
    """Whether `store` is the encoder's own graph: as it is, sorted by id, or less held-out edges."""
    if store.fingerprint == frozen.graph_fingerprint:
        return True
    with suppress(PGCLError):  # it cannot even be split as the encoder's graph was
        return task_of(frozen.config, store, frozen.row_order).is_training_graph_of(frozen)
    return False
