"""The one estimate of how good a user's answers are: cross-validation of the whole learner.

Each fold's labels are scored by a prompt that was fitted without them, down to its offsets and cutoff.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pgcl_dist.evaluation.single_column import SingleColumn
from pgcl_dist.learner.calibration import MAX_LOGITS, dispersion
from pgcl_dist.learner.fitting import OWN_FEATURES, Learner
from pgcl_dist.learner.quality import (
    MIN_GAIN_RATIO,
    MIN_HELD_OUT,
    NO_HELP_FROM_LABELS,
    BestColumn,
    Estimate,
    Fold,
    HeldOut,
    average_precision,
    chance_precision,
    other_metrics,
    source_of,
)
from pgcl_dist.learner.ranking import PositiveUnlabelled
from pgcl_dist.learner.targets import Target, log_odds
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.tables.label_tables import PICKED, RANDOM, UNMARKED, LabelRows
from pgcl_dist.views.columns import EDGE_FREE, default_columns
from pgcl_dist.views.timed import TimedBank

MIN_EACH_SIDE = 3
"""The estimate for a ranked list needs this many positive labels, and as many negative ones."""
DEFAULT_TOP = 100
"""Without `--top`, the estimate for a ranked list gives the precision of at most this many first rows."""
FIRST_SCORED = 0.4
"""If labels have times, this earliest share of them is only learned from. The estimate scores the rest."""
ENOUGH_HELD_OUT = 1000
"""The estimate may stop once it has scored this many held-out labels."""
MAX_TREES = 32
"""To save time, each prompt that the estimate fits has at most this many trees."""
MAX_INNER_FOLDS = 3
"""Each prompt that the estimate fits weights its head and its forest on this many folds."""
UNLABELLED_PER_OUTPUT = 128  # that each of those prompts reads


def estimate_of(
    learner: Learner, target: Target, labels: LabelRows, compares: bool = True
) -> Estimate | None:
    """Estimate the quality of what `learner` fits on `labels`, in the terms of that prompt's `target`.

    `compares` adds the figures for the features alone and the best single column. Returns None with too few
    labels, or where most are the only one of their class.
    """
    is_counted, is_random = counted_labels(labels)
    is_counted &= ~target.outliers(labels.y, learner.bank.settings)
    periods = periods_of(learner, labels.rows)
    is_counted &= periods is None or periods > 0
    classes, evenness = target.classes(labels.y), 0.0
    if classes is not None and not is_random and len(classes):
        is_shared = np.bincount(classes)[classes] > 1
        if is_shared.sum() < max(MIN_HELD_OUT, len(classes) / 2):
            return None
        evenness = float(np.exp(-3 * dispersion(classes))) * (not learner.bank.settings.has_times)
    if is_counted.sum() < MIN_HELD_OUT:
        return None
    # Folds that followed the classes of a random sample would tell each prompt what it is tested on.
    folds = deal_folds(labels.y if evenness > 0.5 else np.zeros(len(labels.y)), learner.bank.settings.folds)

    def held_out(learner: Learner, single: SingleColumn | None = None) -> HeldOut:
        positions, fitted = hold_out(learner, labels.rows, labels.y, folds, is_counted, single)
        return HeldOut(labels.y[positions], fitted, list(learner.names), is_random, evenness)

    alone = _on_features_alone(learner) if compares else None
    single = SingleColumn(learner.bank, labels.rows) if compares else None
    return target.estimate(held_out(learner, single), held_out(alone) if alone else None)


def counted_labels(
    labels: LabelRows, suffices: Callable[[np.ndarray], bool] = lambda y: True
) -> tuple[np.ndarray, bool]:
    """Which labels an estimate counts, and whether they are a random sample.

    They are such a sample if there is one, else the labels that `suggest` did not pick, else all. A group is
    chosen only if it has `MIN_HELD_OUT` labels and they pass `suffices`.
    """
    marks = np.full(len(labels.y), UNMARKED) if labels.marks is None else labels.marks
    for is_random, is_counted in ((True, marks == RANDOM), (False, marks != PICKED)):
        if is_counted.sum() >= MIN_HELD_OUT and suffices(labels.y[is_counted]):
            return is_counted, is_random
    return np.ones(len(marks), bool), False


def deal_folds(strata: np.ndarray, count: int) -> np.ndarray:
    """The fold of each of `[n]` labels. Each stratum is shuffled, and dealt out in turn."""
    return np.lexsort((np.random.default_rng(0).random(len(strata)), strata)).argsort() % count


def periods_of(learner: Learner, ids: np.ndarray) -> np.ndarray | None:
    """For labels at several times, which are held out by time: the period of each, rising from 0."""
    if not isinstance(bank := learner.bank, TimedBank) or len(np.unique(times := bank.times[ids])) < 2:
        return None
    shares = np.linspace(FIRST_SCORED, 1, bank.settings.folds // 2 + 2)[:-1]
    starts = np.quantile(times, shares, method="lower").clip(np.unique(times)[1])
    return np.unique(starts).searchsorted(times, "right")


def hold_out(
    learner: Learner,
    ids: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    is_counted: np.ndarray,
    single: SingleColumn | None = None,
) -> tuple[np.ndarray, list[Fold]]:
    """Fit without each fold, and score its counted labels. Returns their positions, and the folds.

    Labels at several times go by their periods instead, and each is scored by a fit on the earlier ones.
    """
    periods = periods_of(learner, ids)
    folds, is_counted = (folds, is_counted) if periods is None else (-periods, is_counted & (periods > 0))
    positions, fitted, numbers = list[np.ndarray](), [], np.unique(folds[is_counted])
    settings = learner.bank.settings
    lighter = replace(settings, trees=min(settings.trees, MAX_TREES), folds=MAX_INNER_FOLDS)
    count = min(UNLABELLED_PER_OUTPUT * max(len(learner.names), 8), learner.num_unlabelled)
    learner = replace(learner, bank=replace(learner.bank, settings=lighter), num_unlabelled=count)
    for number in numbers:
        is_fitted = folds != number if periods is None else folds > number
        earlier, rows = learner, ids
        if periods is not None:
            earlier, rows = _without_later_rows(learner, ids, is_fitted)
            single = single and SingleColumn(earlier.bank, rows, single.ranks_first_class)
        (prompt,) = earlier.fit_tasks(rows[None, is_fitted], y[is_fitted])
        own = np.flatnonzero(is_counted & (folds == number))
        positions.append(own[sample_ids(len(own), MAX_LOGITS // (len(numbers) * len(learner.names)))])
        assert prompt.calibration is not None
        scores = prompt.scorer(earlier.bank)(rows[positions[-1]])
        unlabelled, ratios = earlier.unlabelled_scores(prompt, rows), prompt.calibration.class_ratios.numpy()
        column = single.answer(prompt.target, y, np.flatnonzero(is_fitted), positions[-1]) if single else None
        # Unlabelled instances at the labels' times are random ones, and say nothing of those asked about.
        fitted.append(
            Fold(prompt.target, scores, unlabelled[: 0 if settings.has_times else None], ratios, column)
        )
        if sum(map(len, positions)) >= ENOUGH_HELD_OUT and not learner.weighs_classes_alike:
            break
    return np.concatenate(positions), fitted


def _without_later_rows(
    learner: Learner, ids: np.ndarray, is_fitted: np.ndarray
) -> tuple[Learner, np.ndarray]:
    """`learner` and `ids`, on views whose scales have read nothing after the labels that are fitted."""
    assert isinstance(learner.bank, TimedBank)
    bank, ids = learner.bank.fitted_until(learner.bank.times[ids[is_fitted]].max(), ids)
    return replace(learner, bank=bank), ids


def _on_features_alone(learner: Learner) -> Learner | None:
    """The same learner without the edges.

    None if the instances have no features of their own, and for described classes, which read smoothed text.
    """
    bank, views = learner.bank, tuple(name for name in learner.bank.settings.views if name in OWN_FEATURES)
    if (
        not views
        or learner.described
        or bank.settings.has_times
        or bank.store.type_named(bank.settings.type).is_structural
    ):
        return None
    columns = [view for view in default_columns(bank.store, bank.settings) if view in EDGE_FREE]
    settings = replace(bank.settings, views=views, follows=None)
    return replace(learner, bank=bank.source.bank(settings), columns=columns)


@dataclass(frozen=True)
class RankEstimate:
    """In percent, among the held-out labels."""

    average_precision: float
    precision_at_k: float
    k: int
    base_rate: float
    chance: float
    num_held_out: int
    is_random: bool
    hit_rate: float | None
    """Where the negatives come from the top of a list: the share of positives among such rows."""
    best_column: BestColumn | None
    """The average precision of sorting by it."""

    def sentences(self) -> list[str]:
        found = (
            f"Among {source_of(self.num_held_out, self.is_random)}: average precision "
            f"{self.average_precision:.0f}%, and precision {self.precision_at_k:.0f}% in the top {self.k:,}, "
            f"at a base rate of {self.base_rate:.0f}%."
        )
        plain = []
        if column := self.best_column:
            scored = f"have an average precision of {column.score:.0f}%"
            plain.append(column.sentence(scored, column.score >= self.average_precision))
        if self.hit_rate is not None:
            return [
                f"Of the likely rows that you checked, {self.hit_rate:.0f}% had the class.",
                found,
                *plain,
                "That understates the list's quality, because your negatives came from the top of a list and "
                "are the hardest ones. For a fair estimate, label the rows from `pgcl suggest --check 50`.",
            ]
        caveat = (
            "The list's own precision is lower if the class is rarer in the graph than among your labels."
        )
        useless = f"{NO_HELP_FROM_LABELS}: a random order does about as well."
        return [
            found,
            *plain,
            *[caveat] * (not self.is_random),
            *[useless] * (self.average_precision < MIN_GAIN_RATIO * self.chance),
        ]

    def metrics(self) -> dict[str, float]:
        own = {name: getattr(self, name) for name in ("average_precision", "precision_at_k", "base_rate")}
        return own | other_metrics(None, self.best_column)


def estimate_ranking(search: PositiveUnlabelled, top: int | None) -> RankEstimate | None:
    """Estimate the ranking by the first class. None with too few positives or negatives.

    `k` is at most the number of positives, since a longer list could not be all right.
    """

    def has_both(y: np.ndarray) -> bool:
        return bool(min((y == 0).sum(), (y != 0).sum()) >= MIN_EACH_SIDE)

    learner, labels = search.learner, search.labels
    is_counted, is_random = counted_labels(labels, has_both)
    if (periods := periods_of(learner, search.ids)) is not None:
        is_counted &= periods[: len(labels.y)] > 0
    if not has_both(labels.y[is_counted]):
        return None
    # An order does not depend on the classes' shares, so these folds may follow the classes.
    folds = deal_folds(search.y, learner.bank.settings.folds)
    is_scored = np.pad(is_counted, (0, len(search.y) - len(labels.y)))
    single = SingleColumn(learner.bank, search.ids, ranks_first_class=True)
    positions, fitted = hold_out(learner, search.ids, search.y, folds, is_scored, single)
    held = HeldOut(labels.y[positions], fitted, list(learner.names), is_random, 0.0)
    is_positive, odds = held.y == 0, held.centred(log_odds)
    positives, count = int(is_positive.sum()), len(odds)
    k = min(top or DEFAULT_TOP, positives)
    at_k = 100 * float(is_positive[np.lexsort((is_positive, -odds))[:k]].mean())
    base_rate, chance = 100 * positives / count, chance_precision(positives, count)
    is_hard = labels.is_picked[is_counted & (labels.y != 0)].mean() > 0.5
    hit_rate = 100 * float((labels.y[labels.is_picked] == 0).mean()) if is_hard else None
    column = held.best_column(lambda scores: average_precision(is_positive, scores[:, 0]))
    return RankEstimate(
        average_precision(is_positive, odds), at_k, k, base_rate, chance, count, is_random, hit_rate, column
    )
