"""A number for each instance, and the interval that holds four in five."""

import numpy as np
import pyarrow as pa
from torch import Tensor

from pgcl_dist.answers.base import Answers
from pgcl_dist.heads.fitting import COVERAGE
from pgcl_dist.heads.targets import Number

DIGITS = 4  # of the labels' spread


class Values(Answers):
    """A given value is its own interval."""

    columns = ("id", "value", "low", "high")

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        target, scores = self.prompt.target, self.scorer(self.rows[positions])
        assert isinstance(target, Number)
        decimals = DIGITS - int(np.ceil(np.log10(target.log_unit or target.spread)))
        is_given, given = self.given(positions)
        cells = []
        for side in (0, -1, 1):
            cells.append(target.finish(scores + side * target.reach).numpy()[:, 0].round(decimals))
            cells[-1][is_given] = given[:, 0]
        return list(cells)

    def at_issue(self, scores: Tensor) -> Tensor:
        """Its distance from the usual value."""
        return scores.sign()

    def notes(self) -> list[str]:
        return [*super().notes(), f"About {COVERAGE:.0%} of the true values lie between low and high."]
