"""Where the cache lies. Its entries and the checksums that guard them both need to know."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("PGCL_CACHE") or user_cache_path("pgcl")).expanduser().resolve()
