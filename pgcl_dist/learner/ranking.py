"""The learner as `rank` uses it: one class is looked for, and negatives may be few or missing."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.graph.ids import ids_of
from pgcl_dist.learner.adaptive import fit_ridge
from pgcl_dist.learner.blend import LinearPart
from pgcl_dist.learner.described import Described
from pgcl_dist.learner.fitting import OWN_FEATURES, UNLABELLED_ROWS, Learner
from pgcl_dist.learner.prompt import FittedPrompt, PseudoNegatives
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank

MAX_PSEUDO_NEGATIVES = 2000
"""The most unlabelled rows that `rank` takes as negatives, unless `prompt.pseudo_negatives` is larger."""


class RankingLearner(Learner):
    """Adds two parts that score the first class against all the rest.

    A few positives move the head's weights too little off the views that say nothing of them. Ridge
    regression weights the views anew, and a plain prototype reads the instances' own features alone.
    """

    weighs_classes_alike = True

    def other_parts(self, ids: np.ndarray, y: np.ndarray, held: np.ndarray) -> list[LinearPart]:
        bank, is_positive = self.bank, torch.from_numpy(y == 0)
        if self.described or bank.settings.is_papers or min(is_positive.sum(), (~is_positive).sum()) < 2:
            return super().other_parts(ids, y, held)
        flags = is_positive.float()[:, None]
        ridge = fit_ridge(bank, ids, (flags - flags.mean()) / flags.std())
        found = [(ridge.weight[0], ridge.held_out[:, 0])]
        is_own = torch.from_numpy(np.repeat(np.isin(bank.settings.views, OWN_FEATURES), bank.widths))
        if is_own.any():
            found.append(_mean_difference(bank.rows(ids) * is_own, is_positive))
        first, parts = torch.eye(len(self.names))[0], []
        for weight, held_out in found:
            mean, scale = held_out.mean(), first / held_out.std().clamp_min(1e-6)
            scores = (held_out[held, None] - mean) * scale
            parts.append(
                LinearPart(scale[:, None] * weight, -mean * scale, scores, bank.settings.rank_weight)
            )
        return parts


def _mean_difference(rows: Tensor, is_positive: Tensor) -> tuple[Tensor, Tensor]:
    """The positives' mean row less the others', and each row's `[n]` score had it been left out."""
    means = [rows[is_own].mean(0) for is_own in (is_positive, ~is_positive)]
    weight, count = means[0] - means[1], torch.where(is_positive, is_positive.sum(), (~is_positive).sum())
    own_share = (rows * (rows - torch.where(is_positive[:, None], means[0], means[1]))).sum(1) / (count - 1)
    return weight, rows @ weight - torch.where(is_positive, own_share, -own_share)


@dataclass(frozen=True)
class PositiveUnlabelled:
    """How to rank by the first class of some labels, which may have few negatives or none.

    If they are few, random unlabelled instances are added as one more class, the pseudo-negatives. The
    positives among those lower all scores alike (Elkan and Noto, 2008), which leaves the order.
    """

    learner: Learner
    labels: LabelRows
    ids: np.ndarray
    y: np.ndarray
    """The labels, and after them the pseudo-negatives."""

    @classmethod
    def of(cls, bank: Bank, labels: LabelRows, described: Described | None = None) -> "PositiveUnlabelled":
        """`described` is the text of the first class, which then needs no positives."""
        settings, names, others = bank.settings, labels.class_names, labels.rows[:0]
        positives = int((labels.y == 0).sum())
        if positives and lacks_negatives(labels, settings.enough_negatives):
            count = max(settings.pseudo_negatives, min(10 * positives, MAX_PSEUDO_NEGATIVES))
            free = np.setdiff1d(bank.sample(UNLABELLED_ROWS), labels.rows)
            others = np.random.default_rng(0).permutation(free)[:count]
        ids, y = np.append(labels.rows, others), np.append(labels.y, np.full(len(others), len(names)))
        names = [*names, ""] if len(others) or not positives else names
        # Pseudo-negatives are not labels, so they must not weaken the shrinkage.
        shrinkage = settings.shrinkage * max(len(ids), 1) / max(len(labels.rows), 1)
        # Refinement would pull a rare class's prototype toward the common classes.
        bank = replace(bank, settings=replace(settings, shrinkage=shrinkage, refinement=0))
        described = described and described.one_versus_rest(len(names))
        return cls(RankingLearner(bank, names, described=described), labels, ids, y)

    def fit(self) -> FittedPrompt:
        prompt, bank = replace(self.learner.fit(self.ids, self.y), is_ranking=True), self.learner.bank
        assert prompt.calibration is not None
        positions, scores = prompt.calibration.held_out_positions, prompt.calibration.held_out_scores
        (own,) = np.nonzero(positions >= len(self.labels.rows))
        if bank.has_times or not len(rows := self.ids[positions[own]]):
            return prompt
        both = torch.stack([prompt.scorer(bank)(rows), scores[own]]).numpy()
        return replace(
            prompt, pseudo_negatives=PseudoNegatives(ids_of(bank.store).take(rows).to_pylist(), both)
        )


def lacks_negatives(labels: LabelRows, enough: int) -> bool:
    """Whether pseudo-negatives are needed.

    Negatives picked from the top of a list are not typical, so do not count.
    """
    return bool(((labels.y != 0) & ~labels.is_picked).sum() < np.clip((labels.y == 0).sum(), 1, enough))
