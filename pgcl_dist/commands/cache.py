"""`cache`: what the cache holds, and pruning it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Group
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command

if TYPE_CHECKING:
    from pgcl_dist.storage.cache import Entry

DAY_S = 86_400
LISTED_OF_A_KIND = 10


@dataclass(frozen=True)
class CacheResult:
    """What `cache` returns. An entry has a `kind`, a `path`, a `size` in bytes and a time `last_used`."""

    folder: Path
    """The cache's folder."""
    limit: float
    """How many bytes the entries that can be made again may take."""
    entries: dict["Entry", str | None]
    """The entries that stay. Each maps to the reason why it is needed, or to None if it could be pruned."""
    removed: list["Entry"] | None
    """The entries that were pruned, or that a dry run would prune. None without `prune`."""
    dry_run: bool
    """Whether the entries in `removed` were only listed."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `--json` prints it."""
        return {
            "folder": str(self.folder),
            "limit": self.limit if math.isfinite(self.limit) else None,
            "size": sum(entry.size for entry in self.entries),
            "entries": [_facts(entry) | {"needed": why} for entry, why in self.entries.items()],
            "removed": [_facts(entry) for entry in self.removed or ()],
            "dry_run": self.dry_run,
        }

    def __rich__(self) -> Group:
        from pgcl_dist.storage.cache import KEPT, LIMIT_VARIABLE

        table = Table("Kind", "Entry", "Size", "Last used", "Needed", box=None, pad_edge=False)
        table.columns[2].justify = "right"
        for kind in sorted({entry.kind for entry in self.entries}):
            entries = [entry for entry in reversed(self.entries) if entry.kind == kind]
            for entry in entries[:LISTED_OF_A_KIND]:
                cells = kind, entry.path.name, decimal(entry.size), f"{_time(entry):%Y-%m-%d %H:%M}"
                table.add_row(*map(Text, cells), self.entries[entry] or "no")
            if rest := entries[LISTED_OF_A_KIND:]:
                table.add_row(Text(kind), f"{len(rest):,} older", decimal(sum(entry.size for entry in rest)))
        rebuildable = decimal(sum(entry.size for entry in self.entries if entry.kind not in KEPT))
        limit = decimal(int(self.limit)) if math.isfinite(self.limit) else "none"
        lines = [
            f"{_total(list(self.entries))} in {self.folder}.",
            f"{rebuildable} of that can be made again. That part's limit is {limit} ({LIMIT_VARIABLE}).",
        ]
        if self.removed is not None:
            lines.append(f"{'Would remove' if self.dry_run else 'Removed'} {_total(self.removed)}.")
        return Group(*([table] if self.entries else []), *(Text(line, no_wrap=True) for line in lines))


@command()
def cache(
    *,
    prune: Annotated[bool, Option("Remove the entries that can be made again and are not in use.")] = False,
    older_than: Annotated[
        float | None, Option("Prune only entries unused for this many days.", "DAYS")
    ] = None,
    max_size: Annotated[
        str | int | None,
        Option("Prune the least recently used entries until the rest fit this size, such as 10GB.", "SIZE"),
    ] = None,
    also: Annotated[
        str | Sequence[str] | None,
        Option(
            "Also prune `data` (downloaded datasets) or `encoders` (those that the Python estimators "
            "pre-trained, which their saved prompts need). May be repeated.",
            "KIND",
            list[str],
        ),
    ] = None,
    dry_run: Annotated[bool, Option("Show what would be removed, and remove nothing.")] = False,
) -> CacheResult:
    """List what the cache holds, or prune it.

    When the cache grows past $PGCL_CACHE_LIMIT, its oldest entries are removed automatically. Pruning never
    removes an entry that a running process has open, a store that may be a graph's only copy, or a file
    that pgcl did not put there.

    Returns:
        A `CacheResult`, with the `entries` that stay and those that were `removed`.

    Example:
        >>> pgcl_dist.cache().to_dict()["size"]
        >>> pgcl_dist.cache(prune=True, older_than=30).removed
    """
    from pgcl_dist.storage.cache import (
        DATA,
        ENCODERS,
        clear_leftovers,
        evict,
        list_entries,
        parse_size,
        size_limit,
    )
    from pgcl_dist.storage.cache_root import cache_root
    from pgcl_dist.storage.written import forget_deleted_files

    also, limit = [also] if isinstance(also, str) else list(also or ()), size_limit()
    has_bound = older_than is not None or max_size is not None
    if (has_bound or also or dry_run) and not prune:
        raise PGCLError("--older-than, --max-size, --also and --dry-run go with --prune.")
    for kind in set(also) - {DATA, ENCODERS}:
        raise PGCLError(f"--also takes {DATA} or {ENCODERS}, not {kind!r}.")
    if older_than is not None and not (isinstance(older_than, int | float) and older_than >= 0):
        raise PGCLError(f"--older-than is a number of days, not {older_than!r}.")
    size = math.inf if max_size is None else parse_size(max_size, "--max-size")
    age = (math.inf if has_bound else -math.inf) if older_than is None else older_than * DAY_S

    removed = evict(size, time.time() - age, also, dry_run) if prune else None
    if prune and not dry_run:
        clear_leftovers()
        forget_deleted_files()
    gone = {entry.path for entry in removed or ()}
    entries = {entry: _why_needed(entry) for entry in list_entries() if entry.path not in gone}
    return CacheResult(cache_root(), limit, entries, removed, dry_run)


def _why_needed(entry: "Entry") -> str | None:
    from pgcl_dist.storage.cache import KEPT
    from pgcl_dist.storage.holds import claim

    with claim(entry.path) as is_free:
        return KEPT.get(entry.kind) if is_free else "in use"


def _facts(entry: "Entry") -> dict[str, Any]:
    last_used = _time(entry).isoformat(timespec="seconds")
    return {"kind": entry.kind, "path": str(entry.path), "size": entry.size, "last_used": last_used}


def _time(entry: "Entry") -> datetime:
    return datetime.fromtimestamp(entry.last_used).astimezone()


def _total(entries: list["Entry"]) -> str:
    return f"{counted(len(entries), 'entry', 'entries')} ({decimal(sum(entry.size for entry in entries))})"
