"""The one way from a graph to its answers: graph -> encoder -> embeddings -> views -> learner.

Every command, the estimator, sweeps and the served model go through it. Each stage is computed when it is
first needed and then kept, so bad input is refused before any long work.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pgcl_dist.answers.predictions import Answers, Predictions
from pgcl_dist.answers.ranking import Ranking, rank_rows
from pgcl_dist.answers.suggestion import suggest_rows
from pgcl_dist.config import PromptConfig, PromptSettings
from pgcl_dist.console import counted, say
from pgcl_dist.encoder.embedding import Embeddings, embed_lazily
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.estimates import estimate_of, estimate_ranking
from pgcl_dist.evaluation.metrics import Evaluation
from pgcl_dist.evaluation.tasks import Task, was_trained_on
from pgcl_dist.graph.event_paths import last_time
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.structural import has_position_codes
from pgcl_dist.learner.described import Described, embed_texts
from pgcl_dist.learner.fitting import Learner, head_of
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.learner.prompt import FittedPrompt, was_fitted_on
from pgcl_dist.learner.ranking import PositiveUnlabelled
from pgcl_dist.learner.targets import TARGETS, OneClass
from pgcl_dist.ops.rows import RowMapper, local_mapper
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.timed_rows import Places
from pgcl_dist.views.bank import Bank, Views

NAMED_OUTLIERS = 5


class Pipeline:
    """A frozen encoder on `graph`: `task.store` for answers, or `task.training_graph` for scores."""

    def __init__(
        self,
        frozen: FrozenEncoder,
        task: Task[Any],
        graph: GraphStore,
        mapper: RowMapper | None = None,
        embeddings: Embeddings | None = None,
    ) -> None:
        """`mapper` says where work over all rows runs. `embeddings` are for a caller that has them."""
        assert task.row_order == frozen.row_order, "a task must take its encoder's order of rows"
        frozen.check_fits(graph)
        self.frozen, self.task, self.graph, self._embeddings = frozen, task, graph, embeddings
        self.ids, self.mapper = (
            InstanceIds(graph, task.answered_type),
            mapper or local_mapper(graph.num_nodes),
        )
        self.places = Places(self.ids)

    @property
    def listed_rows(self) -> np.ndarray:
        """The instances to answer for, unless the user lists some."""
        return self.task.listed_rows

    @cached_property
    def settings(self) -> PromptSettings:
        return replace(self.task.settings(), seen_until=last_time(self.graph))

    @cached_property
    def embeddings(self) -> Embeddings:
        return self._embeddings or embed_lazily(self.frozen, self.graph, self.mapper)

    @cached_property
    def views(self) -> Views:
        return Views(self.graph, self.embeddings, mapper=self.mapper)

    @cached_property
    def bank(self) -> Bank:
        """The views that the task's prompt reads."""
        with self.mapper.session():
            return self.views.bank(self.settings)

    def evaluate(self, split: Any, prompt: PromptConfig | None = None, references: bool = True) -> Evaluation:
        """Score the task's prompt, or another, on one of the task's splits."""
        with self.mapper.session():
            return self.task.evaluate(self.views, split, prompt, references)

    def suggest(self, budget: int, candidates: np.ndarray, labels: LabelRows | None) -> np.ndarray:
        """The rows of up to `budget` `candidates` to label next, the most useful first."""
        return suggest_rows(self.bank, budget, candidates, labels, self.task.config.seed)

    def fit(self, labels: LabelRows, texts: Sequence[str] = ()) -> FittedPrompt:
        """Fit a prompt on `labels`. `texts` describe their classes, which then need no labelled rows."""
        prompt = self._learner(labels, texts).fit(labels.rows, labels.y)
        self._name_outliers(prompt, labels)
        return self._as_own(prompt)

    def estimate(self, prompt: FittedPrompt, labels: LabelRows, texts: Sequence[str] = ()) -> Any:
        """The `Estimate` of `prompt`, which `fit` gave for `labels` and `texts`. None if they are too few."""
        return estimate_of(self._learner(labels, texts), prompt.target, labels)

    def fit_ranking(
        self, labels: LabelRows, top: int | None = None, query: str | None = None
    ) -> tuple[FittedPrompt, Any]:
        """A prompt for the first class of `labels`, which `query` may describe; and its estimate."""
        described = self._described([query]) if query else None
        search = PositiveUnlabelled.of(self.bank, labels, described)
        return self._as_own(search.fit()), estimate_ranking(search, top)

    def rank(
        self,
        prompt: FittedPrompt,
        candidates: np.ndarray,
        labels: LabelRows | None = None,
        top: int | None = None,
        estimate: Any = None,
    ) -> Ranking:
        """The `top` best `candidates` for the prompt's first class. Rows in `labels` are left out."""
        free = np.setdiff1d(candidates, labels.rows if labels else candidates[:0])
        return rank_rows(prompt.scorer(self.bank_of(prompt)), self.ids, free, labels, top, estimate)

    def fit_links(self) -> LinkScorer:
        """Tune a link prompt on the graph's own edges."""
        return head_of(self.bank).fit_links()

    def predict(
        self,
        prompt: FittedPrompt,
        rows: np.ndarray,
        labels: LabelRows | None = None,
        min_confidence: float = 0.0,
        estimate: Any = None,
    ) -> Any:
        """The `Answers` for `rows`. Rows in `labels` keep theirs, except for the outliers."""
        labels = labels and labels.where(~prompt.target.outliers(labels.y, prompt.settings))
        kind = Predictions if isinstance(prompt.target, OneClass) else Answers
        return kind(prompt.scorer(self.bank_of(prompt)), self.ids, rows, labels, min_confidence, estimate)

    def bank_of(self, prompt: FittedPrompt) -> Bank:
        """This graph's views in the space that `prompt` knows, wherever it was fitted."""
        if "bank" in vars(self) and prompt.settings is self.bank.settings:
            return self.bank
        return self.views_of(prompt).bank(prompt.settings)

    def views_of(self, prompt: FittedPrompt) -> Views:
        """The views under the statistics of `prompt`. Refuses one that does not suit this graph."""
        prompt.check_fits(self.graph, self.frozen)
        self._check_type(prompt)
        if has_position_codes(self.graph) and not self._has_codes_of(prompt):
            raise PGCLError(
                f"This prompt does not carry over to {self.graph.name}. A graph without features gives each "
                "node a random code instead, and the prompt learnt other codes: its graph had other ids, or "
                "its rows in another order. Fit it again with --labels."
            )
        return Views(self.graph, self.embeddings, prompt.statistics, self.mapper)

    def _check_type(self, prompt: FittedPrompt) -> None:
        if prompt.settings.type != self.task.type:
            raise PGCLError(f"This prompt is for the type '{prompt.settings.type}', not '{self.task.type}'.")

    def _as_own(self, prompt: FittedPrompt) -> FittedPrompt:
        """`prompt`, marked with the encoder and the bank that it was fitted on."""
        return replace(
            prompt,
            settings=self.bank.settings,
            encoder_key=self.frozen.key,
            row_order=self.task.row_order,
            embedding=self.frozen.config.model.embedding,
            stand_in=self.frozen if self.frozen.is_stand_in else None,
        )

    def _learner(self, labels: LabelRows, texts: Sequence[str]) -> Learner:
        described = self._described(texts) if texts else None
        return Learner(self.bank, labels.class_names, TARGETS[labels.target], described)

    def _name_outliers(self, prompt: FittedPrompt, labels: LabelRows) -> None:
        if len(far := np.flatnonzero(prompt.target.outliers(labels.y, prompt.settings))):
            ids = self.ids.take(labels.rows[far[:NAMED_OUTLIERS]]).to_pylist()
            values = prompt.target.texts(labels.y[far[:NAMED_OUTLIERS]], labels.class_names)
            named = ", ".join(f"{shown(str(own))} ({value})" for own, value in zip(ids, values, strict=True))
            more = f" and {len(far) - len(ids):,} more" if len(far) > len(ids) else ""
            say(
                f"Warning: ignored {counted(len(far), 'label')} far from all the others: {named}{more}. "
                "If such values are real, raise prompt.outlier_distance."
            )

    def _described(self, texts: Sequence[str]) -> Described:
        embeddings = embed_texts(self.graph, texts)  # first, since it refuses a graph without a text model
        return Described.by(self.bank, embeddings)

    def _has_codes_of(self, prompt: FittedPrompt) -> bool:
        if prompt.landmarks:
            return prompt.landmarks.are_in(self.graph, prompt.settings.type)
        if (is_same := was_fitted_on(self.graph, prompt.statistics)) is not None:
            return is_same
        return was_trained_on(self.frozen, self.graph)
