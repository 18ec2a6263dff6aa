import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score

from pgcl_dist.config import TaskConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import final_episodes, search_episodes, search_pool
from pgcl_dist.evaluation.metrics import classification_scores, confusion_matrices, largest_class_confusion
from pgcl_dist.graph.labels import UNLABELLED, Labels
from pgcl_dist.storage import arrays


def labels_with(sizes, unlabelled=0):
    y = np.repeat([UNLABELLED, *range(len(sizes))], [unlabelled, *sizes])
    return Labels(np.random.default_rng(0).permutation(y), [f"class {i}" for i in range(len(sizes))])


@given(st.lists(st.integers(0, 120), max_size=4), st.integers(0, 9), st.integers(1, 3), st.integers(0, 2))
def test_search_and_final_tasks_share_no_label(sizes, unlabelled, shots, val_shots):
    labels = labels_with([*sizes, 30, 90], unlabelled)
    config = TaskConfig(shots=shots, val_shots=val_shots, num_tasks=5)
    pool, search, final = search_pool(labels), search_episodes(labels, config), final_episodes(labels, config)

    assert np.bincount(labels.y[pool]).tolist() == [min(20, size * 3 // 10) for size in (*sizes, 30, 90)]
    assert np.isin(search.scored, pool).all()
    assert not np.isin(final.scored, pool).any()
    for tasks in (search, final):
        names = np.array(labels.class_names)
        assert (labels.y[tasks.scored] != UNLABELLED).all()
        assert (names[labels.y[tasks.scored]] == np.array(tasks.class_names)[tasks.targets]).all()
        for train, val, is_test in zip(tasks.train, tasks.val, tasks.is_test(), strict=True):
            drawn = np.hstack([train, val])
            assert (names[labels.y[drawn]] == np.array(tasks.class_names)[:, None]).all()
            assert sorted([*drawn.ravel(), *tasks.scored[is_test]]) == tasks.scored.tolist()


def test_a_task_is_the_same_whichever_others_are_drawn():
    labels = labels_with([40, 50, 60])
    many = search_episodes(labels, TaskConfig(num_tasks=20))
    assert np.array_equal(search_episodes(labels, TaskConfig(), range(7, 12)).train, many[7:12].train)
    few, more = (final_episodes(labels, TaskConfig(num_tasks=count)) for count in (3, 30))
    assert np.array_equal(few.train, more.train[:3])
    assert not np.array_equal(few.train, final_episodes(labels, TaskConfig(num_tasks=3, seed=1)).train)


def test_a_class_that_is_too_small_is_left_out_and_named():
    tasks = final_episodes(labels_with([33, 1, 18]), TaskConfig())
    assert tasks.class_names == ["class 0", "class 2"]
    assert "'class 1' (1)" in tasks.notes[0]
    with pytest.raises(PGCLError, match=r"Lower task\.shots"):
        final_episodes(labels_with([33, 1, 18]), TaskConfig(shots=15))


def test_scores_streamed_in_chunks_equal_scikit_learns(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 256 * 7)
    labels = labels_with([12, 50, 25], unlabelled=5)
    tasks = final_episodes(labels, TaskConfig(num_tasks=4))
    predicted = np.random.default_rng(1).integers(3, size=(4, len(labels.y)))
    predicted[0] = 1
    confusion = confusion_matrices(tasks, lambda ids: predicted[:, ids])
    scores = classification_scores(confusion)

    assert np.array_equal(confusion[0], largest_class_confusion(tasks)[0])
    for task, is_test in enumerate(tasks.is_test()):
        pair = tasks.targets[is_test], predicted[task, tasks.scored[is_test]]
        expected = accuracy_score(*pair), balanced_accuracy_score(*pair), f1_score(*pair, average="macro")
        assert [values[task] / 100 for values in scores.values()] == pytest.approx(expected)
