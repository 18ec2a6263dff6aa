"""The plain alternative beside every estimate: a rule that reads one named column.

Each fold chooses its column and its rule from its own training labels, so the choice is held out too.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from pgcl_dist.learner.quality import ColumnAnswers
from pgcl_dist.learner.targets import Target
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.columns import named_cells
from pgcl_dist.views.named import Category, Column

MAX_ROWS = 1000
"""The best single column is chosen on at most this many labels."""
MAX_OUTPUTS = 16
"""The rule on the best single column tells at most this many classes apart."""
SHORTLIST = 4  # the columns that get a whole rule
LABELS_PER_RANGE, MAX_RANGES = 10, 8  # of the rule for a number


class SingleColumn:
    """The named columns of the labelled instances `ids`, as percentiles among those."""

    def __init__(self, bank: Bank, ids: np.ndarray, ranks_first_class: bool = False) -> None:
        self.settings = bank.settings
        # No summary differs among the labels of a period that has only one.
        found = list(named_cells(bank, ids)) or [(Column("a constant"), np.zeros(len(ids)))]
        self.ranks_first_class = ranks_first_class
        self.columns = [column for column, _ in found]
        self.x = np.stack([_percentiles(cells) for _, cells in found], 1)

    def answer(self, target: Target, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> ColumnAnswers:
        """The answers for the positions `test`, from the labels `y` at the positions `train`."""
        train = train[~target.outliers(y[train], self.settings)]
        y = y[train]
        if self.ranks_first_class:
            return self._order(train, (y == 0)[:, None].astype(float), test)
        if target.classes(y) is not None:
            commonest = np.argsort(-np.bincount(y), kind="stable")[: min(len(np.unique(y)), MAX_OUTPUTS)]
            name, shares = self._rule(train, (y[:, None] == commonest).astype(float), test, len(commonest))
            return ColumnAnswers([name], commonest[shares.argmax(1)])
        if target.label_counts(y) is not None:
            return self._order(train, y, test)
        count = int(np.clip(len(y) // LABELS_PER_RANGE, 2, MAX_RANGES))
        name, scores = self._rule(train, target.encode(y, self.settings).double().numpy(), test, count)
        return ColumnAnswers([name], target.finish(torch.from_numpy(scores)).numpy())

    def _order(self, train: np.ndarray, flags: np.ndarray, test: np.ndarray) -> ColumnAnswers:
        """For each of `[n, labels]` flags, sort by the column that has the highest rank correlation."""
        x, is_known = self.x[train] - self.x[train].mean(0), ~np.isnan(flags)
        shares = np.nansum(flags, 0) / is_known.sum(0).clip(1)
        correlations = x.T @ np.where(is_known, flags - shares, 0) / (x.std(0)[:, None] + 1e-6)
        best = np.abs(correlations).argmax(0)
        scores = (self.x[test][:, best] - 0.5) * np.sign(correlations[best, np.arange(len(best))])
        # Ties go in a random order. Average precision would put their negatives first, which is unfair.
        ties = np.random.default_rng(test[:1]).random(scores.shape) / (4 * len(self.x))
        return ColumnAnswers([self.columns[place].title for place in best], scores + ties)

    def _rule(self, train: np.ndarray, y: np.ndarray, test: np.ndarray, count: int) -> tuple[str, np.ndarray]:
        """The best column, and for each of `test` the usual `y` in its category or its range of values."""
        kept = sample_ids(len(train), MAX_ROWS)
        train, y = train[kept], y[kept]
        name, groups = min(self._groupings(train, y, count), key=lambda each: _error(each[1][train], y))
        usual = np.median if y.shape[1] == 1 else np.mean  # the median has the least absolute error
        answers = np.tile(usual(y, 0), (len(test), 1))
        for group in np.intersect1d(groups[train], groups[test]):
            answers[groups[test] == group] = usual(y[groups[train] == group], 0)
        return name, answers

    def _groupings(self, train: np.ndarray, y: np.ndarray, count: int) -> Iterator[tuple[str, np.ndarray]]:
        """Columns, each with the group of every labelled row: its category, or one of `count` ranges."""
        order = self.x[train].argsort(0, kind="stable")
        x = np.take_along_axis(self.x[train], order, 0)
        for place in np.argsort(-_gains(x, y, order).max(0), kind="stable")[:SHORTLIST]:
            thresholds = _thresholds(x[:, place], y[order[:, place]], count)
            yield self.columns[place].title, thresholds.searchsorted(self.x[:, place])
        names = np.array([each.name if isinstance(each, Category) else "" for each in self.columns])
        for name in dict.fromkeys(filter(None, names.tolist())):
            has = self.x[:, names == name] > self.x[:, names == name].min(0)
            yield name, np.where(has.any(1), has.argmax(1), -1)


def _percentiles(cells: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their ranks."""
    _, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(cells))[places]


def _gains(x: np.ndarray, y: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`[n, columns]`: the fall in squared error from a cut after each row of the sorted columns `x`.

    `order` has their rows in `y`. scikit-learn's trees would add 1.5 s of importing to a run with few labels.
    """
    sizes = np.arange(1, len(x) + 1)[:, None]
    squares = sum(np.square((output - output.mean())[order].cumsum(0)) for output in y.T)
    return squares * len(x) / (sizes * (len(x) - sizes)).clip(1) * (np.diff(x, axis=0, append=x[-1:]) > 0)


def _thresholds(x: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Cut the sorted `[n]` values into at most `count` ranges, the best cut first."""
    cuts = [0, len(x)]
    for _ in range(count - 1):
        parts = (_gains(x[a:b, None], y[a:b], np.arange(b - a)[:, None]) for a, b in pairwise(cuts))
        if (gains := np.vstack(list(parts))).max() < 1e-9:
            break
        cuts = sorted([*cuts, int(gains.argmax()) + 1])
    return np.array([(x[cut - 1] + x[cut]) / 2 for cut in cuts[1:-1]])


def _error(groups: np.ndarray, y: np.ndarray) -> float:
    """The squared error of the groups' means, penalised for their number (generalised cross-validation)."""
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(places, output) for output in y.T], 1) / sizes[:, None]
    return float(np.square(y - means[places]).sum() + 1e-6) / max(len(y) - len(sizes), 1e-6) ** 2
