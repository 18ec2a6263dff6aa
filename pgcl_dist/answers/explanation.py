"""Why an instance got its answer: its columns, words and neighbours, similar labelled rows, and the views."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from pgcl_dist.answers.attribution import Attribution, Source
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.calibration import scoring_rows
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.targets import TARGETS, SeveralLabels, rounded
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.timed_rows import with_times
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.columns import Summary
from pgcl_dist.views.named import Category

REASON_COLUMNS = ["reasons", "neighbours"]
COLUMNS = ["nearest_labelled", "deciding_views", *REASON_COLUMNS]
NEAREST, DECIDING, MAX_COMPARED = 3, 3, 4096
LEAST_SHARE = 0.1
MAX_REASONS = 4
"""The most reasons that one answer gets."""
MAX_NEIGHBORS = 3
"""The most neighbours that are named beside one answer."""
MAX_LABELS = 3
"""If a row has several labels, at most this many of them get reasons."""
LEAST_OF_LARGEST = 0.2
"""A reason is named only if its effect is at least this share of the row's largest effect."""
LEAST_OF_SPREAD = 0.03
"""A reason is named only if its effect is at least this share of the standard deviation of the scores."""
GIVEN = "your label"


class Reasons:
    """Puts the largest effects behind each answer into the user's own terms."""

    def __init__(self, scorer: Scorer, ids: InstanceIds, labels: LabelRows | None) -> None:
        self.scorer, self.ids, self.attribution = scorer, ids, Attribution(scorer)
        self.label_of = dict(zip(labels.rows.tolist(), label_texts(labels), strict=True)) if labels else {}
        spread = scorer(self.attribution.sample).var(0, correction=0).mean().sqrt().item()
        self.least = max(LEAST_OF_SPREAD * spread, 1e-6)

    def cells(
        self, rows: np.ndarray, deciding_signs: Callable[[Tensor], Tensor], min_confidence: float
    ) -> list[pa.Array]:
        """The `REASON_COLUMNS` for the instances `rows`. `deciding_signs` is that of `Answers`."""
        owners, signs, titles = self._questions(self.scorer(rows), deciding_signs, min_confidence)
        found: list[list[list[str]]] = [[[] for _ in rows] for _ in REASON_COLUMNS]
        for part in row_chunks(
            len(owners), max(len(self.attribution.places), *self.scorer.prompt.weight.shape)
        ):
            asked = rows[owners[part]], signs[part]
            for cells, named in zip(found, (self._columns(*asked), self._neighbors(*asked)), strict=True):
                for owner, title, texts in zip(owners[part], titles[part], named, strict=True):
                    cells[owner] += [title + "; ".join(texts)] * bool(texts)
        for place, row in enumerate(rows.tolist()):
            if row in self.label_of:
                found[0][place], found[1][place] = [GIVEN], []
        return [pa.array([" | ".join(cell) for cell in cells], pa.string()) for cells in found]

    def _questions(
        self, scores: Tensor, deciding_signs: Callable[[Tensor], Tensor], min_confidence: float
    ) -> tuple[np.ndarray, Tensor, list[str]]:
        """What to explain: positions among the rows, each with its signs and the words that introduce it."""
        target, names = self.scorer.prompt.target, self.scorer.prompt.class_names
        if not isinstance(target, SeveralLabels):
            return np.arange(len(scores)), deciding_signs(scores), [""] * len(scores)
        best = target.finish(scores).topk(min(MAX_LABELS, len(names)))
        is_given = torch.from_numpy(rounded(best.values.numpy()) >= (min_confidence or target.cutoff))
        labels = best.indices[is_given]
        return (
            is_given.nonzero()[:, 0].numpy(),
            torch.eye(len(names))[labels],
            [f"{names[i]}: " for i in labels],
        )

    def _columns(self, rows: np.ndarray, signs: Tensor) -> list[list[str]]:
        effects = torch.from_numpy(self.attribution.of_columns(rows, signs))
        best = effects.topk(min(2 * MAX_REASONS, effects.shape[1]))  # some have nothing to say
        values_in = cache(lambda source: source.values(rows))
        found = []
        for row, (sizes, reasons) in enumerate(zip(best.values.tolist(), best.indices.tolist(), strict=True)):
            texts: list[str] = []
            least = self.least
            for size, reason in zip(sizes, reasons, strict=True):
                if size < least or len(texts) == MAX_REASONS:
                    break
                source, places = self.attribution.places[reason]
                if text := _reason(source, places, values_in(source)[row]):
                    texts.append(text)
                    least = max(least, LEAST_OF_LARGEST * size)
            found.append(texts)
        return found

    def _neighbors(self, rows: np.ndarray, signs: Tensor) -> list[list[str]]:
        chosen = []
        for neighbors, effects in self.attribution.of_neighbors(rows, signs):
            best = np.argsort(-effects, kind="stable")[:MAX_NEIGHBORS]
            least = max(self.least, LEAST_OF_LARGEST * effects.max(initial=0))
            chosen.append(neighbors[best[effects[best] >= least]].tolist())
        nodes = np.array(sorted(set().union(*chosen)), np.int64)
        names = dict(zip(nodes.tolist(), self.ids.take(nodes).to_pylist(), strict=True))
        store = self.scorer.bank.store
        for node, name in names.items():
            kind = "" if store.node_types is None else store.types[store.node_types[node]].name + " "
            names[node] = kind + name + (f" ({self.label_of[node]})" if self.label_of.get(node) else "")
        return [[names[node] for node in own] for own in chosen]


def _reason(source: Source, places: list[int], values: np.ndarray) -> str | None:
    """One instance's reason, from its `[columns]` values. Of a column's categories, it is the one it has.

    Of several summaries of the same events, it is the most unusual.
    """
    place, first = places[0], source.columns[places[0]]
    if isinstance(first, Category):
        place = places[int(values[places].argmax())]
    elif isinstance(first, Summary):
        distances = np.abs(values[places] - np.take(source.usual, places)) / source.spreads[places]
        place = places[int(np.nan_to_num(distances).argmax())]
    column = source.columns[place]
    return column.reason(float(values[place]), source.usual[place]) if column else None


class Explainer:
    """Names the labelled rows most like an instance, and the views that decided."""

    def __init__(self, scorer: Scorer, ids: InstanceIds, labels: LabelRows | None) -> None:
        """Without `labels`, as with a saved prompt, there are no nearest ones to name."""
        self.scorer, self.bank = scorer, with_tuned_weights(scorer.bank, scorer.prompt)
        chosen = sample_ids(len(labels.rows) if labels else 0, MAX_COMPARED)
        self.labelled = labels.rows[chosen] if labels else chosen
        self.labelled_vectors = torch.from_numpy(self.bank.weighted_rows(self.labelled))
        texts = label_texts(labels, chosen) if labels else []
        keys = with_times(pa.table({"id": ids.take(self.labelled)}), ids, self.labelled).to_pylist()
        named = zip((" at ".join(key.values()) for key in keys), texts, strict=True)
        self.names = pa.array([f"{name} ({text})" for name, text in named], pa.string())

    def cells(self, rows: np.ndarray, deciding_signs: Callable[[Tensor], Tensor]) -> list[pa.ChunkedArray]:
        """The first two `COLUMNS` for the instances `rows`. `deciding_signs` is that of `Answers`."""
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
