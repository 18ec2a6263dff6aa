"""Which cache entries running processes use. Each locks one byte of one file, which its death frees."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from pgcl_dist.storage.cache_root import cache_root

HOLDS = ".holds"


@dataclass(frozen=True)
class _HoldsFile:
    descriptor: int
    """Never closed, since that would free all of this process's bytes."""
    own: set[int] = field(default_factory=set)
    """The system's locks only keep other processes out."""


_files: dict[Path, _HoldsFile] = {}
_one_thread = threading.Lock()


def hold(path: Path) -> None:
    """If `path` lies in the cache, its entry counts as used now, and stays until this process ends."""
    root = cache_root()
    if not (path.is_relative_to(root) and len(parts := path.relative_to(root).parts) >= 2):
        return
    entry = root.joinpath(*parts[:2])
    with suppress(OSError), _one_thread:  # nothing is evicted from a cache that cannot be locked
        file = _holds_file()
        fcntl.lockf(file.descriptor, fcntl.LOCK_SH, 1, _byte(entry))
        file.own.add(_byte(entry))
    with suppress(OSError):  # it is yet to be made
        os.utime(entry)  # the folder's time: its files' times vouch for their checksums


@contextmanager
def claim(entry: Path) -> Iterator[bool]:
    """Whether no process holds `entry`. If so, one that asks for it waits until the block ends."""
    with _one_thread:
        is_free = False
        with suppress(OSError):
            file = _holds_file()
            if _byte(entry) not in file.own:
                fcntl.lockf(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte(entry))
                is_free = True
        try:
            yield is_free
        finally:
            if is_free:
                fcntl.lockf(file.descriptor, fcntl.LOCK_UN, 1, _byte(entry))


def _holds_file() -> _HoldsFile:
    path = cache_root() / HOLDS
    if path not in _files or not os.fstat(_files[path].descriptor).st_nlink:  # the cache was deleted
        _files[path] = _HoldsFile(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
    return _files[path]


def _byte(entry: Path) -> int:
    return xxhash.xxh3_64_intdigest(os.fsencode(f"{entry.parent.name}/{entry.name}")) >> 2


def _hold_again() -> None:
    """A forked child inherits what its parent has open, but not the locks, and it may outlive the parent."""
    global _one_thread
    _one_thread = threading.Lock()  # the thread that held it, if any, is not here to free it
    for file in _files.values():
        for byte in file.own:
            with suppress(OSError):
                fcntl.lockf(file.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)


os.register_at_fork(after_in_child=_hold_again)
