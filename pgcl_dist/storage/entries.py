"""What the cache holds: only what we wrote counts, as its folder may be one that the user also uses."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.migrations import UNRECORDED_CACHE_KINDS

DATA, ENCODERS, STORES, STAGED = "data", "encoders", "stores", "staged"
KEPT = {
    DATA: "downloaded",
    ENCODERS: "saved prompts may need it",
    STORES: "may be the only copy",  # what `import_tables` returned
}
"""The kinds that cannot simply be made again, and why."""
LOCKS, ALIASES, RECORDS = "locks", "aliases", "checksums"
DOWNLOADED = ".downloaded-by-pgcl"
KEY = "[0-9a-f]{16}"
_UNRECORDED = (ENCODERS, STAGED, STORES, *UNRECORDED_CACHE_KINDS)  # ours even without checksums


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    """In bytes."""
    last_used: float

    @property
    def kind(self) -> str:
        return self.path.parent.name


def record_of(entry: Path) -> Path:
    # Outside the entry, so that a fetched folder stays an exact copy.
    return cache_root() / RECORDS / f"{entry.parent.name}-{entry.name}.json"


def list_entries() -> list[Entry]:
    """The longest unused first."""
    entries = []
    for path in cache_root().glob("*/*"):
        with suppress(OSError):  # it went meanwhile, or is another user's
            if _is_ours(path):
                entries.append(Entry(path, sum(_sizes(path)), path.stat().st_mtime))
    return sorted(entries, key=lambda entry: entry.last_used)


def _is_ours(path: Path) -> bool:
    kind = path.parent.name
    if path.is_symlink() or not path.is_dir():
        return False
    if kind == DATA:  # a dataset that was put there by hand may be the only copy
        return (path / DOWNLOADED).is_file()
    return bool(kind in _UNRECORDED and re.fullmatch(KEY, path.name)) or record_of(path).is_file()


def _sizes(folder: str | Path) -> Iterator[int]:
    for child in list(os.scandir(folder)):
        if child.is_dir(follow_symlinks=False):
            yield from _sizes(child.path)
        else:
            yield child.stat(follow_symlinks=False).st_size
