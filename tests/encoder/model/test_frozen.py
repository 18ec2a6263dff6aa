import json

import numpy as np
import pytest

from pgcl_dist import PGCLError, load_config
from pgcl_dist.encoder.embedding import embed
from pgcl_dist.encoder.frozen import freeze, load_encoder, save_encoder
from pgcl_dist.encoder.sampled import sampled_rows
from pgcl_dist.encoder.training import train
from pgcl_dist.graph.edge_split import split_edges
from pgcl_dist.graph.from_pyg import store_from_pyg
from tests.graphs import community_graph
from tests.stand_in import task_on


def trained(store, *settings):
    config = load_config("pretrain.steps=2", "pretrain.batch_size=32", *settings)
    return freeze(train(store, config).encoder, config, store)


@pytest.fixture
def folder(dense_store, tmp_path):
    save_encoder(trained(dense_store, "tracking.uri=http://me:secret@127.0.0.1"), tmp_path / "encoder")
    return tmp_path / "encoder"


def test_a_saved_encoder_embeds_alike_whatever_the_batches(dense_store, folder):
    whole = embed(trained(dense_store, "model.embedding=sampled"), dense_store)
    rows = np.array([119, 4, 77])
    chunk = sampled_rows(load_encoder(folder), dense_store)(rows)
    np.testing.assert_allclose(chunk, [whole.semantic[rows], whole.contextual[rows]], atol=1e-5)
    assert "secret" not in (folder / "encoder.json").read_text()


def test_the_cache_follows_weights_sampler_and_graph(dense_store):
    frozen = trained(dense_store)
    others = [trained(dense_store, "seed=1"), trained(dense_store, "sampler.num_neighbors=[2]")]
    keys = [embed(encoder, dense_store).key for encoder in [frozen, *others]]
    keys.append(embed(frozen, store_from_pyg(community_graph(seed=1))).key)
    assert len(set(keys)) == 4
    assert embed(trained(dense_store), dense_store).key == keys[0]


def test_labels_change_no_embedding(dense_store):
    graph = community_graph()
    graph.y = graph.y.flip(0)
    store = store_from_pyg(graph)
    assert (store.fingerprint, trained(store).key) == (dense_store.fingerprint, trained(dense_store).key)


@pytest.mark.parametrize("name", ["encoder.json", "weights.safetensors"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(PGCLError, match=f"{name} is truncated"):
        load_encoder(folder)


def test_a_newer_format_is_refused(folder):
    manifest = json.loads((folder / "encoder.json").read_text())
    (folder / "encoder.json").write_text(json.dumps({**manifest, "format_version": 99}))
    with pytest.raises(PGCLError, match="version 99, newer"):
        load_encoder(folder)


def test_another_feature_width_is_refused(folder, sparse_store):
    with pytest.raises(PGCLError, match=r"takes 24 features.*has 96"):
        embed(load_encoder(folder), sparse_store)


def test_other_files_stay(folder, sparse_store):
    (folder / "notes.txt").write_text("mine")
    save_encoder(trained(sparse_store), folder)
    assert (load_encoder(folder).graph_name, (folder / "notes.txt").read_text()) == ("sparse", "mine")


def test_only_a_splits_own_encoder_may_score_it(dense_store):
    task = task_on(dense_store, "task.kind=link")
    task.check_unseen(trained(task.training_graph))
    for store in (dense_store, split_edges(dense_store, 1).train):
        with pytest.raises(PGCLError, match="held-out edges"):
            task.check_unseen(trained(store))
