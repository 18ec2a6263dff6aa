"""Where the cache lies. Its entries and the checksums that guard them both need to know."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError


def cache_root() -> Path:
    """`$PGCL_CACHE`, else the user's cache folder. A user who cannot write there gets a temporary one."""
    if named := os.environ.get("PGCL_CACHE"):
        return Path(named).expanduser().resolve()
    with suppress(RuntimeError, OSError):  # the user has no home, or may not look into it
        usual = user_cache_path("pgcl").expanduser().resolve()
        nearest = next(folder for folder in (usual, *usual.parents) if folder.exists())
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            return usual
    return _temporary_root()


@cache
def _temporary_root() -> Path:
    # The name is the same for each command, so another user could have made it first and planted code in it.
    with suppress(OSError):
        folder = Path(tempfile.gettempdir()).resolve() / f"pgcl-cache-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
            say(f"The home folder cannot be written, so the cache is {folder}. Set PGCL_CACHE to move it.")
            return folder
    raise PGCLError(
        "Neither the home folder nor the temporary folder can hold a private cache. Set PGCL_CACHE to a "
        "folder that you can write."
    )
