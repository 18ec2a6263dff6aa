"""`import --text-model`, with the real MiniLM. Only this module pays for loading transformers."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import constants, try_to_load_from_cache

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.answers.bundle import load_bundle, save_bundle
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.learner.described import embed_texts, text_scores
from pgcl_dist.storage.manifests import write_manifest
from pgcl_dist.tables import text_model
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.tables.text_model import TextModel
from pgcl_dist.workflows.opening import open_pipeline
from tests.stand_in import bank_of

MODEL, QUIET = "sentence-transformers/all-MiniLM-L6-v2", "tracking.enabled=false"
# No word tells the topic twice, and the edges tell nothing: only the model can join these.
ANIMALS = ["dog", "cat", "horse", "rabbit", "sheep", "goat", "tiger", "wolf", "fox", "bear", "deer", "monkey"]
MUSIC = ["piano", "violin", "guitar", "cello", "flute", "trumpet", "saxophone", "clarinet", "harp", "oboe"]
MUSIC += ["banjo", "trombone"]
NODES = pd.DataFrame({"id": ANIMALS + MUSIC, "text": [f"about the {word}" for word in ANIMALS + MUSIC]})
LABELS = {"dog": "animal", "cat": "animal", "piano": "music", "violin": "music"}
EDGES = pd.DataFrame({"source": ["dog", "harp"], "target": ["fox", "oboe"]})
NEW = pd.DataFrame({"id": ["zebra", "accordion"], "text": ["about the zebra", "about the accordion"]})


def require_cached_model():
    if not isinstance(try_to_load_from_cache(MODEL, "model.safetensors"), str):
        stop = pytest.fail if os.environ.get("PGCL_REQUIRE_TEXT_MODEL") else pytest.skip
        stop(f"{MODEL} is not in Hugging Face's cache; docs/guides/text.md says how to fetch it")


@pytest.fixture(scope="module", autouse=True)
def cached_model():
    require_cached_model()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        yield


@pytest.fixture(scope="module")
def store(cached_model, tmp_path_factory):
    return pgcl_dist.import_tables(EDGES, NODES, text_model=MODEL, out=tmp_path_factory.mktemp("text")).store


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    pgcl_dist.pretrain(store, QUIET, "pretrain.steps=0", out=(folder := tmp_path_factory.mktemp("run")))
    return folder


@pytest.fixture
def model_folder(store, tmp_path):
    source = load_preparation(store.path).text_model.folder()
    return shutil.copytree(source, tmp_path / "model", copy_function=link)


def link(source, target):
    Path(target).symlink_to(Path(source).resolve())


def rows_of(store):
    return store.vectors["text"].rows


def test_the_store_holds_the_library_s_embeddings_beside_tfidf(store, imported):
    from sentence_transformers import SentenceTransformer

    model = load_preparation(store.path).text_model
    expected = SentenceTransformer(str(model.folder())).encode(NODES["text"].tolist())
    np.testing.assert_allclose(rows_of(store), expected, atol=1e-3)
    assert (model.name, len(model.revision)) == (MODEL, 40)
    plain = imported(EDGES, NODES).store
    assert plain.fingerprint == store.fingerprint and plain.content_key != store.content_key
    ordered, places = in_id_order(store)
    assert (rows_of(ordered)[places] == rows_of(store)).all()


def test_labels_reach_words_that_they_never_saw(run):
    found = pgcl_dist.predict(run, QUIET, labels=LABELS).to_pandas()
    assert found["label"].tolist() == ["animal"] * 12 + ["music"] * 12


def test_a_text_scores_the_nodes_near_it(store, sparse_store):
    bank, texts = bank_of(store), embed_texts(store, ["an animal", "a musical instrument"])
    weight, bias = text_scores(bank, texts)
    scores = bank.rows(slice(None)).numpy() @ weight.T + bias
    assert scores.argmax(1).tolist() == [0] * 12 + [1] * 12
    assert np.abs(scores - rows_of(store) @ texts.T).mean() < 0.05
    with pytest.raises(PGCLError, match=r"no text model.*--text-model"):
        embed_texts(sparse_store, ["an animal"])


def test_new_nodes_get_the_same_model_however_they_come(store, run, imported):
    appended = imported(None, NEW, append=store).store
    alike = imported(EDGES, pd.concat([NODES, NEW]), like=run).store
    np.testing.assert_allclose(rows_of(appended), rows_of(alike), atol=1e-3)
    found = pgcl_dist.predict(run, QUIET, labels=LABELS, new_nodes=NEW).to_pandas()
    assert found["label"].tolist() == ["animal", "music"]
    with pytest.raises(PGCLError, match="--like and --text-model"):
        imported(None, NEW, append=store, text_model=MODEL)


def test_a_served_model_takes_the_embeddings_along(run, tmp_path):
    pipeline = open_pipeline(run, [], {})[1]
    prompt = pgcl_dist.predict(run, QUIET, labels=LABELS).predictions.prompt
    save_bundle(tmp_path, pipeline.frozen, prompt, pipeline.graph)
    assert (rows_of(load_bundle(tmp_path)[2]) == rows_of(pipeline.graph)).all()


def test_an_import_that_was_cut_short_goes_on(imported, store, monkeypatch):
    embed, seen = TextModel.embed, []

    def until_the_third(model, texts, *arguments):
        seen.append(texts[0])
        if len(seen) == 3:
            raise KeyboardInterrupt
        return embed(model, texts, *arguments)

    monkeypatch.setattr(text_model, "RANGE_ROWS", 7)
    monkeypatch.setattr(TextModel, "embed", until_the_third)
    with pytest.raises(KeyboardInterrupt):
        imported(EDGES, NODES, text_model=MODEL)
    resumed = imported(EDGES, NODES, text_model=MODEL).store
    assert seen == NODES["text"][[0, 7, 14, 14, 21]].tolist()
    np.testing.assert_allclose(rows_of(resumed), rows_of(store), atol=1e-3)


def test_nodes_without_text_have_none_and_borrow_their_neighbours(imported):
    nodes = NODES.assign(text=[None, *NODES["text"][1:]], body=["\\N", "größer", *[None] * 22])
    likes = pd.DataFrame(
        {"user": ["ann", "ann", "bob", "bob", "cyd"], "item": ["cat", "fox", "harp", "oboe", "dog"]}
    )
    store = imported({"user:item": likes}, {"item": nodes}, text="text,body", text_model=MODEL).store
    items = rows_of(store)[store.is_of("item")]
    assert not items[0].any() and not rows_of(store)[store.is_of("user")].any()
    np.testing.assert_allclose(items[1], embed_texts(store, ["about the cat\ngrößer"])[0], atol=1e-3)
    assert {"text", "smoothed_text"} <= set(bank_of(store, "task.type=item").settings.views)
    bank = bank_of(store, "task.type=user")
    weight, bias = text_scores(bank, embed_texts(store, ["an animal", "a musical instrument"]))
    assert "text" not in bank.settings.views
    assert (bank.rows(np.flatnonzero(store.is_of("user"))[:2]).numpy() @ weight.T + bias).argmax(
        1
    ).tolist() == [0, 1]


def test_a_folder_is_known_by_its_files(imported, run, model_folder, tmp_path):
    own = imported(EDGES, NODES, like=run, text_model=model_folder).store
    pgcl_dist.predict(run, QUIET, labels=LABELS, save_prompt=tmp_path / "prompt")
    with pytest.raises(PGCLError, match="same --text-model"):
        pgcl_dist.predict(run, own, QUIET, prompt=tmp_path / "prompt")
    with pytest.raises(PGCLError, match="was imported with --text-model"):
        bank_of(imported(EDGES, NODES).store, views=["smoothed_text"])
    moved = model_folder.rename(tmp_path / "moved")
    assert TextModel.named(str(moved)).origin == own.vectors["text"].origin
    with pytest.raises(PGCLError, match="gone or has changed"):
        load_preparation(own.path).text_model.folder()


def test_neither_a_pickle_nor_a_model_s_own_code_is_loaded(imported, model_folder):
    modules = json.loads((listed := model_folder / "modules.json").read_text())
    modules[1]["type"] = "own.Pooling"
    listed.unlink()
    listed.write_text(json.dumps(modules))
    (model_folder / "own.py").write_text(f"open({str(model_folder / 'ran')!r}, 'w')\n")
    with pytest.raises(PGCLError, match="needs no code of its own"):
        imported(EDGES, NODES, text_model=model_folder)
    assert not (model_folder / "ran").exists()
    (model_folder / "model.safetensors").rename(model_folder / "pytorch_model.bin")
    with pytest.raises(PGCLError, match="is a pickle"):
        imported(EDGES, NODES, text_model=model_folder)


def test_mistakes_are_named(imported, monkeypatch):
    with pytest.raises(PGCLError, match="no column was taken for text"):
        imported(EDGES, NODES[["id"]], text_model=MODEL)
    with pytest.raises(PGCLError, match="these tables make a set"):
        imported(EDGES, NODES.assign(graph=[0] * 12 + [1] * 12), text_model=MODEL)
    with pytest.raises(PGCLError, match="is not a folder, and downloading it from Hugging Face failed"):
        imported(EDGES, NODES, text_model="./no/such/folder")
    with pytest.raises(PGCLError, match=r"is not downloaded automatically.*hf download"):
        TextModel(name=MODEL, revision="0" * 40).embed(["a text"])
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(PGCLError, match=r"not installed.*\[text\]"):
        imported(EDGES, NODES, text_model=MODEL)


def test_a_model_s_prompts_are_used_and_a_store_keeps_the_way_it_was_embedded(imported, model_folder):
    from sentence_transformers import SentenceTransformer

    (settings := model_folder / "config_sentence_transformers.json").unlink()
    settings.write_text(json.dumps({"prompts": {"query": "query: ", "document": "passage: "}}))
    library, texts = SentenceTransformer(str(model_folder)), NEW["text"].tolist()
    store = imported([("zebra", "accordion")], NEW, text_model=model_folder).store
    np.testing.assert_allclose(rows_of(store), library.encode(texts, prompt="passage: "), atol=1e-3)
    np.testing.assert_allclose(embed_texts(store, texts), library.encode(texts, prompt="query: "), atol=1e-3)

    # As release 0.2.0 wrote it, which knew no prompts.
    own = load_preparation(store.path).model_dump()
    del own["text_model"]["uses_prompts"]
    old = own["by_type"][""] | {"columns": {"id": "id"}, "details": [], "text_model": own["text_model"]}
    write_manifest(model_folder.parent / "old" / "preparation.json", "feature preparation", 1, old)
    for options in ({}, {"text_model": model_folder}):
        later = imported([("zebra", "accordion")], NEW, like=model_folder.parent / "old", **options).store
        np.testing.assert_allclose(rows_of(later), library.encode(texts), atol=1e-3)
        np.testing.assert_allclose(embed_texts(later, texts), library.encode(texts), atol=1e-3)
        assert later.vectors["text"].origin != store.vectors["text"].origin
