"""The cache: folders that can be made again, and are once they are damaged or evicted.

Only what we wrote counts as an entry, since the user may keep other things in the same folder.
"""

import math
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import ByteSize, TypeAdapter

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import find_damage, forget_stale_notes, record_checksums
from pgcl_dist.storage.files import atomic_file, atomic_folder, clear_abandoned, explain_full_disk
from pgcl_dist.storage.holds import claim, hold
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


LIMIT_VARIABLE, DEFAULT_LIMIT = "PGCL_CACHE_LIMIT", "60GB"  # a job on 10 million nodes writes about 25


def size_limit() -> float:
    """Of the entries that can be made again. The others do not count, or they could crowd those out."""
    return parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT, LIMIT_VARIABLE)


def parse_size(size: str | int, name: str) -> float:
    with suppress(ValueError, OverflowError):
        if str(size).lower() == "none":
            return math.inf
        if (value := TypeAdapter(ByteSize).validate_python(size)) >= 0:
            return int(value)
    raise PGCLError(f"{name} is a size such as 500MB or 20GB, or none, not {size!r}.")


def evict(
    max_size: float, unused_since: float = -math.inf, also: Collection[str] = (), dry_run: bool = False
) -> list[Entry]:
    """Remove entries, oldest first, until the rest fit and none is too old. `also` names kept kinds."""
    entries = [entry for entry in list_entries() if entry.kind not in KEPT or entry.kind in also]
    size, removed = sum(entry.size for entry in entries), []
    for entry in entries:
        if size <= max_size and entry.last_used >= unused_since:
            break
        with claim(entry.path) as is_free:
            if is_free and (dry_run or _remove(entry.path)):
                size -= entry.size
                removed.append(entry)
    return removed


def _remove(entry: Path) -> bool:
    # The record goes last, so that what a kill leaves is known as ours, and as damaged.
    shutil.rmtree(entry, ignore_errors=True)
    if entry.exists():
        return False
    record_of(entry).unlink(missing_ok=True)
    return True


def clear_leftovers() -> None:
    """Abandoned scratch, and the locks, records, aliases and notes of what is gone."""
    root = cache_root()
    for folder in root.glob("*/"):
        clear_abandoned(folder)
    for lock in _named(root / LOCKS, rf"([\w-]+-)?{KEY}"):
        with suppress(OSError), claim(lock) as is_free:
            if is_free:
                lock.unlink()
    for record in _named(root / RECORDS, rf"[\w-]+-{KEY}\.json"):
        entry = root.joinpath(*record.stem.rsplit("-", 1))
        with suppress(OSError), claim(entry) as is_free:  # a record is written just before its entry appears
            if is_free and not entry.exists():
                record.unlink()
    for alias in _named(root / ALIASES, KEY):
        with suppress(OSError, ValueError):
            if not (root / alias.read_text()).exists():
                alias.unlink()
    forget_stale_notes()


def _named(folder: Path, pattern: str) -> list[Path]:
    return [path for path in folder.glob("*") if re.fullmatch(pattern, path.name)]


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
