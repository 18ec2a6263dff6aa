"""A user who can write neither beside the package nor at home, as in a read-only or non-root container."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.runs import REPOSITORY

KERNEL = "from pgcl_dist.ops.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def run(tmp_path):
    """Runs Python on a copy of the package. A file blocks each folder, since permissions do not stop root."""
    package = tmp_path / "site/pgcl_dist"
    shutil.copytree(REPOSITORY / "pgcl_dist", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "probe.py").write_text(KERNEL)
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    places = {"PYTHONPATH": package.parent, "HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp"}

    def run(*words, **variables):
        command = [sys.executable, *words]
        return subprocess.run(command, env=places | variables, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_import_works_and_its_kernels_go_to_a_private_temporary_cache(run, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\nc,a\n")
    ended = run("-m", "pgcl_dist", "import", "--edges", "edges.csv", "--out", "store")
    assert ended.returncode == 0, ended.stderr
    cache = tmp_path / f"tmp/pgcl-cache-{os.getuid()}"
    assert str(cache) in ended.stderr
    assert list(cache.glob("kernels/*/*.nbi")) and cache.stat().st_mode & 0o777 == 0o700


def test_kernels_go_to_the_cache_that_is_named(run, tmp_path):
    ended = run("-c", "from pgcl_dist.probe import double; print(double(2))", PGCL_CACHE="cache")
    assert ended.stdout == "4\n", ended.stderr
    assert list(tmp_path.glob("cache/kernels/*/probe.double*.nbi"))


def test_a_temporary_cache_that_others_can_write_is_not_used(run, tmp_path):
    (cache := tmp_path / f"tmp/pgcl-cache-{os.getuid()}").mkdir()
    cache.chmod(0o777)
    ended = run("-c", "from pgcl_dist.probe import double; print(double(2))")
    assert ended.stdout == "4\n", ended.stderr
    refused = run("-m", "pgcl_dist", "cache")
    assert refused.returncode == 2 and "Set PGCL_CACHE" in refused.stderr
    assert not list(cache.iterdir())
