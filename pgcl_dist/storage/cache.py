"""The cache: folders that can be made again, and are once they are damaged."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from pgcl_dist.console import say
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import find_damage, record_checksums
from pgcl_dist.storage.files import atomic_folder
from pgcl_dist.storage.space import explain_full_disk


def cache_dir(name: str) -> Path:
    """A folder of things that can be made again: under `$PGCL_CACHE`, else the user's cache."""
    folder = cache_root() / name
    with explain_full_disk(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached_folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The entry `kind/key`, whole and sound. One process runs `fill` on an empty folder while others wait.

    `key` must stand for the content: a folder that is damaged, or has no checksums, is replaced,
    though only once its successor is complete.
    """
    if found := find_cached(kind, key):
        return found
    path, record = cache_dir(kind) / key, _record(kind, key)
    with explain_full_disk(path), FileLock(cache_dir("locks") / f"{kind}-{key}"):
        if path.is_dir() and record.is_file():
            if not (damage := find_damage(path, record)):
                return path
            say(f"{damage}. Making this cache entry again.")
        with atomic_folder(path, replace=True) as draft:
            fill(draft)
            record_checksums(draft, record)
    return path


def find_cached(kind: str, key: str) -> Path | None:
    """The entry, if it is there and sound."""
    path = cache_dir(kind) / key
    return path if path.is_dir() and not find_damage(path, _record(kind, key)) else None


def _record(kind: str, key: str) -> Path:
    # Outside the entry, so that a fetched folder stays an exact copy.
    return cache_root() / "checksums" / f"{kind}-{key}.json"
