"""Work over rows gives the same on any workers, and outlives them."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
import ray

import pgcl_dist
from pgcl_dist import PGCLError, load_config
from pgcl_dist.cluster import mapper, sharing
from pgcl_dist.cluster.mapper import ClusterMapper
from pgcl_dist.encoder.embedding import compute_embeddings
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.ops import rows as local
from pgcl_dist.runs.devices import keeping_workers, pipeline_of
from pgcl_dist.runs.pretraining import pretraining
from pgcl_dist.storage import arrays
from pgcl_dist.workflows.arguments import named_graph
from tests.cluster.on_workers import count_uploads
from tests.cluster.processes import descendants_named
from tests.runs import SMALL, wait_until

pytestmark = pytest.mark.usefixtures("ray_cluster")
TWO = ("workers=2", "cluster.spread_embedding_from=1", "cluster.cpus_per_worker=0.25", "device=cpu")


def pretrained(store, out, *settings):
    return pgcl_dist.pretrain(store, *SMALL, "pretrain.steps=3", "tracking.enabled=false", *settings, out=out)


@pytest.mark.parametrize("name", ["sparse_store", "set_store"])
def test_two_workers_predict_what_one_process_does(request, name, tmp_path, monkeypatch):
    store = request.getfixturevalue(name)
    encoder, labels = pretrained(store, tmp_path / "run"), {row: row % 2 for row in range(0, 24, 3)}
    monkeypatch.setattr(local, "ON_DISK_FROM", 0)
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 256 * 17)
    starts, start = [], ClusterMapper._start_workers
    monkeypatch.setattr(ClusterMapper, "_start_workers", lambda self: starts.append(1) or start(self))
    tables = []
    for settings in ((), TWO):
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path / f"cache{len(settings)}"))
        tables.append(pgcl_dist.predict(encoder, *settings, labels=labels).to_pandas())
    pd.testing.assert_frame_equal(*tables, atol=2e-3, rtol=0)
    assert len(starts) == 1
    assert not list((tmp_path / "cache4/views").glob(".*"))


def test_the_workers_that_trained_also_embed_and_one_that_is_lost_is_replaced(
    dense_store, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 256 * 17)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    config = load_config(*SMALL, *TWO, "pretrain.steps=3", "tracking.enabled=false", out=tmp_path / "run")
    with keeping_workers(), pretraining(*named_graph(config, dense_store)) as trained:
        kept = {worker.pid for worker in descendants_named("ray::RayTrainWorker")}
        pipeline = pipeline_of(trained.frozen, trained.task, trained.task.store)
        alone = compute_embeddings(trained.frozen, pipeline.graph, local.RowMapper())
        np.testing.assert_allclose(pipeline.embeddings.contextual, alone.contextual, atol=1e-3)
        used = set(pipeline.mapper.map(lambda _: os.getpid(), [slice(1)] * 4))
        assert len(used) == 2 and used <= kept

        os.kill(min(used), signal.SIGKILL)
        assert not kept.intersection(list(pipeline.mapper.map(lambda _: os.getpid(), [slice(1)] * 4))[1:])
    assert "A worker was lost" in capsys.readouterr().err
    wait_until(lambda: not descendants_named("ray::RayTrainWorker"), 30)


def test_a_worker_uploads_the_graph_once_and_a_lost_one_costs_no_rows(dense_store, tmp_path, monkeypatch):
    frozen = load_encoder(pretrained(dense_store, tmp_path / "run", "model.embedding=sampled"))
    (uploads := tmp_path / "uploads").mkdir()

    class Mortal(mapper._Worker):
        def call(self, work, part):
            count_uploads(uploads)
            result = super().call(work, part)
            if part.start == 60 and len(list(uploads.iterdir())) == 1:
                ray.actor.exit_actor()
            return result

    monkeypatch.setattr(mapper, "_Worker", Mortal)
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 20 * 4 * frozen.encoder.out_channels)
    spread = compute_embeddings(frozen, dense_store, ClusterMapper(load_config(device="cpu")))
    assert len(list(uploads.iterdir())) == 2  # for six ranges
    alone = compute_embeddings(frozen, dense_store, local.RowMapper())
    np.testing.assert_allclose(
        [spread.semantic, spread.contextual], [alone.semantic, alone.contextual], atol=1e-6
    )


def test_a_workers_refusal_arrives_as_it_was_worded():
    def refuse(part):
        raise PGCLError("No.")

    with pytest.raises(PGCLError, match=r"^No\.$"):
        list(ClusterMapper(load_config(device="cpu")).map(refuse, [slice(1)]))


def test_mapped_arrays_and_stores_travel_by_name(dense_store, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((5000, 4)))
    array = arrays.open_array(tmp_path / "a.npy")
    assert len(sharing.dumps([array, dense_store, dense_store.x])) < 3000 < dense_store.x.nbytes
    assert len(sharing.dumps(array[::-1])) > array.nbytes


def test_the_other_commands_take_workers_too(dense_store, tmp_path, monkeypatch):
    encoder, results = pretrained(dense_store, tmp_path / "run"), []
    monkeypatch.setattr(local, "ON_DISK_FROM", 0)
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 2048 * 25)
    for settings in ((), TWO):
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path / f"cache{len(settings)}"))
        links = pgcl_dist.links(encoder, *settings, "prompt.epochs=5", top=3, probes=1).to_pandas()
        ranked = pgcl_dist.rank(encoder, *settings, labels=list(range(0, 18, 3)))
        assert ranked.predictions.prompt.forest
        results.append((links, pgcl_dist.suggest(encoder, *settings, budget=4).ids, ranked.to_pandas()))
    pd.testing.assert_frame_equal(results[0][0], results[1][0], atol=2e-3, rtol=0)
    assert results[0][1] == results[1][1]
    np.testing.assert_allclose(results[0][2]["score"], results[1][2]["score"], atol=0.02)
