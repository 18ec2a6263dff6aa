import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist import PGCLError
from pgcl_dist.evaluation.episodes import folds_of
from pgcl_dist.tables.label_tables import LabelRows


def labels_of(sizes):
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return LabelRows(3 * np.arange(len(y)), y, [f"class {index}" for index in range(len(sizes))], y[:0], 0)


@given(st.lists(st.integers(1, 23), max_size=4))
def test_every_label_is_held_out_within_five_folds_but_a_lone_one(more_sizes):
    sizes = np.array([5, 2, *more_sizes])
    labels = labels_of(sizes)
    folds = folds_of(labels, 12, seed=0)
    is_test, shots = folds.is_test(), folds.shots
    assert np.array_equal(is_test[5:10].any(0), sizes[labels.y] > 1)
    for task, ids in enumerate(shots.train):
        assert np.array_equal(labels.y[ids // 3], shots.train_classes)
        assert sorted([*ids, *labels.rows[is_test[task]]]) == labels.rows.tolist()
    assert bool(folds.notes) == (1 in sizes)


def test_one_label_a_class_is_refused_with_what_to_do():
    with pytest.raises(PGCLError, match="its default settings"):
        folds_of(labels_of([1, 1, 4]), 10, seed=0)
