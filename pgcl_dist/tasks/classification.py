"""What node and graph classification share: a prompt is tuned for many k-shot tasks at once."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pgcl_dist.config import PromptConfig
from pgcl_dist.config.defaults import NO_PROMPT
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import has_labels, load_labels
from pgcl_dist.heads.base import Classifier
from pgcl_dist.heads.registry import head_of
from pgcl_dist.tasks.base import SearchSplits, Task
from pgcl_dist.tasks.episodes import Episodes, final_episodes, search_episodes
from pgcl_dist.tasks.evaluation import Evaluation
from pgcl_dist.tasks.metrics import classification_scores, confusion_matrices, largest_class_confusion
from pgcl_dist.tasks.resampling import resampled_classes
from pgcl_dist.views.bank import Bank, Views


class Classification(Task[Episodes]):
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
        classifier, confusion = _fit_and_score(bank, split)
        if references:
            others["no_prompt"] = _fit_and_score(views.bank(self.settings(NO_PROMPT)), split)[1]
            others["largest_class"] = largest_class_confusion(split)
        resampled = resampled_classes(split, _predictor(classifier, bank)) if split.is_resampled else {}
        return Evaluation(
            description=f"{views.store.name}: {len(split)} {split.title} {bank.settings.task} tasks",
            settings=bank.settings,
            per_task=classification_scores(confusion),
            references={name: classification_scores(counts) for name, counts in others.items()},
            tuned_parameters=classifier.tuned_parameters,
            loss_curve=classifier.losses.mean(0).tolist(),
            view_weights=dict(
                zip(bank.settings.views, classifier.view_weights.mean(0).tolist(), strict=True)
            ),
            confusion=confusion.sum(0),
            class_names=split.class_names,
            notes=split.notes,
            resampled=resampled,
        )


def in_stages(episodes: Episodes, ends: list[int], fingerprint: str) -> SearchSplits[Episodes]:
    stages = [replace(episodes[start:end], is_resampled=True) for start, end in pairwise([0, *ends])]
    return SearchSplits(stages, ends, len(episodes.scored), fingerprint, episodes.notes, episodes.overlap)


def _predictor(classifier: Classifier, bank: Bank) -> Callable[[np.ndarray], np.ndarray]:
    return lambda ids: classifier.predict(bank.rows(ids))


def _fit_and_score(bank: Bank, episodes: Episodes) -> tuple[Classifier, np.ndarray]:
    classifier = head_of(bank).fit(episodes.shots)
    return classifier, confusion_matrices(episodes, _predictor(classifier, bank), bank.source.mapper)
