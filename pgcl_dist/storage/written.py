"""Which files outside the cache we wrote, and with what content.

The cache has a note for each, under a hash of the file's path, with a checksum of its content. So nothing is
put into or beside a user's files. A file whose note is lost, or that was moved or copied, counts as theirs.
"""

import errno
import hashlib
import json
from contextlib import suppress
from pathlib import Path

import xxhash

from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import digest

WRITTEN = "written"  # the notes' folder in the cache


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def note_written(path: Path, checksum: str) -> None:
    """Record that we are about to move a file with this checksum to `path`.

    The checksum before it stays valid, since a kill may yet leave the old file in place.
    """
    note = _note_of(path)
    content = {"path": str(_place(path)), "checksums": [checksum, *_checksums(note)[:1]]}
    try:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps(content))
    except OSError as error:
        # A full or read-only cache must not cost the result. But if the result's own disk is full, the
        # command may yet fail, and its repeat would find a file that it has no record of.
        if error.errno == errno.ENOSPC and cache_root().stat().st_dev == path.parent.stat().st_dev:
            raise


def is_as_written(path: Path) -> bool:
    """Whether we wrote the file at `path`, and it is unchanged since."""
    noted = _checksums(_note_of(path))
    return bool(noted) and path.is_file() and checksum_of(path) in noted


def forget_deleted_files() -> None:
    """Remove the notes of files that are gone."""
    for note in (cache_root() / WRITTEN).glob("[0-9a-f]" * 16):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if not Path(json.loads(note.read_bytes())["path"]).exists():
                note.unlink()


def _place(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _note_of(path: Path) -> Path:
    return cache_root() / WRITTEN / digest(str(_place(path)))


def _checksums(note: Path) -> list[str]:
    try:
        return list(json.loads(note.read_bytes())["checksums"])
    except (OSError, ValueError, LookupError, TypeError):
        return []
