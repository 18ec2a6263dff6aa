"""Removes cache entries that nothing needs, and what they and killed commands leave behind."""

import math
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import forget_stale_notes
from pgcl_dist.storage.entries import ALIASES, KEPT, KEY, LOCKS, RECORDS, Entry, list_entries, record_of
from pgcl_dist.storage.files import clear_abandoned
from pgcl_dist.storage.holds import claim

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
