"""A random forest that scikit-learn grows. It is kept as plain arrays, so that it needs no pickle."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.ops.jit import kernel, parallel_kernel
from pgcl_dist.ops.rows import read

MAX_ROWS_PER_TREE, MAX_LEAF_VALUES = 4096, 1 << 22
ARRAYS = ("sketch", "roots", "splits", "thresholds", "leaves", "label_mean")
_BLOCK = 256  # rows that go through one tree before the next is read


@dataclass(frozen=True)
class Forest:
    columns: list[str]
    """The plain views that it reads, in order."""
    sketch: np.ndarray
    """`[channels, k]`: principal axes of the bank, which give the trees `k` more columns."""
    roots: np.ndarray
    splits: np.ndarray
    """`[nodes, 3]`: the column, then the node for values up to the threshold and that for the rest. A
    negative node, here or in `roots`, is the leaf `~node`."""
    thresholds: np.ndarray
    leaves: np.ndarray
    """`[leaves, outputs]`."""
    label_mean: np.ndarray
    """`[outputs]`. The forest's score is measured from that of this mean."""
    scale: float = 1.0
    """Its weight in the prompt's scores."""

    def means(self, x: np.ndarray) -> Tensor:
        """`[n, outputs]`: the mean over the trees of the leaf that each row of `tree_columns` falls in."""
        sums = np.zeros((len(x), self.leaves.shape[1]), np.float32)
        arrays = [np.array(each) for each in (self.roots, self.splits, self.thresholds, self.leaves)]
        _add_leaves(*arrays, x, sums)
        return torch.from_numpy(sums) / len(self.roots)

    def occlusion(
        self, x: np.ndarray, groups: np.ndarray, neutral: np.ndarray, weights: np.ndarray, num_groups: int
    ) -> np.ndarray:
        """`[n, groups]`: by how much `means` falls when a group's columns are set to their `neutral` values.

        `groups` has each column's, or -1. `weights`, `[n, outputs]`, turn the means into one number a row.
        """
        falls = np.zeros((len(x), num_groups), np.float32)
        arrays = [np.array(each) for each in (self.roots, self.splits, self.thresholds, self.leaves)]
        _add_falls(*arrays, x, groups, neutral, np.ascontiguousarray(weights, np.float32), falls)
        return falls / len(self.roots)

    def check(self, num_columns: int) -> None:
        """Raise ValueError unless every index is in range and every descent ends.

        The kernel checks neither.
        """
        columns, children = self.splits[:, 0], self.splits[:, 1:]
        nodes = np.concatenate([self.roots, children.ravel()])
        if not (
            len(self.thresholds) == len(self.splits)
            and ((columns >= 0) & (columns < num_columns)).all()
            and ((nodes >= -len(self.leaves)) & (nodes < len(self.splits))).all()
            and ((children < 0) | (children > np.arange(len(children))[:, None])).all()
        ):
            raise ValueError("its trees do not fit its columns")


def tree_columns(columns: list[np.ndarray], sketch: np.ndarray, ids: np.ndarray, rows: Tensor) -> np.ndarray:
    """The `[n, columns]` input of the trees for the instances `ids`. `rows` are their rows in the bank."""
    return torch.hstack([*(read(block, ids) for block in columns), rows @ torch.tensor(sketch)]).numpy()


def grow_forest(
    x: np.ndarray, y: np.ndarray, columns: list[str], sketch: np.ndarray, settings: PromptSettings
) -> tuple[Forest, Tensor]:
    """Fit a forest from `[n, columns]` to `[n, outputs]`. Returns it with its out-of-bag predictions.

    The trees are bagged here. With few labels `RandomForestRegressor` spends most of its time on checking and
    cloning, and an estimate grows ten forests.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    max_leaves = max(MAX_LEAF_VALUES // (settings.trees * y.shape[1]), 2)
    x, targets = np.ascontiguousarray(x, np.float32), y.astype(np.float64)

    def grow(seed: int) -> tuple[Any, np.ndarray]:
        random = np.random.RandomState(np.random.PCG64(seed))
        counts = np.bincount(random.randint(len(y), size=min(len(y), MAX_ROWS_PER_TREE)), minlength=len(y))
        tree = DecisionTreeRegressor(
            max_features="sqrt",
            min_samples_leaf=settings.leaf_size,
            max_leaf_nodes=max_leaves if max_leaves < len(y) else None,
            random_state=random,
        )
        with config_context(skip_parameter_validation=True):
            return tree.fit(x, targets, counts.astype(np.float64), check_input=False).tree_, counts == 0

    with ThreadPoolExecutor(torch.get_num_threads() if len(y) > 500 else 1) as pool:
        trees, left_out = zip(*pool.map(grow, range(settings.trees)), strict=True)
    sums, counts = np.zeros(y.shape), np.sum(left_out, 0)[:, None]
    for tree, is_left_out in zip(trees, left_out, strict=True):
        sums[is_left_out] += tree.value[tree.apply(x[is_left_out]), :, 0]
    out_of_bag = np.where(counts, sums / counts.clip(1), y.mean(0))
    forest = Forest(columns, sketch, *_flattened(list(trees)), y.mean(0))
    return forest, torch.tensor(out_of_bag, dtype=torch.float32)


def _flattened(trees: list[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`roots`, `splits`, `thresholds` and `leaves`."""
    counts = [tree.node_count for tree in trees]
    starts = np.cumsum([0, *counts[:-1]])
    left, right, columns, exact, values = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    is_split = left >= 0
    number = np.where(is_split, is_split.cumsum() - 1, -(~is_split).cumsum()).astype(np.int32)
    children = [number[(child + np.repeat(starts, counts))[is_split]] for child in (left, right)]
    # Rounded up, a threshold could reach the next float32 value and send it the wrong way.
    near = exact[is_split].astype(np.float32)
    thresholds = np.where(near > exact[is_split], np.nextafter(near, np.float32(-np.inf)), near)
    splits = np.stack([columns[is_split].astype(np.int32), *children], 1)
    return number[starts], splits, thresholds, values[~is_split, :, 0].astype(np.float32)


@parallel_kernel
def _add_leaves(
    roots: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    x: np.ndarray,
    sums: np.ndarray,
) -> None:
    for block in prange(-(-len(x) // _BLOCK)):
        first: Any = np.int64(block) * _BLOCK
        count = min(_BLOCK, len(x) - first)
        nodes, waiting = np.empty(count, np.int32), np.empty(count, np.int32)
        for root in roots:
            nodes[:], num_waiting = root, count if root >= 0 else 0
            for row in range(num_waiting):
                waiting[row] = row
            # A level at a time and without a branch, since no processor can guess a tree's turns.
            while num_waiting:
                kept = 0
                for place in range(num_waiting):
                    row = waiting[place]
                    node = nodes[row]
                    node = splits[node, 1 + (x[first + row, splits[node, 0]] > thresholds[node])]
                    nodes[row], waiting[kept] = node, row
                    kept += node >= 0
                num_waiting = kept
            for row in range(count):
                for output in range(sums.shape[1]):
                    sums[first + row, output] += leaves[~nodes[row], output]


@kernel
def _add_falls(
    roots: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    x: np.ndarray,
    groups: np.ndarray,
    neutral: np.ndarray,
    weights: np.ndarray,
    falls: np.ndarray,
) -> None:
    """A group changes a row's path only from the first split that it turns the other way."""
    seen, visit = np.full(falls.shape[1], -1), 0
    for row in range(len(x)):
        for root in roots:
            leaf, node, visit = root, root, visit + 1
            while leaf >= 0:
                leaf = splits[leaf, 1 + (x[row, splits[leaf, 0]] > thresholds[leaf])]
            while node >= 0:
                column = splits[node, 0]
                group, turn = groups[column], x[row, column] > thresholds[node]
                if group >= 0 and seen[group] != visit and turn != (neutral[column] > thresholds[node]):
                    seen[group], other = visit, node
                    while other >= 0:
                        asked = splits[other, 0]
                        value = neutral[asked] if groups[asked] == group else x[row, asked]
                        other = splits[other, 1 + (value > thresholds[other])]
                    for output in range(leaves.shape[1]):
                        falls[row, group] += weights[row, output] * (
                            leaves[~leaf, output] - leaves[~other, output]
                        )
                node = splits[node, 1 + turn]
