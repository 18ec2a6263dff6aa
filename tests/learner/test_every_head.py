"""The checks that every registered head has to pass."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pgcl_dist.config import PromptConfig, TaskConfig
from pgcl_dist.evaluation.episodes import final_episodes
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.learner.fitting import HEADS, head_of
from pgcl_dist.learner.head import Classifier
from tests.graphs import community_graph
from tests.stand_in import bank_of, evaluate

PROMPTS = {kind: {"kind": kind, "epochs": 10} for kind in HEADS} | {
    "alpha": {"kind": "vectors", "epochs": 10, "alpha": 0.5},
    "attention": {"kind": "vectors", "epochs": 10, "alpha": "attention"},
    "additions": {"kind": "vectors", "epochs": 10, "center": True, "diffusion": 3, "refinement": 2},
}
pytestmark = pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)


def episodes_of(store, num_tasks):
    return final_episodes(load_labels(store), TaskConfig(shots=2, val_shots=2, num_tasks=num_tasks))


def test_batched_tasks_equal_a_task_by_task_loop(dense_store, prompt, monkeypatch):
    head, episodes = head_of(bank_of(dense_store, **prompt)), episodes_of(dense_store, 4)
    batched = head.fit(episodes.shots)
    looped = Classifier.join([head.fit(episodes[i : i + 1].shots) for i in range(len(episodes))])
    monkeypatch.setattr("pgcl_dist.learner.head.BATCH_VALUES", 1)
    rows = head.bank.rows(slice(None))
    for classifier in (looped, head.fit(episodes.shots)):
        torch.testing.assert_close(classifier.logits(rows), batched.logits(rows), atol=1e-4, rtol=1e-4)
        assert np.array_equal(classifier.predict(rows), batched.predict(rows))


def test_shuffled_test_labels_change_no_prediction(prompt):
    data = community_graph()
    store = store_from_pyg(data, "true labels")
    episodes = episodes_of(store, 2)
    others = np.setdiff1d(np.arange(data.num_nodes), np.concatenate([episodes.train, episodes.val], 2))
    data.y[others] = data.y[np.random.default_rng(0).permutation(others)]
    shuffled_store = store_from_pyg(data, "shuffled labels")
    shuffled_episodes = replace(episodes, targets=load_labels(shuffled_store).y[episodes.scored])

    logits, results = [], []
    for graph, fixed in ((store, episodes), (shuffled_store, shuffled_episodes)):
        bank = bank_of(graph, **prompt)
        logits.append(head_of(bank).fit(fixed.shots).logits(bank.rows(others)))
        results.append(evaluate(graph, fixed, PromptConfig(**prompt)))
    assert torch.equal(*logits)
    assert np.array_equal(results[0].confusion.sum(0), results[1].confusion.sum(0))
    assert results[0].metrics["accuracy"] > 80 > 60 > results[1].metrics["accuracy"]
