"""A forked child goes on where its parent has already worked, as under `multiprocessing` or gunicorn."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import torch
from mlflow import MlflowClient
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import pgcl_dist
from pgcl_dist.storage.cache import held_path
from pgcl_dist.storage.holds import claim
from tests.forks import in_forked_child
from tests.runs import SMALL

HOLD_AND_LEAVE = """
import os, sys
from pgcl_dist.storage.cache import held_path
held_path("views", "of-the-parent")
has_started, start = os.pipe()
if os.fork():
    os.read(has_started, 1)
else:
    os.write(start, b".")
    sys.stdin.read()
"""


def use_openmp():
    assert torch.ones(1 << 20).exp().sum() > 0
    KMeans(2, n_init=1, max_iter=1).fit(np.arange(4000.0).reshape(-1, 2))


def test_a_child_predicts_and_tracks_as_its_parent_did(dense_store, tmp_path, monkeypatch, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(2)
    trained = pgcl_dist.pretrain(dense_store, *SMALL, "pretrain.steps=0", out=tmp_path / "run")
    pd.DataFrame({"id": range(12), "label": list("abc") * 4}).to_csv(tmp_path / "labels.csv", index=False)

    def predict():
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path / f"cache{os.getpid()}"))  # each computes everything
        use_openmp()
        result = pgcl_dist.predict(trained, labels=tmp_path / "labels.csv")
        return result.to_pandas(), result.run_id

    with threadpool_limits(2, "openmp"):
        expected, _ = predict()
        found, run_id = in_forked_child(predict)
        assert torch.get_num_threads() == 2
    pd.testing.assert_frame_equal(found, expected, atol=1e-3, rtol=0)
    assert MlflowClient().get_run(run_id).info.status == "FINISHED"


def test_a_child_that_outlives_its_parent_still_holds_its_entries():
    entry = held_path("views", "ours").with_name("of-the-parent")
    with subprocess.Popen([sys.executable, "-c", HOLD_AND_LEAVE], stdin=subprocess.PIPE) as parent:
        assert parent.wait() == 0
        with claim(entry) as is_free:
            assert not is_free


def test_a_fork_during_an_eviction_does_not_block_the_child():
    entry = held_path("views", "ours")
    with claim(entry.with_name("unused")):
        assert in_forked_child(lambda: held_path("views", "ours")) == entry
