"""How much each named column, word and neighbour adds to an instance's score.

The effect of a column that the trees or a named view read is found by occlusion: the score, less the score
with that column at its usual value. The other views mix features and neighbours through the encoder and
through propagation. Their part of the score is shared out by a linear model of it, fitted without labels.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.graph.node_types import stored_as
from pgcl_dist.learner.calibration import scoring_rows
from pgcl_dist.learner.forest import tree_columns
from pgcl_dist.learner.prompt import Scorer
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, LazyRows, as_ids, local_mapper, read
from pgcl_dist.storage.arrays import CHUNK_VALUES
from pgcl_dist.views.bank import Bank, Views
from pgcl_dist.views.columns import columns_named, named_columns
from pgcl_dist.views.content import Input
from pgcl_dist.views.feature_names import feature_names
from pgcl_dist.views.features import Features
from pgcl_dist.views.named import Category, Column, NamedColumns, Word, as_built
from pgcl_dist.views.paths import sqrt_weighted_rows
from pgcl_dist.views.registry import views_of

SAMPLE_ROWS = 4096
"""A reason's "usually" comes from a sample of at most this many rows."""
SAMPLE_VALUES = 1 << 23  # that the linear model is fitted on
RIDGE, STEP = 0.5, 1e-3


@dataclass(eq=False)
class Source:
    """Columns that the prompt reads in one place."""

    columns: Sequence[Column | None]
    reasons: np.ndarray
    """`[columns]`: the number of the reason that each belongs to, or -1."""
    read: Callable[[np.ndarray], np.ndarray]
    """The `[n, columns]` cells of some instances, as the prompt reads them."""
    values: Callable[[np.ndarray], np.ndarray]
    """The same in the user's units."""
    sample: np.ndarray

    @cached_property
    def neutral(self) -> np.ndarray:
        """`[columns]`: what a cell becomes when its reason is removed. A word is left out."""
        cells = self.read(self.sample)[:, : len(self.columns)]
        is_category, is_word = (
            [isinstance(each, kind) for each in self.columns] for kind in (Category, Word)
        )
        neutral = np.where(is_category, cells.mean(0), 0)
        is_number = ~np.logical_or(is_category, is_word)
        neutral[is_number] = np.quantile(cells[:, is_number], 0.5, axis=0, method="lower")
        return neutral.astype(np.float32)

    @cached_property
    def usual(self) -> list[float]:
        """What a person is told is usual, for each column."""
        known = (cells[~np.isnan(cells)] for cells in np.ascontiguousarray(self.values(self.sample).T))
        pairs = zip(self.columns, known, strict=False)
        return [column.usual(cells) if column and len(cells) else np.nan for column, cells in pairs]

    @cached_property
    def spreads(self) -> np.ndarray:
        """`[columns]`: how far values typically lie from the usual one."""
        distances = np.abs(self.values(self.sample)[:, : len(self.columns)] - self.usual)
        return np.nansum(distances, 0) / (~np.isnan(distances)).sum(0).clip(1) + 1e-12


class Attribution:
    """The effects behind a scorer's scores. `signs`, `[n, outputs]`, always say which scores count."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.bank = scorer, scorer.bank
        self.sample = self.bank.sample(SAMPLE_ROWS)
        self.places: list[tuple[Source, list[int]]] = []
        """For each reason: the first source that has it, and its columns there."""
        self._numbers: dict[Hashable, int] = {}
        self._features = self._own_features()
        self._in_trees = self._tree_sources()
        self._in_bank = self._bank_sources()
        self._rest = None if self.bank.store.is_graph_set or self.bank.has_times else _LinearModel(self)

    def of_columns(self, ids: np.ndarray, signs: Tensor) -> np.ndarray:
        """`[n, reasons]`."""
        effects = self._through_trees(ids, signs)
        for source, occluded in self._in_bank:
            cells, weights = torch.from_numpy(source.read(ids)), signs @ occluded.weight
            whole = occluded.normalize(cells)
            for reason in np.unique(source.reasons[source.reasons >= 0]):
                own, without = np.flatnonzero(source.reasons == reason), cells.clone()
                without[:, own] = torch.from_numpy(source.neutral[own])
                effects[:, reason] += ((whole - occluded.normalize(without)) * weights).sum(1).numpy()
        if self._features and self._rest:
            source, axes = self._features
            x, is_named = source.read(ids), source.reasons >= 0
            slopes = signs.numpy() @ (axes @ self._rest.own_weight).T
            # The view `input` has rows of length 1, so a feature counts by its share of the row.
            lengths = np.linalg.norm((x - self._feature_mean) @ axes, axis=1, keepdims=True).clip(1e-6)
            shares = (x - source.neutral) * slopes / lengths
            np.add.at(effects.T, source.reasons[is_named], shares.T[is_named])
        return effects

    def of_neighbors(self, ids: np.ndarray, signs: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each of `ids`: its neighbours along positive edges, and their effects."""
        if not self._rest:
            return iter([(ids[:0], np.zeros(0))] * len(ids))
        return self._rest.neighbor_effects(ids, signs.numpy())

    def unnamed_scores(self, ids: np.ndarray) -> Tensor:
        """The `[n, outputs]` scores, but for a constant, with every occluded column at its neutral value."""
        prompt, rows = self.scorer.prompt, scoring_rows(self.bank, ids)
        weight = torch.tensor(prompt.weight)
        for _, occluded in self._in_bank:
            weight[:, occluded.channels] = 0
        scores = rows @ weight.T
        if forest := prompt.forest:
            x = tree_columns(self.scorer.columns, forest.sketch, ids, rows)
            reasons, neutral = self._in_trees
            x[:, reasons >= 0] = neutral[reasons >= 0]
            scores += forest.scale * prompt.target.leaf_scores(forest.means(x))
        return scores

    def _through_trees(self, ids: np.ndarray, signs: Tensor) -> np.ndarray:
        forest, leaf_scores = self.scorer.prompt.forest, self.scorer.prompt.target.leaf_scores
        if forest is None:
            return np.zeros((len(ids), len(self.places)), np.float32)
        x = tree_columns(self.scorer.columns, forest.sketch, ids, scoring_rows(self.bank, ids))
        means = forest.means(x)
        weights = forest.scale * signs * (leaf_scores(means + STEP) - leaf_scores(means)) / STEP
        return forest.occlusion(x, *self._in_trees, weights.numpy(), len(self.places))

    def _add(self, columns: Sequence[Column | None], read: Callable, values: Callable) -> Source:
        sample = self.bank.sample(min(SAMPLE_ROWS, max(SAMPLE_VALUES // len(columns), 64)))
        source = Source(columns, np.full(len(columns), -1), read, values, sample)
        for place, column in enumerate(columns):
            if column:
                reason = source.reasons[place] = self._numbers.setdefault(column.key, len(self.places))
                if reason == len(self.places):
                    self.places.append((source, []))
                if self.places[reason][0] is source:
                    self.places[reason][1].append(place)
        return source

    def _add_named(self, named: NamedColumns) -> Source:
        return self._add(named.columns, lambda ids: read(named.described, ids).numpy(), named.values)

    def _own_features(self) -> tuple[Source, np.ndarray] | None:
        """A node's scaled features, and the `[features, channels]` axes of the view `input`."""
        bank, store = self.bank, self.bank.store
        if (
            store.is_graph_set
            or bank.has_times
            or (kind := store.type_named(bank.settings.type)).is_structural
        ):
            return None
        built, view = as_built(self.with_input, Input)
        features, names = Features(view), feature_names(store)
        chosen, self._feature_mean = np.arange(store.num_features)[kind.columns], features.mean

        def values(ids: np.ndarray) -> np.ndarray:
            return names.values(stored_as(False, store.x[ids][:, kind.columns]), chosen)

        source = self._add(
            names.columns[kind.columns], lambda ids: features.dense_rows(ids) + features.mean, values
        )
        return source, built.statistics["input.axes"]

    @cached_property
    def with_input(self) -> Bank:
        """The bank, on a source that can build `input` even if a saved prompt has no statistics for it."""
        bank = self.bank
        if "input.axes" in bank.statistics:
            return bank
        return replace(bank, source=Views(bank.store, bank.source.embeddings, None, bank.source.mapper))

    def _tree_sources(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column of the trees: its reason or -1, and its neutral value."""
        forest = self.scorer.prompt.forest
        starts = np.cumsum([0, *(block.shape[1] for block in self.scorer.columns)])
        width = starts[-1] + (forest.sketch.shape[1] if forest else 0)
        reasons, neutral = np.full(width, -1), np.zeros(width, np.float32)
        for view, start in zip(columns_named(forest.columns if forest else []), starts, strict=False):
            if named := named_columns(self.bank, view):
                source, own = self._add_named(named), slice(start, start + len(named.columns))
                reasons[own], neutral[own] = source.reasons, source.neutral
        return reasons, neutral

    def _bank_sources(self) -> list[tuple[Source, "_Occluded"]]:
        found, ends = [], np.cumsum(self.bank.widths)
        for view, width, end in zip(views_of(self.bank.settings), self.bank.widths, ends, strict=True):
            if named := named_columns(self.bank, view):
                channels = slice(end - width, end)
                weight = torch.tensor(self.scorer.prompt.weight[:, channels])
                occluded = _Occluded(named.view.normalizer(named.described), channels, weight)
                found.append((self._add_named(named), occluded))
        return found


@dataclass(frozen=True)
class _Occluded:
    """The way from a named view's columns to the scores."""

    normalize: Callable[[Tensor], Tensor]
    channels: slice
    weight: Tensor


class _LinearModel:
    """Models a node's unnamed scores as a term of its own features plus the mean of its neighbours' messages.

    A message is linear in the neighbour's features, in its scores, and in the mean scores of its other
    neighbours. The last is what a node of another type, or one that links unlike nodes, passes on.
    """

    def __init__(self, attribution: Attribution) -> None:
        bank, sample = attribution.bank, attribution.sample
        self.store, mapper = bank.store, local_mapper(bank.store.num_nodes)
        self.adjacency = adjacency = Adjacency(self.store.indptr, self.store.indices, mapper)
        y = attribution.unnamed_scores(sample)
        centred = partial(_centred_scores, attribution, y.mean(0))
        self.scores = mapper.collect(
            LazyRows(centred, len(bank), max(attribution.scorer.prompt.weight.shape))
        )
        self.around = mapper.collect(adjacency.neighbor_mean(self.scores, is_weighted=False))
        self.shares = (1 / np.diff(self.store.indptr).clip(1)).astype(np.float32)[:, None]

        has_own = not self.store.type_named(bank.settings.type).is_structural
        own = [attribution.with_input.source.view(bank.settings, Input).rows] if has_own else []
        others = (Input.of(kind.name) for kind in self.store.types if kind.name != bank.settings.type)
        read_by_bank = (view for view in others if f"{view.name}.axes" in bank.statistics)
        self.inputs = [*own, *(bank.source.view(bank.settings, view).rows for view in read_by_bank)]

        def mean(rows: np.ndarray) -> np.ndarray:
            return read(adjacency.neighbor_mean(rows), sample).double().numpy()

        blocks = [*(rows[sample] for rows in own), *map(mean, self.inputs)]
        x = np.hstack([np.zeros((len(sample), 0)), *blocks])
        passed = mean(self.scores), mean(self.around) - self.scores[sample] * mean(self.shares)
        self.scales, weight = _fit(x, np.stack(passed, 2), y.double().numpy())
        weights = np.split(weight, np.cumsum([block.shape[1] for block in blocks]))[:-1]
        self.own_weight, self.weights = weights[0] if own else weight[:0], weights[len(own) :]
        start = len(self.own_weight)
        self.usual_message = x.mean(0)[start:] @ weight[start:] + np.stack(passed, 2).mean(0) @ self.scales

    def neighbor_effects(self, ids: np.ndarray, signs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        ends = self.adjacency.degrees(ids).cumsum() * max(signs.shape[1], 64)
        for part in np.split(np.arange(len(ids)), np.flatnonzero(np.diff(ends // CHUNK_VALUES)) + 1):
            edges = sqrt_weighted_rows(self.store, None, ids[part])
            owners, neighbors = part.repeat(np.diff(edges.indptr)), edges.indices
            passed = self.around[neighbors] - self.scores[ids[owners]] * self.shares[neighbors]
            messages = self.scales[0] * self.scores[neighbors] + self.scales[1] * passed - self.usual_message
            for rows, weight in zip(self.inputs, self.weights, strict=True):
                messages += rows[neighbors] @ weight
            weights = self.adjacency.scale[neighbors]
            effects = (messages * signs[owners]).sum(1) * weights / np.bincount(owners, weights)[owners]
            cuts = edges.indptr[1:-1]
            yield from zip(np.split(neighbors, cuts), np.split(effects, cuts), strict=True)


def _centred_scores(attribution: Attribution, mean: Tensor, index: Index) -> Tensor:
    """Zero for nodes of other types."""
    store, ids = attribution.bank.store, as_ids(index, len(attribution.bank))
    scores, is_own = (
        torch.zeros(len(ids), len(mean)),
        np.array(store.is_of(attribution.bank.settings.type, ids)),
    )
    scores[is_own] = attribution.unnamed_scores(ids[is_own]) - mean
    return scores


def _fit(x: np.ndarray, shared: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression of `y` on `[n, d]` `x`, and on `[n, outputs, k]` `shared` with a weight for each `k`.

    Returns those `[k]` weights and the `[d, outputs]` ones of `x`. It regresses on `x` first (Frisch-Waugh).
    """
    x, both = x - x.mean(0), np.concatenate([shared, y[:, :, None]], 2)
    flat = (both - both.mean(0)).reshape(len(x), -1)
    weights = np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T @ flat)
    residuals = (flat - x @ weights).reshape(-1, both.shape[2])
    scales = np.linalg.lstsq(residuals[:, :-1], residuals[:, -1], rcond=1e-3)[0]
    return scales, weights.reshape(-1, *both.shape[1:]) @ np.append(-scales, 1)
