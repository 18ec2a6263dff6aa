"""Commands on a disk that is really full: a small tmpfs, in a mount namespace of its own."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pgcl_dist.storage.files import explain_full_disk
from tests.runs import REPOSITORY, SMALL

PRETRAIN = f"pretrain data.name=store pretrain.steps=2 {' '.join(map(repr, SMALL))}"
LINES = {
    "np.save": "save",
    "create_array": "create_array",
    "scratch_array": "scratch_array",
    "import": "import --edges {tables}/edges.csv --out store",
    "DuckDB's spill": "spill",
    "pretrain": f"{PRETRAIN} out=run tracking.enabled=false",
    "pretrain with sqlite": f"{PRETRAIN} out=tracked tracking.uri=sqlite:///mlflow.db",
    "pretrain with sqlite again": f"{PRETRAIN} out=second tracking.uri=sqlite:///mlflow.db",
    "predict": "predict run --labels {tables}/labels.csv --out p.csv --save-prompt prompt --report r.html",
    "embed as a matrix": "embed run --out u.npy",
    "embed over its own matrix": "embed run --out u.npy --view semantic",
    "embed as Parquet": "embed run --out u.parquet",
}


def on_tmpfs(folder, *command):
    mount = 'mount -t tmpfs -o size=64m small "$0" && exec "$@"'
    return subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder, *command],
        env={**os.environ, "PYTHONPATH": str(REPOSITORY)},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    if not shutil.which("unshare") or on_tmpfs(folder, "true").returncode:
        pytest.skip("mounting a tmpfs is not permitted here")
    return folder


@pytest.fixture(scope="module")
def endings(disk, tmp_path_factory):
    tables, generator = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    edges = pd.DataFrame(generator.integers(300, size=(3000, 2)), columns=["source", "target"])
    edges.to_csv(tables / "edges.csv", index=False)
    pd.DataFrame({"id": range(10), "label": ["a", "b"] * 5}).to_csv(tables / "labels.csv", index=False)
    lines = [line.format(tables=tables) for line in LINES.values()]
    ended = on_tmpfs(disk, sys.executable, "-m", "tests.storage.on_small_disk", disk, *lines)
    assert ended.returncode == 0, ended.stderr
    return dict(zip(LINES, json.loads(ended.stdout).values(), strict=True))


@pytest.mark.parametrize("name", LINES)
def test_a_full_disk_is_one_message_and_the_repeat_succeeds(disk, endings, name):
    *failures, last = endings[name]
    assert failures and last["code"] == 0, last
    for failure in failures:
        assert failure["code"] == 2 and not failure["scratch"], failure
        (message,) = [line for line in failure["message"].splitlines() if line.startswith("Error")]
        assert f"The disk is full: there is no room to write {disk}" in message
        assert ".draft" not in message
    assert not [attempt for attempt in endings[name] if "Traceback" in attempt["message"]]


def test_a_quoted_row_is_not_taken_for_a_full_disk():
    with pytest.raises(RuntimeError), explain_full_disk("out"):
        raise RuntimeError("CSV Error on Line: 3\nOriginal Line: 7,No space left on device")
