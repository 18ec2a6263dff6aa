"""A full disk is one error with a path, whichever library was writing."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pgcl_dist.errors import DiskFullError, PGCLError

# Arrow, DuckDB and safetensors quote the system's words and drop its number. sqlite and NumPy have their own.
_NO_ROOM = re.compile(
    f"{os.strerror(errno.ENOSPC)}|{os.strerror(errno.EDQUOT)}|database or disk is full"
    "|^Out of Memory Error: failed to offload data block"  # DuckDB stops short of filling the disk
    r"|^\d+ requested and \d+ written|^Not enough free space to write"
)


@contextmanager
def explain_full_disk(path: Path | str, scratch: Path | None = None) -> Iterator[None]:
    """The block writes `path`, by way of `scratch`, whose name would tell the user nothing."""
    try:
        yield
    except Exception as error:
        cause = _lack_of_room(error)
        if cause is None:
            raise
        named = getattr(cause, "filename", None)
        if not isinstance(named, str | Path) or (scratch and Path(named).is_relative_to(scratch)):
            named = path
        raise DiskFullError(str(Path(named).absolute())) from error


def reserve(file: IO[bytes], size: int) -> None:
    """Give `file` that many bytes of disk. Writing through a memory map that lacks them is SIGBUS."""
    if hasattr(os, "posix_fallocate"):
        return os.posix_fallocate(file.fileno(), 0, size)
    for start in range(file.seek(0, os.SEEK_END), size, 1 << 24):  # macOS
        file.write(bytes(min(1 << 24, size - start)))
    file.flush()


def _lack_of_room(error: BaseException | None) -> BaseException | None:
    """`error`, or the one that led to it, if it says that the disk is full."""
    while error is not None:
        # Our other messages quote users' text, which may say anything, as do the later lines of DuckDB's.
        words = "" if isinstance(error, PGCLError) else str(error).partition("\n")[0]
        if isinstance(error, DiskFullError) or _NO_ROOM.search(words):
            return error
        error = error.__cause__ or error.__context__
    return None
