"""Writing that is whole or absent, by way of scratch that a kill does not leave behind for long."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from pgcl_dist.storage.space import explain_full_disk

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
