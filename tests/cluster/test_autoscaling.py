"""Workers that the living nodes cannot hold are asked for, so that an autoscaler can bring more."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import ray

import pgcl_dist
from pgcl_dist import PGCLError, load_config
from pgcl_dist.cluster import tuning, workers
from pgcl_dist.cluster.mapper import ClusterMapper
from tests.forks import in_forked_child
from tests.runs import SMALL, wait_until


@pytest.fixture
def whole_node(ray_cluster, monkeypatch):
    """Settings under which a worker fills the one node of a cluster that may grow."""
    for module in (workers, tuning):
        monkeypatch.setattr(module, "is_private", lambda: False, raising=False)
    monkeypatch.setattr(workers, "PROMPT_START_S", 0)
    return f"cluster.cpus_per_worker={ray.cluster_resources()['CPU']}", "device=cpu"


def waiting_groups():
    return [group for group in ray.util.placement_group_table().values() if group["state"] == "PENDING"]


def test_rows_wait_for_the_missing_workers_and_then_go_to_those_that_fit(whole_node, capsys):
    mapper = ClusterMapper(load_config(*whole_node, "workers=3", "cluster.wait_seconds=2"))
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(lambda: list(mapper.map(lambda part: part.stop, [slice(1), slice(2)])))
        wait_until(lambda: results.done() or len(waiting_groups()) == 2)
        assert not results.done()  # an autoscaler sees two requests, and may grant either
    assert results.result() == [1, 2] and not waiting_groups()
    assert "Going on with 1" in capsys.readouterr().err


def test_a_sweep_asks_for_its_trials_and_goes_on_with_what_it_gets(whole_node, dense_store, tmp_path, capsys):
    small = (*SMALL, "pretrain.steps=0", "task.num_tasks=2", "sweep.num_tasks=3", "sweep.stages=1")
    settings = ("sweep.num_samples=16", "cluster.wait_seconds=3", "tracking.enabled=false")
    sweep = pgcl_dist.sweep(dense_store, *small, *settings, *whole_node, out=tmp_path).datasets[0]
    assert len(sweep.trials) == 16
    assert "workers=2 needs" in capsys.readouterr().err


def test_a_forked_child_is_refused_the_ray_of_its_parent(ray_cluster):
    with pytest.raises(PGCLError, match="spawn"):
        in_forked_child(lambda: list(ClusterMapper(load_config(device="cpu")).map(str, [slice(1)])), 60)
