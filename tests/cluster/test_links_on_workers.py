import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.answers import link_index
from tests.cluster.test_mapper import TWO, pretrained


@pytest.mark.usefixtures("ray_cluster")
def test_two_workers_index_and_rank_as_one_process_does(dense_store, tmp_path, monkeypatch):
    monkeypatch.setattr(link_index, "PROBE_SIZE", 4)
    encoder, tables = pretrained(dense_store, tmp_path / "run"), []
    for settings in ((), TWO):
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path / f"cache{len(settings)}"))
        found = pgcl_dist.links(encoder, "prompt.epochs=3", *settings, top=2, probes=3)
        assert found.estimated_recall < 1
        tables.append(found.to_pandas()[["source", "score"]])  # near ties may swap their targets
    pd.testing.assert_frame_equal(*tables, atol=2e-3, rtol=0)
