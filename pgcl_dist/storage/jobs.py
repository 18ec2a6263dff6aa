"""What the environment says about the Ray job or cluster around this process. Imports no Ray."""

import json
import os
from functools import cache
from pathlib import Path

from pgcl_dist.console import say

JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def in_ray_job() -> bool:
    return JOB_VARIABLE in os.environ


def lasting_path(path: str | os.PathLike[str]) -> Path:
    """`path`, absolute. In a job's temporary copy of its working directory, it starts at `~/pgcl` instead."""
    path = Path(path).expanduser()
    if is_temporary(path):
        path = path.relative_to(Path.cwd())  # as in out=$PWD/run
    if path.is_absolute() or not _in_temporary_copy():
        return path.resolve()
    _explain_once()
    return (_lasting_folder() / path).resolve()


def existing_path(path: str | os.PathLike[str]) -> Path:
    """An input's path. A job finds what was uploaded with it, and else what earlier jobs wrote."""
    path = Path(path).expanduser()
    is_uploaded = os.path.exists(path)  # noqa: PTH110 (false, not an error, if too long)
    return _lasting_folder() / path if _in_temporary_copy() and not is_uploaded else path


def is_temporary(path: Path) -> bool:
    """Whether `path` lies in a job's copy of its working directory, which goes when the cluster does."""
    return (
        _in_temporary_copy()
        and path.is_relative_to(Path.cwd())
        and not path.is_relative_to(_lasting_folder())
    )


def _in_temporary_copy() -> bool:
    return bool(json.loads(os.environ.get(JOB_VARIABLE, "{}")).get("runtime_env", {}).get("working_dir"))


def _lasting_folder() -> Path:
    return Path.home() / "pgcl"


@cache
def _explain_once() -> None:
    say(
        "This job runs in a temporary copy of its working directory, so relative paths start at "
        f"{_lasting_folder()} on the driver's node. Set out and tracking.uri to keep results elsewhere."
    )
