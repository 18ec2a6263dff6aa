"""What the workers do about cards, as far as a machine without one shows."""

import numpy as np
import pytest
import ray
import torch

import pgcl_dist
from pgcl_dist import PGCLError, load_config
from pgcl_dist.cluster import embedding
from pgcl_dist.cluster.workers import plan_workers
from pgcl_dist.embedding.sampled import embed_rows
from pgcl_dist.model.frozen import load_encoder
from tests.cluster.on_workers import count_uploads
from tests.runs import SMALL

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cards_that_a_node_advertises_and_torch_cannot_use_are_not_taken(monkeypatch, capsys):
    nodes = [{**node, "Resources": {**node["Resources"], "GPU": 1}} for node in ray.nodes()]
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    monkeypatch.setattr(ray, "cluster_resources", lambda: nodes[0]["Resources"])
    assert plan_workers(load_config()).gpus == 0
    assert "Running on the CPU: on node 127.0.0.1, torch" in capsys.readouterr().err
    with pytest.raises(PGCLError, match="device=cuda, but on node"):
        plan_workers(load_config(device="cuda"))


def test_a_worker_uploads_the_graph_once_and_a_lost_one_costs_no_block(dense_store, tmp_path, monkeypatch):
    settings = "pretrain.steps=0", "tracking.enabled=false"
    frozen = load_encoder(pgcl_dist.pretrain(dense_store, *SMALL, *settings, out=tmp_path / "run"))
    (uploads := tmp_path / "uploads").mkdir()

    class Mortal(embedding._BlockEmbedder):
        def embed(self, rows):
            count_uploads(uploads)
            block = super().embed(rows)
            if rows.start == 60 and len(list(uploads.iterdir())) == 1:
                ray.actor.exit_actor()
            return block

    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(embedding, "_BlockEmbedder", Mortal)
    monkeypatch.setattr(embedding, "BLOCK_VALUES", 20 * frozen.encoder.out_channels)
    spread = embedding.embed_on_cluster(frozen, dense_store, load_config(device="cpu"))
    assert len(list(uploads.iterdir())) == 2  # for six blocks
    local = np.concatenate(list(embed_rows(frozen, dense_store, range(120))), axis=1)
    np.testing.assert_allclose([spread.semantic, spread.contextual], local, atol=1e-6)
