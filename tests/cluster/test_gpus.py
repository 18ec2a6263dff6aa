"""What the workers do about cards, as far as a machine without one shows."""

import pytest
import ray
import torch

from pgcl_dist import PGCLError, load_config
from pgcl_dist.cluster.workers import plan_workers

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
