import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from rich.console import Console
from torch_geometric.data import Data

from pgcl_dist.config import PromptConfig, TaskConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.prompting import prototypes
from pgcl_dist.prompting.classification import evaluate_classification, fit_head
from pgcl_dist.prompting.prototypes import Head, Shots
from pgcl_dist.prompting.tasks import final_tasks
from pgcl_dist.prompting.views import Views
from tests.graphs import community_graph

PROMPTS = {
    "adaptive": PromptConfig(epochs=10),
    "none": PromptConfig(kind="none"),
    "linear": PromptConfig(kind="linear", epochs=10),
    "vectors": PromptConfig(kind="vectors", epochs=10, alpha=0.5),
    "attention": PromptConfig(kind="vectors", epochs=10, alpha="attention"),
    "additions": PromptConfig(kind="vectors", epochs=10, center=True, diffusion=3, refinement=2),
}
each_prompt = pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)


def tasks_of(store, shots=2, val_shots=2, num_tasks=4):
    return final_tasks(load_labels(store), TaskConfig(shots=shots, val_shots=val_shots, num_tasks=num_tasks))


@each_prompt
def test_batched_prompts_equal_a_task_by_task_loop(dense_store, views_of, prompt, monkeypatch):
    bank, tasks = views_of(dense_store).bank(prompt), tasks_of(dense_store)
    batched = fit_head(bank, Shots.of_tasks(tasks))
    looped = Head.join([fit_head(bank, Shots.of_tasks(tasks[i : i + 1])) for i in range(len(tasks))])
    monkeypatch.setattr(prototypes, "BATCH_VALUES", 1)
    rows = bank.rows(slice(None))
    for head in (looped, fit_head(bank, Shots.of_tasks(tasks))):
        torch.testing.assert_close(head.logits(rows), batched.logits(rows), atol=1e-4, rtol=1e-4)
        assert np.array_equal(head.predict(rows), batched.predict(rows))


@pytest.mark.parametrize("kind", ["linear", "vectors"])
@pytest.mark.parametrize("val_shots", [0, 2])
def test_the_papers_heads_equal_its_equations_written_out(dense_store, views_of, kind, val_shots):
    embeddings, tasks = views_of(dense_store).embeddings, tasks_of(dense_store, 3, val_shots)
    views = Views(dense_store, embeddings, pretrain_lambda=0.7)
    bank = views.bank(PromptConfig(kind=kind, epochs=15, learning_rate=0.05, temperature=0.3))
    head = fit_head(bank, Shots.of_tasks(tasks))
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
        logits = head.logits(bank.rows(slice(None)))[task].T
        torch.testing.assert_close(F.normalize(logits), F.normalize(chosen), atol=1e-3, rtol=0)
    assert head.tuned_parameters == prompt.numel()


@each_prompt
def test_shuffled_test_labels_change_no_prediction(views_of, prompt):
    data = community_graph()
    store = store_from_pyg(data, "true labels")
    tasks = tasks_of(store, num_tasks=2)
    others = np.setdiff1d(np.arange(data.num_nodes), np.concatenate([tasks.train, tasks.val], 2))
    data.y[others] = data.y[np.random.default_rng(0).permutation(others)]
    shuffled_store = store_from_pyg(data, "shuffled labels")
    shuffled_tasks = replace(tasks, targets=load_labels(shuffled_store).y[tasks.scored])

    heads, results = [], []
    for graph, fixed in ((store, tasks), (shuffled_store, shuffled_tasks)):
        views = views_of(graph)
        heads.append(
            fit_head(views.bank(prompt), Shots.of_tasks(fixed)).logits(views.bank(prompt).rows(others))
        )
        results.append(evaluate_classification(views, fixed, prompt))
    assert torch.equal(*heads)
    assert np.array_equal(results[0].confusion.sum(0), results[1].confusion.sum(0))
    assert results[0].metrics["accuracy"] > 80 > 60 > results[1].metrics["accuracy"]


@pytest.mark.parametrize("name", ["dense_store", "sparse_store", "set_store"])
@pytest.mark.parametrize(("shots", "val_shots"), [(1, 0), (1, 1), (5, 5)])
def test_a_result_shows_its_references(request, views_of, name, shots, val_shots):
    store = request.getfixturevalue(name)
    result = evaluate_classification(views_of(store), tasks_of(store, shots, val_shots, 10), PromptConfig())
    metrics = json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]

    assert metrics["accuracy"] > metrics["largest_class_accuracy"] + 10
    assert {"accuracy_std", "balanced_accuracy", "macro_f1", "no_prompt_accuracy"} <= metrics.keys()
    assert metrics["tuned_parameters"] == (len(result.view_weights) + 1 if val_shots else 0)
    assert result.transductive != store.is_graph_set
    console = Console(width=120)
    with console.capture() as shown:
        console.print(result)
    assert all(words in shown.get() for words in ("no prompt", "largest class", "±"))


def test_the_adaptive_head_follows_the_edges_only_where_they_help(views_of):
    helpful, misleading = community_graph(300), community_graph(300)
    misleading.edge_index = torch.tensor(np.random.default_rng(0).integers(300, size=(2, 1500)))

    def weight_on_edges(data, prompt, shots, val_shots):
        store = store_from_pyg(data, "graph")
        tasks = tasks_of(store, shots, val_shots)
        return evaluate_classification(views_of(store), tasks, prompt).view_weights["diffused"]

    from_the_graph = PromptConfig(views=("input", "diffused"))
    assert weight_on_edges(helpful, from_the_graph, 1, 0) > 0.85
    assert weight_on_edges(misleading, from_the_graph, 1, 0) < 0.1
    assert weight_on_edges(misleading, PromptConfig(views=("input", "diffused"), homophily=0.9), 10, 0) < 0.5


@pytest.mark.parametrize("x", [torch.ones(30, 1), torch.zeros(30, 4), torch.eye(30), None])
def test_a_graph_with_no_edges_or_no_useful_features_scores_without_failing(views_of, x):
    data = Data(x=x, edge_index=torch.zeros(2, 0, dtype=torch.long), y=torch.arange(30) % 2, num_nodes=30)
    store = store_from_pyg(data, "bare")
    result = evaluate_classification(views_of(store), tasks_of(store), PromptConfig())
    assert 25 < result.metrics["accuracy"] < 75


@pytest.mark.parametrize(
    ("name", "prompt", "message"),
    [
        ("dense_store", PromptConfig(views=("size",)), "no 'size' view"),
        ("set_store", PromptConfig(diffusion=2), "a set of graphs has none"),
        ("dense_store", PromptConfig(kind="none", alpha="attention", learning_rate=1e30), "non-finite"),
    ],
)
def test_settings_that_cannot_work_are_named(request, views_of, name, prompt, message):
    store = request.getfixturevalue(name)
    with pytest.raises(PGCLError, match=message):
        evaluate_classification(views_of(store), tasks_of(store, val_shots=0), prompt)
