"""The one learner: from labels to a prompt, for every target, head and command."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.console import track
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.learner.adaptive import AdaptiveHead
from pgcl_dist.learner.blend import LinearFit, LinearPart, Stack
from pgcl_dist.learner.calibration import MAX_LOGITS, Calibration, infer_class_ratios, scoring_rows
from pgcl_dist.learner.described import Described
from pgcl_dist.learner.forest import Forest, grow_forest, tree_columns
from pgcl_dist.learner.head import Head
from pgcl_dist.learner.paper import PaperHead
from pgcl_dist.learner.prompt import FittedPrompt, Landmarks, Scorer, landmarks_of
from pgcl_dist.learner.targets import OneClass, Target, Training
from pgcl_dist.ops.pca import leading_axes
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import BuiltView, View
from pgcl_dist.views.columns import built_columns, default_columns

# Every head, by its `prompt.kind`.
HEADS: dict[str, type[Head]] = {
    "adaptive": AdaptiveHead,
    "none": PaperHead,
    "linear": PaperHead,
    "vectors": PaperHead,
}
OWN_FEATURES = ("input", "text")  # the views that read no edge
UNLABELLED_ROWS = 4096
"""At most this many sampled rows refine the prototypes and show the classes' sizes."""
MAX_TREE_OUTPUTS = 200
"""With more classes or labels than this, no random forest is fitted."""
SKETCH_ROWS = 2048


def head_named(kind: str) -> type[Head]:
    if kind not in HEADS:
        raise PGCLError(
            f"Bad value {kind!r} for prompt.kind: it takes {', '.join(HEADS)}.{did_you_mean(kind, HEADS)}"
        )
    return HEADS[kind]


def head_of(bank: Bank) -> Head:
    return head_named(bank.settings.kind)(bank)


@dataclass(frozen=True)
class Learner:
    """Fits prompts on one bank. What needs no labels is computed once, and serves every fit."""

    bank: Bank
    names: Sequence[str]
    """Of the outputs: the classes, the labels, or the one number."""
    target: type[Target] = OneClass
    described: Described | None = None
    """Classes that are described need no labels: their texts are the start, which any labels move."""
    columns: Sequence[type[View]] | None = None
    """The plain views that the forest reads, if not the usual ones."""
    num_unlabelled: int = UNLABELLED_ROWS
    """How many instances refine the prototypes and show the classes' sizes."""
    weighs_classes_alike: ClassVar[bool] = False

    def fit(self, ids: np.ndarray, y: np.ndarray) -> FittedPrompt:
        """Check the labels `y` of the instances `ids`, and fit a prompt on them."""
        ids, y, count = np.asarray(ids, np.int64), np.asarray(y), len(self.bank)
        self.target.check(y, len(self.names), self.bank.settings, self.described is not None)
        if len(ids) != len(y) or ((ids < 0) | (ids >= count)).any() or len(np.unique(ids)) < len(ids):
            raise PGCLError(f"Labelled ids must be distinct, and run from 0 to {count - 1}.")
        return self.fit_tasks(ids[None], y)[0]

    def fit_tasks(self, ids: np.ndarray, y: np.ndarray, val: np.ndarray | None = None) -> list[FittedPrompt]:
        """A prompt for each row of the `[tasks, n]` `ids`. All have the labels `y`, in any order.

        `val` is as in `Training`. Validation shots only help the head to weight its views.
        """
        settings, classes = self.bank.settings, self.target.classes(y)
        kept = np.flatnonzero(~self.target.outliers(y, settings))
        keys = () if classes is None else (classes[kept],)
        orders = np.stack([kept[np.lexsort((own[kept], *keys))] for own in ids])
        val = np.zeros((len(ids), len(self.names), 0), np.int64) if val is None else val
        training = Training(np.take_along_axis(ids, orders, 1), y[orders[0]], len(self.names), val)
        target = self.target.scaled_to(training.y, settings)
        fits = target.fit_linear(self._head, training) if len(y) else [self._without_labels()] * len(ids)
        tasks = list(zip(training.ids, orders, fits, strict=True))
        return [
            self._stacked(target, own, training.y, order, fit)
            for own, order, fit in (track(tasks, "Stacking", len(tasks)) if tasks[1:] else tasks)
        ]

    def unlabelled_scores(self, prompt: FittedPrompt, labelled: np.ndarray) -> Tensor:
        """The `[n, outputs]` scores of a fixed sample of the instances that are not `labelled`."""
        ids, rows = self._sample
        scorer = Scorer(prompt, self.bank, [view.rows for view in self._columns] if prompt.forest else [])
        return scorer.of_rows(ids, rows)[torch.from_numpy(~np.isin(ids, labelled))]

    def other_parts(self, ids: np.ndarray, y: np.ndarray, held: np.ndarray) -> list[LinearPart]:
        """The linear parts besides the target's own, with held-out scores for the positions `held`."""
        return [self.described.part(self.bank, ids[held])] if self.described else []

    def _stacked(
        self, target: Target, ids: np.ndarray, y: np.ndarray, order: np.ndarray, fit: LinearFit
    ) -> FittedPrompt:
        """Weight one task's parts by their held-out scores, and fold them into one prompt."""
        bank, held, encoded = self.bank, fit.positions, target.encode(y, self.bank.settings)
        linear = [fit.part, *self.other_parts(ids, y, held)]
        scores, priors = [part.held_out for part in linear], [part.prior_scale for part in linear]
        forest = None
        if weight := self._tree_weight(target, y):
            forest, out_of_bag = self._grow_forest(ids, target.tree_labels(encoded, len(self.names)))
            base_score = target.leaf_scores(torch.tensor(forest.label_mean))
            scores.append(target.leaf_scores(out_of_bag[held]) - base_score)
            priors.append(weight)
        part_scores, prior_scales = torch.stack(scores, 2), torch.tensor(priors)
        stack = Stack(part_scores, encoded[held], target.loss, prior_scales, fit.prior_offsets, bank.settings)
        scales, offsets = stack.fit()
        own, held_out = scales[: len(linear)], part_scores @ scales + offsets
        prompt = FittedPrompt(
            settings=bank.settings,
            class_names=list(self.names),
            view_weights=dict(zip(bank.settings.views, fit.view_weights.tolist(), strict=True)),
            num_features=bank.store.num_features,
            embedding_channels=bank.source.embeddings.semantic.shape[1],
            weight=(torch.stack([part.weight for part in linear], 2) @ own).contiguous().numpy(),
            bias=(torch.stack([part.bias for part in linear], 1) @ own + offsets).numpy(),
            statistics=bank.statistics | (self._column_statistics if forest else {}),
            landmarks=self._landmarks,
            target=target.calibrated(stack),
            forest=forest and replace(forest, scale=scales[-1].item()),
        )
        ratios = torch.ones(len(offsets))
        if len(held) and (classes := target.classes(y)) is not None:
            ratios = infer_class_ratios(self.unlabelled_scores(prompt, ids), held_out, classes, bank.settings)
        tuned = fit.tuned_parameters + (len(scales) + len(offsets) if len(held) else 0)
        calibration = Calibration(order[held], held_out + ratios.log(), ratios, fit.losses, tuned)
        return replace(prompt, bias=prompt.bias + ratios.log().numpy(), calibration=calibration)

    def _without_labels(self) -> LinearFit:
        count, weights = len(self.names), torch.tensor(self.bank.prior)
        zeros = torch.zeros(count, sum(self.bank.widths)), torch.zeros(count), torch.zeros(0, count)
        return LinearFit(LinearPart(*zeros, 1.0), np.zeros(0, np.int64), zeros[1], weights, torch.zeros(0), 0)

    def _tree_weight(self, target: Target, y: np.ndarray) -> float:
        """The forest's prior weight. It rises from zero, so that one more label never changes much."""
        settings = self.bank.settings
        if settings.is_papers or not settings.trees or len(self.names) > MAX_TREE_OUTPUTS:
            return 0.0
        rise = target.labels_per_class(y, len(self.names)) / settings.trees_from - 1
        return settings.tree_weight * min(max(rise, 0.0), 1.0)

    def _grow_forest(self, ids: np.ndarray, y: Tensor) -> tuple[Forest, Tensor]:
        x = tree_columns([view.rows for view in self._columns], self._sketch, ids, self.bank.rows(ids))
        names = [view.name for view in self._column_views]
        return grow_forest(x, y.numpy(), names, self._sketch, self.bank.settings)

    @cached_property
    def _head(self) -> Head:
        return head_named(self.bank.settings.kind)(self.bank, self.weighs_classes_alike, self.num_unlabelled)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Tensor]:
        ids = self.bank.sample(min(self.num_unlabelled, MAX_LOGITS // len(self.names)))
        return ids, scoring_rows(self.bank, ids)

    @cached_property
    def _landmarks(self) -> Landmarks | None:
        return landmarks_of(self.bank.store, self.bank.settings.type)

    @property
    def _column_views(self) -> Sequence[type[View]]:
        return default_columns(self.bank.store, self.bank.settings) if self.columns is None else self.columns

    @cached_property
    def _columns(self) -> list[BuiltView]:
        return built_columns(self.bank, self._column_views)

    @property
    def _column_statistics(self) -> dict[str, np.ndarray]:
        return {key: value for view in self._columns for key, value in view.statistics.items()}

    @cached_property
    def _sketch(self) -> np.ndarray:
        bank, sample = self.bank, self.bank.weighted_rows(self.bank.sample(SKETCH_ROWS))
        lengths = np.repeat(np.sqrt(bank.prior), bank.widths).astype(np.float32)
        return lengths[:, None] * leading_axes(sample - sample.mean(0), bank.settings.tree_axes, iterations=4)


def fit_prompt(bank: Bank, ids: np.ndarray, y: np.ndarray, class_names: Sequence[str]) -> FittedPrompt:
    """Fit on instances `ids` of classes `y`, which index `class_names`. Counts may be unequal."""
    return Learner(bank, class_names).fit(ids, y)
