import json

import numpy as np
import pytest
import torch

from pgcl_dist.config import PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.prompting.fitted import fit_prompt, load_prompt
from tests.graphs import community_graph


def fit(views, counts, **settings):
    y = load_labels(views.store).y
    ids = np.concatenate([np.flatnonzero(y == index)[1 : count + 1] for index, count in enumerate(counts)])
    return fit_prompt(views, ids, y[ids], "abc"[: len(counts)], PromptConfig(epochs=10, **settings))


def probabilities(fitted, views, ids=None):
    return np.concatenate(list(fitted.predict_proba(views, ids)))


@pytest.mark.parametrize(
    ("name", "counts", "kind"),
    [
        ("dense_store", (1, 1, 1), "adaptive"),
        ("sparse_store", (1, 2, 9), "adaptive"),
        ("set_store", (3, 6), "adaptive"),
        ("dense_store", (2, 5, 3), "vectors"),
    ],
)
def test_a_saved_prompt_predicts_the_same_without_the_labels(request, views_of, tmp_path, name, counts, kind):
    store = request.getfixturevalue(name)
    views = views_of(store)
    fitted = fit(views, counts, kind=kind)
    expected = probabilities(fitted, views)
    np.testing.assert_allclose(expected.sum(1), 1, atol=1e-5)
    assert (expected.argmax(1) == load_labels(store).y).mean() > 0.75
    assert len(fitted.held_out_positions) == sum(count for count in counts if count > 1)

    fitted.save(tmp_path / "prompt")
    loaded, ids = load_prompt(tmp_path / "prompt"), np.array([5, 3, 40])
    again = probabilities(loaded, loaded.views_of(store, views.embeddings), ids)
    np.testing.assert_allclose(again, expected[ids], atol=1e-5)


def test_a_prompt_carries_over_to_another_graph_with_the_same_features(sparse_store, views_of):
    data = community_graph(400)
    fitted = fit(views_of(store_from_pyg(data.subgraph(torch.arange(200)), "this month")), (2, 2, 2))
    # Other nodes, of two of the three classes: a basis or a centre fitted afresh would differ.
    data = data.subgraph((torch.arange(400) >= 200) & (data.y != 0))
    predicted = probabilities(fitted, views_of(store_from_pyg(data, "next month"))).argmax(1)
    assert (predicted == data.y.numpy()).mean() > 0.85
    with pytest.raises(PGCLError, match="24 features"):
        fitted.views_of(sparse_store, views_of(sparse_store).embeddings)


@pytest.mark.parametrize("noise", [0.0, 0.3, 1.0])
def test_confidence_follows_accuracy(views_of, noise):
    data, generator = community_graph(900), np.random.default_rng(0)
    is_random = torch.tensor(generator.random(900) < noise)
    data.y = torch.where(is_random, torch.tensor(generator.integers(3, size=900)), data.y)
    views = views_of(store_from_pyg(data, "noisy"))
    predicted = probabilities(fit(views, (40, 40, 40)), views)[200:]
    accuracy = (predicted.argmax(1) == data.y.numpy()[200:]).mean()
    assert predicted.max(1).mean() == pytest.approx(accuracy, abs=0.1)


def test_damaged_and_newer_files_are_refused_and_other_folders_kept(dense_store, views_of, tmp_path):
    fitted, folder = fit(views_of(dense_store), (1, 1, 1)), tmp_path / "prompt"
    fitted.save(folder)
    fitted.save(folder)
    with pytest.raises(PGCLError, match="not a saved prompt"):
        fitted.save(tmp_path)
    (folder / "prompt.safetensors").write_bytes((folder / "prompt.safetensors").read_bytes()[:-9])
    with pytest.raises(PGCLError, match="truncated or damaged"):
        load_prompt(folder)
    (folder / "prompt.json").write_text(json.dumps({"format": "prompt", "format_version": 99}))
    with pytest.raises(PGCLError, match="newer than this release"):
        load_prompt(folder)


@pytest.mark.parametrize(
    ("ids", "y", "names", "message"),
    [
        ([0, 1], [0, 0], "a", "fewer than two classes"),
        ([0, 1], [0, 2], "abc", "each class a labelled id"),
        ([0, 120], [0, 1], "ab", "from 0 to 119"),
        ([4, 4], [0, 1], "ab", "distinct"),
    ],
)
def test_unusable_labels_are_refused(dense_store, views_of, ids, y, names, message):
    with pytest.raises(PGCLError, match=message):
        fit_prompt(views_of(dense_store), ids, y, names, PromptConfig())
