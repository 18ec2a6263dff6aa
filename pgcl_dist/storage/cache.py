"""The cache: folders that can be made again, and are once they are damaged or evicted."""

from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock, FileLock

from pgcl_dist.console import say
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import find_damage, record_checksums
from pgcl_dist.storage.entries import ALIASES, LOCKS, record_of
from pgcl_dist.storage.eviction import clear_leftovers, evict, size_limit
from pgcl_dist.storage.files import atomic_file, atomic_folder
from pgcl_dist.storage.holds import hold
from pgcl_dist.storage.space import explain_full_disk


def cache_dir(name: str) -> Path:
    """A folder of things that can be made again: under `$PGCL_CACHE`, else the user's cache."""
    folder = cache_root() / name
    with explain_full_disk(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def held_path(kind: str, key: str) -> Path:
    """Where the entry is or will be. Nothing evicts it while this process lives."""
    path = cache_dir(kind) / key
    hold(path)
    return path


def cache_lock(name: str) -> BaseFileLock:
    return FileLock(held_path(LOCKS, name))


def cached_folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The entry `kind/key`, whole and sound. One process runs `fill` on an empty folder while others wait.

    `key` must stand for the content: a folder that is damaged, or has no checksums, is replaced,
    though only once its successor is complete. A new entry evicts what then exceeds the size limit.
    """
    if found := find_cached(kind, key):
        return found
    path, limit = cache_dir(kind) / key, size_limit()
    with explain_full_disk(path), cache_lock(f"{kind}-{key}"):
        if path.is_dir() and record_of(path).is_file():
            if not (damage := find_damage(path, record_of(path))):
                return path
            say(f"{damage}. Making this cache entry again.")
        with atomic_folder(path, replace=True) as draft:
            fill(draft)
            record_checksums(draft, record_of(path))
    if evict(limit):
        clear_leftovers()
    return path


def find_cached(kind: str, key: str) -> Path | None:
    """The entry, if it is there and sound."""
    path = held_path(kind, key)
    return path if path.is_dir() and not find_damage(path, record_of(path)) else None


def add_alias(key: str, entry: Path) -> None:
    """A second key for an entry whose own is costly to work out."""
    with atomic_file(cache_dir(ALIASES) / key) as draft:
        draft.write_text(f"{entry.parent.name}/{entry.name}")


def find_alias(key: str) -> Path | None:
    try:
        kind, own_key = (cache_root() / ALIASES / key).read_text().split("/")
        return find_cached(kind, own_key)
    except (OSError, ValueError):
        return None
