"""Classes that are described in words: the part of a prompt that their texts give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.feature_files import TEXT
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.blend import LinearPart
from pgcl_dist.ops.rows import read, sample_ids
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.vectors import SmoothedText, TextComponents

MEASURED_ROWS = 8192
DEFAULT_DISTANCE = 0.7  # for a type whose nodes have no text of their own to measure it by


def embed_texts(store: GraphStore, texts: Sequence[str]) -> np.ndarray:
    """`[texts, width]`, of length 1, by the store's own text model."""
    model = load_preparation(store.path).text_model if TEXT in store.vectors else None
    if model is None:
        raise PGCLError(
            f"{store.name} has no text model, so it cannot be compared with a text. Import it again "
            "with --text-model, such as sentence-transformers/all-MiniLM-L6-v2. Add --like ENCODER to keep "
            "using the encoder that you have."
        )
    return model.embed(texts, as_queries=True)


def text_scores(bank: Bank, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`weight` `[texts, channels]` and `bias`, which turn `bank.rows` into cosines with these embeddings.

    They are those of a node's smoothed embedding, up to a factor of its own. The view has lost how far a
    node lies from the mean of all, so every node is taken to lie at the usual distance.
    """
    if SmoothedText.name not in bank.settings.views:
        raise PGCLError(f"A text is compared with the view '{SmoothedText.name}'. Add it to prompt.views.")
    place, widths = bank.settings.views.index(SmoothedText.name), bank.widths
    mean, axes = (bank.statistics[f"{TextComponents.name}.{step}"] for step in ("mean", "axes"))
    own = bank.store.vectors[TEXT].rows
    known = read(own, nodes := sample_ids(len(own), MEASURED_ROWS)).numpy()
    has_both = known.any(1) & bank.store.is_of(bank.settings.type, nodes)
    along = ((known - mean) @ axes * read(bank.blocks[place], nodes).numpy()).sum(1)[has_both]
    weight = np.zeros((len(embeddings), sum(widths)), np.float32)
    distance = along.mean() if len(along) else DEFAULT_DISTANCE
    weight[:, sum(widths[:place]) :][:, : widths[place]] = distance * embeddings @ axes
    return weight, embeddings @ mean


@dataclass(frozen=True)
class Described:
    """`[classes, channels]` and `[classes]`: from a bank's rows to their cosine with each class's text."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def by(cls, bank: Bank, embeddings: np.ndarray) -> "Described":
        return cls(*(torch.as_tensor(each, dtype=torch.float32) for each in text_scores(bank, embeddings)))

    def one_versus_rest(self, num_classes: int) -> "Described":
        """For a text of the first class alone. The other classes score zero, as an average instance does."""
        weight = torch.vstack([self.weight, self.weight.new_zeros(num_classes - 1, self.weight.shape[1])])
        return Described(weight, torch.zeros(num_classes))

    def part(self, bank: Bank, held_out_ids: Sequence[int] | np.ndarray) -> LinearPart:
        """As a part for stacking. It has read no label, so its scores count as held out."""
        scores = torch.addmm(self.bias, bank.rows(np.asarray(held_out_ids)), self.weight.T)
        return LinearPart(self.weight, self.bias, scores, bank.settings.text_weight)
