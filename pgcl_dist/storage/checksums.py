"""Checksums of a folder's files. A large file is read again only once it has been touched or moved."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash

from pgcl_dist.errors import DiskFullError
from pgcl_dist.storage.files import cache_dir, digest, read_manifest, write_manifest

FORMAT, VERSION, CHECKSUMS = "checksum list", 1, "checksums.json"
REMEMBERED_FROM = 4 << 20  # bytes


def record_checksums(folder: Path, record: Path | None = None) -> None:
    """Call it last. The list goes to `record`, by default a file in the folder."""
    record = record or folder / CHECKSUMS
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and path != record]
    files = {path.relative_to(folder).as_posix(): [path.stat().st_size, checksum(path)] for path in paths}
    write_manifest(record, FORMAT, VERSION, {"files": files})


def find_damage(folder: Path, record: Path | None = None) -> str | None:
    """What is wrong with the first file that is not as `record_checksums` found it."""
    record = record or folder / CHECKSUMS
    try:
        for name, (size, expected) in read_manifest(record, FORMAT, VERSION)["files"].items():
            path = folder / name
            if not path.is_file():
                return f"{path} is missing"
            if path.stat().st_size != size:
                return f"{path} is truncated or damaged: it has {path.stat().st_size:,} bytes, not {size:,}"
            if checksum(path) != expected:
                return f"{path} is damaged: its checksum does not match"
    except (KeyError, ValueError, TypeError, AttributeError):
        return f"{record} is truncated or damaged"
    return None


def checksum(path: Path) -> str:
    return remembered(path, _xxh3)


def sha256(path: Path) -> str:
    return remembered(path, _sha256)


def remembered(path: Path, measure: Callable[[Path], str]) -> str:
    """`measure(path)`, kept in the cache for as long as the file's size, times and inode stay the same."""
    stat = path.stat()
    if stat.st_size < REMEMBERED_FROM:
        return measure(path)
    # Not keyed on the path, which changes when a draft's folder takes its name.
    key = digest(measure.__name__, stat.st_dev, stat.st_ino)
    return _recall(path, measure, key, digest(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@cache
def _recall(path: Path, measure: Callable[[Path], str], key: str, stamp: str) -> str:
    with suppress(OSError, ValueError, TypeError):
        value, seal = json.loads((cache_dir("verified") / key).read_bytes())
        if seal == digest(value, stamp):
            return value
    value = measure(path)
    with suppress(OSError, DiskFullError):  # a full or read-only cache only costs time
        (cache_dir("verified") / key).write_text(json.dumps([value, digest(value, stamp)]))
    return value


def _xxh3(path: Path) -> str:
    return _hash(path, xxhash.xxh3_64)


def _sha256(path: Path) -> str:
    return _hash(path, hashlib.sha256)


def _hash(path: Path, algorithm: Callable) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
