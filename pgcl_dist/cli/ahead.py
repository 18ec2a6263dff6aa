"""Starts the process that logs to MLflow, before a command has loaded anything heavy."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import Any

from pgcl_dist.console import console
from pgcl_dist.errors import PGCLError

RUNS = ("pretrain", "run", "evaluate")
ROUNDS = ("predict", "rank")  # these make no store unless a setting asks for one


def tracking_ahead(command: str, given: Mapping[str, Any]) -> AbstractContextManager[None]:
    """The block in which to run `command`. It has a tracker if the command is likely to log a run."""
    if command not in (*RUNS, *ROUNDS):
        return nullcontext()
    from pgcl_dist.config import load_config
    from pgcl_dist.tracking.address import is_new_store
    from pgcl_dist.tracking.apart import Tracker

    try:
        with console.capture():  # the command reads its settings again, and says what is wrong with them
            config = load_config(*given["sources"] or ()).tracking
    except PGCLError:
        return nullcontext()
    if not config.enabled or (command in ROUNDS and not config.model_fields_set and is_new_store(config)):
        return nullcontext()
    with redirect_stdout(sys.stderr):  # which lasts in the new process
        return Tracker(config)
