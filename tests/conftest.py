import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pgcl_dist.graph.from_pyg import store_from_pyg
from tests.graphs import community_graph, graph_set

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests out of the user's cache and tracking store."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGCL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.mktemp('tracking')}/mlflow.db")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of the real datasets; a test that asks for it skips where there is none."""
    root = Path(os.environ.get("PGCL_DATA", ""))
    if not (root / "Cora" / "raw").is_dir():
        pytest.skip("$PGCL_DATA does not hold the real datasets")
    return root


@pytest.fixture(scope="session")
def dense_store(private_folders):
    return store_from_pyg(community_graph(), "dense")


@pytest.fixture(scope="session")
def sparse_store(private_folders):
    return store_from_pyg(community_graph(sparse=True), "sparse")


@pytest.fixture(scope="session")
def set_store(private_folders):
    return store_from_pyg(graph_set(), "set")
