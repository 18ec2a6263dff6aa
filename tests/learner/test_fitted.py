import json

import numpy as np
import pytest
import torch

from pgcl_dist.config import load_config
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.training import untrained_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.learner import adaptive
from pgcl_dist.learner.fitting import HEADS, fit_prompt
from pgcl_dist.learner.prompt import FORMAT, VERSION, load_prompt
from pgcl_dist.learner.targets import OneClass
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from tests.graphs import community_graph
from tests.stand_in import bank_of, views_of


def fit(store, counts, **prompt):
    y = load_labels(store).y
    ids = np.concatenate([np.flatnonzero(y == index)[1 : count + 1] for index, count in enumerate(counts)])
    return fit_prompt(bank_of(store, epochs=10, **prompt), ids, y[ids], "abc"[: len(counts)])


def probabilities(fitted, store, ids=None):
    bank = views_of(store, saved=fitted.statistics).bank(fitted.settings)
    return np.concatenate(list(fitted.predict_proba(bank, np.arange(len(bank)) if ids is None else ids)))


@pytest.mark.parametrize(
    ("name", "counts", "kind"),
    [
        ("dense_store", (1, 1, 1), "adaptive"),
        ("sparse_store", (1, 2, 9), "adaptive"),
        ("set_store", (3, 6), "adaptive"),
        *(("dense_store", (2, 5, 3), kind) for kind in HEADS),
    ],
)
def test_a_saved_prompt_predicts_the_same_without_the_labels(request, tmp_path, name, counts, kind):
    store = request.getfixturevalue(name)
    fitted = fit(store, counts, kind=kind)
    expected = probabilities(fitted, store)
    np.testing.assert_allclose(expected.sum(1), 1, atol=1e-5)
    assert (expected.argmax(1) == load_labels(store).y).mean() > 0.75
    assert len(fitted.calibration.held_out_positions) == sum(count for count in counts if count > 1)

    fitted.save(tmp_path / "prompt")
    loaded, ids = load_prompt(tmp_path / "prompt"), np.array([5, 3, 40])
    again = probabilities(loaded, store, ids)
    np.testing.assert_allclose(again, expected[ids], atol=1e-5)


def test_a_prompt_carries_over_to_another_graph_with_the_same_features(sparse_store):
    data = community_graph(400)
    fitted = fit(store_from_pyg(data.subgraph(torch.arange(200)), "this month"), (2, 2, 2))
    # Other nodes, of two of the three classes: a basis or a centre fitted afresh would differ.
    data = data.subgraph((torch.arange(400) >= 200) & (data.y != 0))
    predicted = probabilities(fitted, store_from_pyg(data, "next month")).argmax(1)
    assert (predicted == data.y.numpy()).mean() > 0.85
    config = load_config("model.hidden_channels=8")
    with pytest.raises(PGCLError, match="24 features"):
        fitted.check_fits(sparse_store, freeze(untrained_encoder(sparse_store, config), config, sparse_store))


@pytest.mark.parametrize("noise", [0.0, 0.3, 1.0])
def test_confidence_follows_accuracy(noise):
    data, generator = community_graph(900), np.random.default_rng(0)
    is_random = torch.tensor(generator.random(900) < noise)
    data.y = torch.where(is_random, torch.tensor(generator.integers(3, size=900)), data.y)
    store = store_from_pyg(data, "noisy")
    predicted = probabilities(fit(store, (40, 40, 40)), store)[200:]
    accuracy = (predicted.argmax(1) == data.y.numpy()[200:]).mean()
    assert predicted.max(1).mean() == pytest.approx(accuracy, abs=0.1)


def test_damaged_and_newer_files_are_refused_and_other_folders_kept(dense_store, tmp_path):
    fitted, folder = fit(dense_store, (1, 1, 1)), tmp_path / "prompt"
    fitted.save(folder)
    fitted.save(folder)
    with pytest.raises(PGCLError, match="not a saved prompt"):
        fitted.save(tmp_path)
    content = (folder / "prompt.safetensors").read_bytes()
    for damaged in (content[:-9], content[:-9] + bytes(9)):
        (folder / "prompt.safetensors").write_bytes(damaged)
        with pytest.raises(PGCLError, match="truncated or damaged"):
            load_prompt(folder)
    fitted.save(folder)
    text = (folder / "prompt.json").read_text()
    (folder / "prompt.json").write_text(json.dumps(json.loads(text), indent=4).replace("\n", "\r\n"))
    assert load_prompt(folder).class_names == fitted.class_names
    renamed = json.loads(text) | {"class_names": fitted.class_names[::-1]}
    for edited in (renamed, {key: value for key, value in renamed.items() if key != "manifest_checksum"}):
        (folder / "prompt.json").write_text(json.dumps(edited))
        with pytest.raises(PGCLError, match="damaged or was edited"):
            load_prompt(folder)
    (folder / "prompt.json").write_text(json.dumps({"format": "prompt", "format_version": 99}))
    with pytest.raises(PGCLError, match="newer than this release"):
        load_prompt(folder)


def test_a_prompt_opens_after_a_setting_was_added_and_another_removed(dense_store, tmp_path):
    fitted = fit(dense_store, (1, 1, 1))
    fitted.save(tmp_path / "prompt")
    manifest = read_manifest(path := tmp_path / "prompt/prompt.json", FORMAT, VERSION)
    manifest["settings"]["removed_since"] = manifest["settings"].pop("learning_rate")
    write_manifest(path, FORMAT, VERSION, manifest)
    assert load_prompt(path.parent).settings == fitted.settings


@pytest.mark.parametrize(
    ("ids", "y", "names", "message"),
    [
        ([0, 1], [0, 0], "a", "fewer than two classes"),
        ([0, 1], [0, 2], "abc", "each class a labelled id"),
        ([0, 120], [0, 1], "ab", "from 0 to 119"),
        ([4, 4], [0, 1], "ab", "distinct"),
    ],
)
def test_unusable_labels_are_refused(dense_store, ids, y, names, message):
    with pytest.raises(PGCLError, match=message):
        fit_prompt(bank_of(dense_store), ids, y, names)


def test_the_work_of_tuning_and_calibrating_does_not_grow_with_the_square_of_the_classes(monkeypatch):
    data, num_classes = community_graph(4000, num_classes=1000), 1000
    sizes = []

    def noting_sizes(function):
        return lambda scores, *arguments: sizes.append(scores.numel()) or function(scores, *arguments)

    monkeypatch.setattr(adaptive, "classification_loss", noting_sizes(adaptive.classification_loss))
    monkeypatch.setattr(OneClass, "loss", staticmethod(noting_sizes(OneClass().loss)))
    bank = bank_of(store_from_pyg(data, "many classes"), epochs=1, views=("input", "semantic"), refinement=0)
    fitted = fit_prompt(bank, np.arange(3000), data.y[:3000], [str(name) for name in range(num_classes)])
    assert sizes[0] <= 1 << 18 and max(sizes) <= 1 << 21
    held_out = fitted.calibration
    assert len(held_out.held_out_positions) > 2000
    assert (
        held_out.held_out_scores.argmax(1).numpy() == data.y.numpy()[held_out.held_out_positions]
    ).mean() > 0.3
