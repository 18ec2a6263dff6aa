"""A random forest that scikit-learn grows. It is kept as plain arrays, so that it needs no pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.rows import read

TREES, MIN_LEAF_SIZE = 128, 2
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
    x: np.ndarray, y: np.ndarray, columns: list[str], sketch: np.ndarray
) -> tuple[Forest, Tensor]:
    """Fit a forest from `[n, columns]` to `[n, outputs]`. Returns it with its out-of-bag predictions."""
    from sklearn.ensemble import RandomForestRegressor

    max_leaves = MAX_LEAF_VALUES // (TREES * y.shape[1])
    grown = RandomForestRegressor(
        TREES,
        max_features="sqrt",
        min_samples_leaf=MIN_LEAF_SIZE,
        max_leaf_nodes=max_leaves if max_leaves < len(y) else None,
        max_samples=min(len(y), MAX_ROWS_PER_TREE),
        oob_score=lambda *_: 0.0,  # only the answers are wanted
        n_jobs=torch.get_num_threads() if len(y) > 500 else None,
        random_state=0,
    ).fit(x, y if y.shape[1] > 1 else y[:, 0])
    forest = Forest(columns, sketch, *_flattened([each.tree_ for each in grown.estimators_]), y.mean(0))
    return forest, torch.tensor(grown.oob_prediction_.reshape(y.shape), dtype=torch.float32)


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
