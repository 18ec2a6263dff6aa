import pickle

import pytest

from pgcl_dist.cluster import sharing
from pgcl_dist.cluster.sharing import SharedFolder
from pgcl_dist.storage.remote import fetch_folder
from tests.runs import files_in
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
