import pickle

import numpy as np
import pytest

import pgcl_dist
from pgcl_dist.api.devices import embeddings_of
from pgcl_dist.cluster import embedding, sharing
from pgcl_dist.cluster.sharing import SharedFolder
from pgcl_dist.embedding.sampled import embed_rows
from pgcl_dist.model.frozen import load_encoder
from pgcl_dist.storage.remote import fetch_folder
from tests.runs import SMALL, files_in
from tests.s3 import s3_server, upload

pytestmark = pytest.mark.usefixtures("ray_cluster")


def contents(folder):
    return {path.name: content for path, content in files_in(folder).items()}


def as_on_another_node(patch, cache):
    patch.setenv("PGCL_CACHE", str(cache))
    patch.setattr(sharing, "_listing", lambda folder: [])


def test_a_store_is_mapped_where_it_is_seen_and_else_fetched_once(dense_store, tmp_path, monkeypatch):
    shared = SharedFolder(dense_store.path)
    assert len(pickle.dumps(shared)) < 1000
    assert shared.local() == dense_store.path
    as_on_another_node(monkeypatch, tmp_path)
    assert shared.local().is_relative_to(tmp_path)
    monkeypatch.delattr(sharing, "_read_chunk")
    assert contents(shared.local()) == contents(dense_store.path)


def test_another_node_fetches_a_store_from_s3_itself(dense_store, tmp_path, monkeypatch):
    with s3_server() as s3:
        shared = SharedFolder(fetch_folder(upload(s3, dense_store.path, "shared")))
        as_on_another_node(monkeypatch, tmp_path)
        monkeypatch.delattr(sharing, "_read_chunk")
        assert shared.local().is_relative_to(tmp_path)
        assert contents(shared.local()) == contents(dense_store.path)


def test_spread_embedding_equals_local_embedding(sparse_store, tmp_path, monkeypatch):
    trained = pgcl_dist.pretrain(
        sparse_store, *SMALL, "pretrain.steps=3", "tracking.enabled=false", out=tmp_path
    )
    frozen = load_encoder(trained)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(embedding, "BLOCK_VALUES", 25 * frozen.encoder.out_channels)
    monkeypatch.delattr("pgcl_dist.api.devices.embed")
    config = pgcl_dist.load_config(
        cluster={"spread_embedding_from": 1, "cpus_per_worker": 0.25}, workers=2, device="cpu"
    )
    spread = embeddings_of(frozen, sparse_store, config)
    local = np.concatenate(list(embed_rows(frozen, sparse_store, range(sparse_store.num_nodes))), axis=1)
    np.testing.assert_allclose([spread.semantic, spread.contextual], local, atol=1e-6)
