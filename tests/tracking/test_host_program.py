"""Tracking leaves the program that imports it as it was, and sends no telemetry."""

import logging
import os
import subprocess
import sys

import mlflow.telemetry.utils
import pytest

from pgcl_dist.config import TrackingConfig
from pgcl_dist.tracking import start_run

IMPORTS = """
import importlib, logging, os, pkgutil, optuna, sklearn, torch_geometric
def state():
    return dict(os.environ), logging.getLogger().level, optuna.logging.get_verbosity()
before = state()
for package in ("pgcl_dist.tracking", "pgcl_dist.sweeps"):
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
assert state() == before, state()[0].items() ^ before[0].items()
assert logging.getLogger("mlflow").level == logging.INFO
from mlflow.telemetry import get_telemetry_client
assert get_telemetry_client() is None
"""


def test_importing_changes_no_variable_and_no_log_level():
    # MLflow turns its telemetry off by itself where it sees the variables of pytest or of a CI.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
    subprocess.run([sys.executable, "-c", IMPORTS], env=environment, check=True)


def test_our_settings_hold_until_the_last_run_ends(monkeypatch):
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    monkeypatch.delenv("DO_NOT_TRACK", raising=False)
    monkeypatch.setattr(mlflow.telemetry.utils, "_IS_IN_CI_ENV_OR_TESTING", False)
    is_silent = mlflow.telemetry.utils.is_telemetry_disabled
    before = dict(os.environ), logging.getLogger("mlflow").level
    first, second = start_run(TrackingConfig(), "first"), start_run(TrackingConfig(), "second")
    first.__enter__().log_text("an upload", "notes.txt")
    with pytest.raises(ZeroDivisionError), second:
        first.__exit__(None, None, None)  # as two threads may
        assert is_silent()
        raise ZeroDivisionError
    assert not is_silent()
    assert (dict(os.environ), logging.getLogger("mlflow").level) == before
