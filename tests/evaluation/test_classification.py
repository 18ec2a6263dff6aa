import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from rich.console import Console
from torch_geometric.data import Data

from pgcl_dist.config import PromptConfig, TaskConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import final_episodes, folds_of
from pgcl_dist.evaluation.tasks import fit_episodes
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.learner.fitting import fit_prompt, head_of
from pgcl_dist.tables.label_tables import LabelRows
from tests.graphs import community_graph
from tests.stand_in import bank_of, embeddings_of, evaluate, task_on


def tasks_of(store, shots=2, val_shots=2, num_tasks=4):
    return final_episodes(
        load_labels(store), TaskConfig(shots=shots, val_shots=val_shots, num_tasks=num_tasks)
    )


@pytest.mark.parametrize("kind", ["linear", "vectors"])
@pytest.mark.parametrize("val_shots", [0, 2])
def test_the_papers_heads_equal_its_equations_written_out(dense_store, kind, val_shots):
    embeddings, tasks = embeddings_of(dense_store), tasks_of(dense_store, 3, val_shots)
    settings = {"kind": kind, "epochs": 15, "learning_rate": 0.05, "temperature": 0.3}
    bank = bank_of(dense_store, "pretrain.contextual_weight=0.7", **settings)
    head = head_of(bank).fit(tasks.shots)
    z = torch.cat([torch.tensor(embeddings.semantic), 0.7 * torch.tensor(embeddings.contextual)], 1)

    def loss(cosines, ids):
        return F.cross_entropy(cosines[ids.ravel()] / 0.3, torch.arange(3).repeat_interleave(ids.shape[1]))

    for task, (train, val) in enumerate(zip(tasks.train, tasks.val, strict=True)):
        prompt = (torch.eye(16) if kind == "linear" else torch.ones(16)).requires_grad_()
        optimizer, history = torch.optim.Adam([prompt], 0.05), []
        for _ in range(16):
            prompted = z @ prompt.T if kind == "linear" else z * prompt
            cosines = F.cosine_similarity(prompted[:, None], prompted[train].mean(1), dim=2)
            history.append(cosines.detach())
            optimizer.zero_grad()
            loss(cosines, train).backward()
            optimizer.step()
        chosen = min(history, key=lambda cosines: loss(cosines, val)) if val_shots else history[-1]
        logits = head.logits(bank.rows(slice(None)))[:, task]
        torch.testing.assert_close(F.normalize(logits), F.normalize(chosen), atol=1e-3, rtol=0)
    assert head.tuned_parameters == prompt.numel()


@pytest.mark.parametrize("name", ["dense_store", "sparse_store", "set_store"])
@pytest.mark.parametrize(("shots", "val_shots"), [(1, 0), (1, 1), (5, 5)])
def test_a_result_shows_its_references(request, name, shots, val_shots):
    store = request.getfixturevalue(name)
    result = evaluate(store, tasks_of(store, shots, val_shots, 10), PromptConfig())
    metrics = json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]

    assert metrics["accuracy"] > metrics["largest_class_accuracy"] + 10
    assert {"accuracy_std", "balanced_accuracy", "macro_f1", "no_prompt_accuracy"} <= metrics.keys()
    classes = len(result.class_names)
    of_head, of_stacking = len(result.view_weights) + 1, 1 + classes
    assert metrics["tuned_parameters"] == of_head * bool(val_shots) + of_stacking * (shots > 1)
    assert metrics["labels_per_task"] == classes * (shots + val_shots)
    assert result.transductive != store.is_graph_set
    console = Console(width=120)
    with console.capture() as shown:
        console.print(result)
    assert all(words in shown.get() for words in ("no prompt", "largest class", "±", "Each task read"))


@pytest.mark.parametrize("shots", [1, 3, 12, "folds"])
def test_each_task_is_scored_by_the_prompt_that_predict_gives(shots):
    data = community_graph(400)
    data.y = ((data.x[:, 0] - data.x[:, 0].median()).abs() < 1).long()  # a band, which needs the trees
    store, y, every = store_from_pyg(data, "band"), data.y.numpy(), np.arange(400)
    if shots == "folds":
        tasks = folds_of(LabelRows(every[:50], y[:50], ["0", "1"], every[:0], 0), 3, seed=0)
    else:
        tasks = task_on(store, {"task": {"shots": shots, "num_tasks": 3}}).test_split()
    bank, accuracies = bank_of(store), []
    for train, found, is_test in zip(
        tasks.shots.train, fit_episodes(bank, tasks).predict(every), tasks.is_test(), strict=True
    ):
        prompt = fit_prompt(bank, np.sort(train), y[np.sort(train)], "01")
        assert (prompt.forest is not None) == (shots in (12, "folds"))
        np.testing.assert_array_equal(found, prompt.scorer(bank)(every).argmax(1))
        accuracies.append(100 * np.mean((found == y)[tasks.scored[is_test]]))
    result = task_on(store).evaluate(bank.source, tasks, None, references=False)
    np.testing.assert_allclose(result.per_task["accuracy"], accuracies)
    assert result.labels_read == len(train)


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("dense_store", "adaptive", 0),
        ("set_store", "adaptive", 0),
        ("dense_store", "vectors", 1),
        ("set_store", "linear", 5),
    ],
)
def test_only_the_papers_prompts_read_validation_shots_by_default(request, name, kind, expected):
    assert task_on(request.getfixturevalue(name), f"prompt.kind={kind}").config.task.val_shots == expected


def test_the_adaptive_head_follows_the_edges_only_where_they_help():
    helpful, misleading = community_graph(300), community_graph(300)
    misleading.edge_index = torch.tensor(np.random.default_rng(0).integers(300, size=(2, 1500)))

    def weight_on_edges(data, prompt, shots, val_shots):
        store = store_from_pyg(data, "graph")
        tasks = tasks_of(store, shots, val_shots)
        return evaluate(store, tasks, prompt).view_weights["diffused"]

    from_the_graph = PromptConfig(views=("input", "diffused"))
    assert weight_on_edges(helpful, from_the_graph, 1, 0) > 0.85
    assert weight_on_edges(misleading, from_the_graph, 1, 0) < 0.1
    assert weight_on_edges(misleading, PromptConfig(views=("input", "diffused"), homophily=0.9), 10, 0) < 0.5


@pytest.mark.parametrize("x", [torch.ones(30, 1), torch.zeros(30, 4), torch.eye(30), None])
def test_a_graph_with_no_edges_or_no_useful_features_scores_without_failing(x):
    data = Data(x=x, edge_index=torch.zeros(2, 0, dtype=torch.long), y=torch.arange(30) % 2, num_nodes=30)
    store = store_from_pyg(data, "bare")
    result = evaluate(store, tasks_of(store), PromptConfig())
    assert 25 < result.metrics["accuracy"] < 75


@pytest.mark.parametrize(
    ("name", "prompt", "message"),
    [
        ("dense_store", PromptConfig(views=("size",)), "no 'size' view"),
        ("dense_store", PromptConfig(kind="vector"), "Did you mean 'vectors'"),
        ("set_store", PromptConfig(diffusion=2), "does not apply to a set of graphs"),
        ("dense_store", PromptConfig(kind="none", alpha="attention", learning_rate=1e30), "non-finite"),
    ],
)
def test_settings_that_cannot_work_are_named(request, name, prompt, message):
    store = request.getfixturevalue(name)
    with pytest.raises(PGCLError, match=message):
        evaluate(store, tasks_of(store, val_shots=0), prompt)
