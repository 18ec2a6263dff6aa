"""Why an instance got its answer: the labelled ones most like it, and the views that decided."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.calibration import scoring_rows
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.targets import TARGETS
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank

COLUMNS = ["nearest_labelled", "deciding_views"]
NEAREST, DECIDING, MAX_COMPARED = 3, 3, 4096
LEAST_SHARE = 0.1


class Explainer:
    def __init__(self, scorer: Scorer, ids: InstanceIds, labels: LabelRows | None) -> None:
        """Without `labels`, as with a saved prompt, there are no nearest ones to name."""
        self.scorer, self.bank = scorer, with_tuned_weights(scorer.bank, scorer.prompt)
        chosen = sample_ids(len(labels.rows) if labels else 0, MAX_COMPARED)
        self.labelled = labels.rows[chosen] if labels else chosen
        self.labelled_vectors = torch.from_numpy(self.bank.weighted_rows(self.labelled))
        texts = label_texts(labels, chosen) if labels else []
        named = zip(ids.take(self.labelled).to_pylist(), texts, strict=True)
        self.names = pa.array([f"{name} ({text})" for name, text in named], pa.string())

    def cells(self, rows: np.ndarray, deciding_signs: Callable[[Tensor], Tensor]) -> list[pa.ChunkedArray]:
        """The two `COLUMNS` for the instances `rows`. `deciding_signs` is that of `Answers`."""
        parts = [rows[part] for part in row_chunks(len(rows), max(self.labelled_vectors.shape))]
        nearest, deciding = (
            map(self._nearest, parts),
            (self._deciding(part, deciding_signs) for part in parts),
        )
        return [pa.chunked_array(list(column), pa.string()) for column in (nearest, deciding)]

    def _nearest(self, rows: np.ndarray) -> pa.Array:
        similarity = torch.from_numpy(self.bank.weighted_rows(rows)) @ self.labelled_vectors.T
        similarity[torch.from_numpy(rows[:, None] == self.labelled)] = -torch.inf
        best = similarity.topk(min(NEAREST, len(self.labelled)))
        is_other = best.values.isfinite().numpy()
        return _joined(self.names.take(best.indices.numpy()[is_other]), is_other)

    def _deciding(self, rows: np.ndarray, deciding_signs: Callable[[Tensor], Tensor]) -> pa.Array:
        """For each row, the views (and the trees) that add most to the score of its answer."""
        scorer, bank = self.scorer, self.scorer.bank
        z, signs = scoring_rows(bank, rows), deciding_signs(scorer(rows))
        terms = (signs @ torch.tensor(scorer.prompt.weight) * z).split(bank.widths, 1)
        support = torch.stack(
            [term.sum(1) for term in (*terms, signs * scorer.tree_scores(rows, z))], 1
        ).clamp_min(0)
        best = (support / support.sum(1, keepdim=True).clamp_min(1e-12)).topk(min(DECIDING, support.shape[1]))
        is_kept = (best.values >= LEAST_SHARE).numpy()
        is_kept[:, 0] = best.values[:, 0] > 0
        views = pa.array([*bank.settings.views, "trees"]).take(best.indices.numpy()[is_kept])
        percents = pa.array((100 * best.values).round().int().numpy()[is_kept]).cast(pa.string())
        return _joined(pc.binary_join_element_wise(views, " ", percents, "%", ""), is_kept)


def with_tuned_weights(bank: Bank, prompt: FittedPrompt) -> Bank:
    """`bank` with the prompt's view weights as its prior, which `weighted_rows` then uses."""
    return replace(bank, prior=np.array([prompt.view_weights[view] for view in prompt.settings.views]))


def label_texts(labels: LabelRows, positions: np.ndarray | slice = slice(None)) -> list[str]:
    """The labels at these positions, as a person would write them."""
    return TARGETS[labels.target]().texts(labels.y[positions], labels.class_names)


def _joined(texts: pa.Array, is_kept: np.ndarray) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(np.append(0, is_kept.sum(1).cumsum()), texts), "; ")
