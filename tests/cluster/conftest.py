import os
import tempfile

import pytest

from pgcl_dist.config import ClusterConfig
from tests.runs import REPOSITORY


@pytest.fixture(scope="session")
def ray_cluster(private_folders):
    """One private, loopback-only Ray for all the tests that run their driver in this process."""
    from pgcl_dist.cluster.session import connect

    # Not pytest's folder: the paths of Ray's sockets must stay short.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", scratch)
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(REPOSITORY), os.getenv("PYTHONPATH")])))
        patch.setenv("RAY_worker_niceness", "0")
        patch.delenv("RAY_ADDRESS", raising=False)
        with connect(ClusterConfig()):
            yield
