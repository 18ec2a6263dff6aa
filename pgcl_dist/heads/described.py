"""Classes that are described in words: the part of a prompt that needs no label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.heads.blend import Linear
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.text_scores import text_scores

USUAL_SCALE = 12.0  # of cosines with a text, which differ far less than those with a prototype


@dataclass(frozen=True)
class Described:
    """`[classes, channels]` and `[classes]`: from a bank's rows to their cosine with each class's text."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def by(cls, bank: Bank, embeddings: np.ndarray) -> "Described":
        return cls(*(torch.as_tensor(each, dtype=torch.float32) for each in text_scores(bank, embeddings)))

    def against_the_usual(self, num_classes: int) -> "Described":
        """For the text of the first class alone. The others score as an average instance does for it."""
        weight = torch.vstack([self.weight, self.weight.new_zeros(num_classes - 1, self.weight.shape[1])])
        return Described(weight, torch.zeros(num_classes))

    def part(self, bank: Bank, held_out_ids: Sequence[int] | np.ndarray) -> Linear:
        scores = torch.addmm(self.bias, bank.rows(np.asarray(held_out_ids)), self.weight.T)
        return Linear(self.weight, self.bias, scores, USUAL_SCALE)
