"""Hashes of values, files and folders. A large file is read again only once it has been touched or moved."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.manifests import read_manifest, write_manifest

FORMAT, VERSION, CHECKSUMS = "checksum list", 1, "checksums.json"
NOTES = "verified"  # their folder in the cache
REMEMBERED_FROM = 4 << 20  # bytes
COARSEST_CLOCK_S = 1.0

_NOTES: dict[Path, str] = {}


def digest(*parts: object) -> str:
    """A short stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def digest_files(*paths: Path) -> str:
    return digest([remembered(path, _sha256) for path in paths])


def record_checksums(folder: Path, record: Path | None = None) -> None:
    """Call it last. The list goes to `record`, by default a file in the folder."""
    record = record or folder / CHECKSUMS
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and path != record]
    files = {path.relative_to(folder).as_posix(): [path.stat().st_size, _checksum(path)] for path in paths}
    write_manifest(record, FORMAT, VERSION, {"files": files})


def listed_files(folder: Path) -> list[str]:
    """The names that `record_checksums` listed in `folder`."""
    return list(read_manifest(folder / CHECKSUMS, FORMAT, VERSION)["files"])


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
            if _checksum(path) != expected:
                return f"{path} is damaged: its checksum does not match"
    except (KeyError, ValueError, TypeError, AttributeError):
        return f"{record} is truncated or damaged"
    return None


def remembered(path: Path, measure: Callable[[Path], str]) -> str:
    """`measure(path)`, kept in the cache for as long as the file's size, times and inode stay the same."""
    stat = path.stat()
    if stat.st_size < REMEMBERED_FROM:
        return measure(path)
    # Not keyed on the path, which changes when a draft's folder takes its name.
    note, stamp = cache_root() / NOTES / digest(measure.__name__, stat.st_dev, stat.st_ino), stamp_of(stat)
    with suppress(OSError, ValueError, TypeError):
        value, seal, _ = json.loads(_NOTES.get(note) or note.read_bytes())
        if seal == digest(value, stamp):
            return value
    value = measure(path)
    if time.time() > stat.st_ctime + COARSEST_CLOCK_S:  # else a change may yet get the same times
        _NOTES[note] = json.dumps([value, digest(value, stamp), str(path.absolute())])
        with suppress(OSError):  # with a full or read-only cache, only this process remembers
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(_NOTES[note])
    return value


def stamp_of(stat: os.stat_result) -> tuple[int, int, int]:
    """Changes whenever the file does."""
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def forget_stale_notes() -> None:
    """Of files that have changed or left their place."""
    for note in (cache_root() / NOTES).glob("[0-9a-f]" * 16):
        with suppress(OSError, ValueError, TypeError):
            value, seal, path = json.loads(note.read_bytes())
            if not (Path(path).exists() and seal == digest(value, stamp_of(Path(path).stat()))):
                note.unlink()


def _checksum(path: Path) -> str:
    return remembered(path, _xxh3)


def _xxh3(path: Path) -> str:
    return _hash(path, xxhash.xxh3_64)


def _sha256(path: Path) -> str:
    return _hash(path, hashlib.sha256)


def _hash(path: Path, algorithm: Callable) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
