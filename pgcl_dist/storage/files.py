"""Writing that is whole or absent, also when the disk is full or the process is killed."""

import errno
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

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


SCRATCH = ".draft-"
_DRAFTS, _OLD, _READY = ".drafts", ".old", ".ready"


@contextmanager
def scratch_folder(near: Path | None = None, purpose: Path | None = None) -> Iterator[Path]:
    """A private folder in `near`, or with the system's temporary files.

    It is removed at the end, or by a later command if this one is killed. A full disk in the block
    is reported as no room for `purpose`, by default `near`.
    """
    near = near or Path(tempfile.gettempdir())
    folder = near / f"{SCRATCH}{uuid.uuid4().hex[:12]}"
    lock = folder.with_suffix(".lock")
    clear_abandoned(near)
    with explain_full_disk(purpose or near, folder):
        try:
            # The system frees a lock when its holder dies, which is how others tell.
            with FileLock(lock):
                try:
                    folder.mkdir(mode=0o700)
                    yield folder
                finally:
                    _wind_up(folder)
        finally:
            if not folder.exists():
                lock.unlink(missing_ok=True)


def clear_abandoned(folder: Path) -> None:
    """Remove the scratch that killed commands left in `folder`, and settle what they were replacing."""
    for lock in folder.glob(f"{SCRATCH}*.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):  # it is in use, or not ours to remove
            _wind_up(lock.with_suffix(""))
            lock.unlink()


def contents(folder: Path) -> list[Path]:
    """What `folder` holds, if it exists, once killed commands are cleared up after."""
    clear_abandoned(folder.parent)
    clear_abandoned(folder)
    return sorted(folder.glob("*"))


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, with the same name; it replaces `path` if the block succeeds."""
    with _drafts(path) as drafts:
        yield drafts / path.name
        with (drafts / path.name).open("rb+") as file:
            os.fsync(file.fileno())
        (drafts / path.name).replace(path)


@contextmanager
def atomic_group(path: Path) -> Iterator[Path]:
    """Yield a path to write. It and all that is written beside it replace their namesakes together."""
    with _drafts(path) as drafts:
        yield drafts / path.name
        old = drafts.with_name(_OLD)
        old.mkdir()
        for draft in drafts.iterdir():
            with suppress(FileNotFoundError):
                path.with_name(draft.name).rename(old / draft.name)
        drafts.rename(drafts.with_name(_READY))  # `_wind_up` does the rest


@contextmanager
def atomic_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` if the block succeeds.

    Without `replace`, a folder that another process finished meanwhile is kept.
    """
    with atomic_group(path) if replace else _unless_taken(path) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def _unless_taken(path: Path) -> Iterator[Path]:
    with _drafts(path) as drafts:
        yield drafts / path.name
        clear_abandoned(path)
        try:
            (drafts / path.name).rename(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise


@contextmanager
def _drafts(path: Path) -> Iterator[Path]:
    with explain_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent, path) as scratch:
        (scratch / _DRAFTS).mkdir()
        yield scratch / _DRAFTS


def link_or_copy(source: Path, target: Path) -> None:
    """Copy a file that is never changed in place, as a hard link where the disk allows one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _wind_up(scratch: Path) -> None:
    """A replacement takes several renames. One that got to `_READY` is finished, and any other undone."""
    for entry in (scratch / (_OLD if (scratch / _DRAFTS).exists() else _READY)).glob("*"):
        if not os.path.lexists(scratch.parent / entry.name):
            entry.rename(scratch.parent / entry.name)
    shutil.rmtree(scratch, ignore_errors=True)
