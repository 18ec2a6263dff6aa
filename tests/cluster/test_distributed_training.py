"""Several Ray Train workers compute what one process does, also when one of them is killed."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.cluster.trainer import WorkerGroup
from pgcl_dist.cluster.workers import plan_workers
from pgcl_dist.workflows.arguments import open_graph
from tests.cluster.on_workers import both_ways, gradients_and_parameters
from tests.cluster.processes import descendants_named
from tests.runs import SMALL, logged_steps, relative_error, wait_until, weights

pytestmark = pytest.mark.usefixtures("ray_cluster")

FITS_ANYWHERE = "cluster.cpus_per_worker=0.25"
DEEP = {"model": {"num_layers": 2, "projection_head": True, "contextual_readout": "mean"}}
# The smallest batch is two, so it takes three workers to leave one of them empty.
LAYOUTS = {
    2: {"even": [16, 16], "odd": [16, 17]},
    3: {"empty rank": [0, 1, 1], "odd": [10, 10, 11]},
}


@pytest.mark.parametrize("workers", LAYOUTS)
def test_workers_give_the_gradients_and_parameters_of_one_process(
    workers, dense_store, sparse_store, set_store
):
    models = {
        "node": (dense_store, {}),
        "node, sparse and deep": (sparse_store, DEEP),
        "node, sage": (dense_store, {"model.backbone": "sage"}),
        "graph": (set_store, {}),
        # Two workers hold whole blocks of the first and split the second's; with three it is the reverse.
        "node, blocks of 9": (dense_store, {"pretrain.contrast_size": 9}),
        "node, blocks of 11": (dense_store, {"pretrain.contrast_size": 11}),
    }
    cases = {}
    for model, (store, settings) in models.items():
        for layout, shares in LAYOUTS[workers].items():
            batch = {"pretrain": {"batch_size": sum(shares), "steps": 10}}
            cases[model, layout] = open_graph(pgcl_dist.load_config(*SMALL, settings, batch), store)[::-1]
    config = pgcl_dist.load_config(FITS_ANYWHERE, "cluster.max_failures=0", workers=workers, device="cpu")
    store, settings = cases["node", "odd"]
    compiled = {"compiled": (store, pgcl_dist.load_config(settings, "pretrain.compile=always"))}
    group = WorkerGroup(plan_workers(config), config.cluster)
    # First, so that the kernels are compiled once and not by each worker.
    (alone,) = gradients_and_parameters(cases, torch.device("cpu"))
    ranks, fallen_back = group.run(partial(both_ways, cases, compiled))

    for case, (gradients, parameters, _) in alone.items():
        assert [rank[case][2] for rank in ranks] == LAYOUTS[workers][case[1]]
        for rank in ranks:
            assert relative_error(rank[case][0], gradients) < 1e-4, case
            assert relative_error(rank[case][1], parameters) < 1e-4, case
    for rank in fallen_back:
        assert relative_error(rank["compiled"][1], alone["node", "odd"][1]) < 1e-4
        assert (rank["compiled"][1] == fallen_back[0]["compiled"][1]).all()


def test_a_killed_worker_ends_at_the_unbroken_result(dense_store, tmp_path):
    settings = (dense_store, *SMALL, "pretrain.steps=300", "pretrain.checkpoint_every=20")

    def kill_a_worker():
        wait_until((tmp_path / "run/checkpoint.safetensors").exists)
        descendants_named("ray::RayTrainWorker")[-1].kill()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_a_worker)
        result = pgcl_dist.pretrain(*settings, FITS_ANYWHERE, workers=2, out=tmp_path / "run")
        killing.result()
    unbroken = pgcl_dist.pretrain(*settings, "tracking.enabled=false", out=tmp_path / "unbroken")
    assert 0 < result.pretrain.resumed_from_step < 300
    assert relative_error(weights(result), weights(unbroken)) < 1e-4
    assert logged_steps(result.run_id) == list(range(1, 301))


def test_a_workers_refusal_reaches_the_user_without_a_restart(dense_store, tmp_path, capsys):
    with pytest.raises(PGCLError, match=r"^The loss or the weights turned non-finite"):
        pgcl_dist.pretrain(
            dense_store, *SMALL, FITS_ANYWHERE, "pretrain.temperature=1e-45", workers=2, out=tmp_path
        )
    assert "Resuming" not in capsys.readouterr().err


def test_too_many_workers_are_refused(dense_store, tmp_path):
    with pytest.raises(PGCLError, match="workers=10000 needs 1 CPU each, and this machine has"):
        pgcl_dist.pretrain(dense_store, *SMALL, "tracking.enabled=false", workers=10_000, out=tmp_path)
