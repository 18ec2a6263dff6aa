"""A folder that one process writes results to, on disk or on S3, and the file that it resumes from."""

import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache import LOCKS, STAGED, held_path
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.files import clear_abandoned, explain_full_disk, scratch_folder
from pgcl_dist.storage.jobs import lasting_path
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.storage.remote import RemoteFolder, child, is_remote, without_secrets

LOCK, OWNER = ".lock", ".owner"


class StagedFolder:
    """A folder that one process writes to. `path` is the folder itself, or the local copy of a remote one."""

    def __init__(self, address: str, path: Path) -> None:
        self.address, self.path = address, path

    def publish(self, name: str) -> None:
        """Make the file or folder `path / name` appear at the address."""


class _StagedRemoteFolder(StagedFolder):
    def __init__(self, address: str, path: Path) -> None:
        super().__init__(address, path)
        self._remote, self._token = RemoteFolder(address), uuid.uuid4().hex.encode()
        self._is_owner = False
        self._remote.download(self._remote.files(), path)

    def publish(self, name: str) -> None:
        # An object store has no locks, so the latest writer takes over and an earlier one stops.
        if not self._is_owner:
            (self.path / OWNER).write_bytes(self._token)
            self._remote.upload(self.path / OWNER, OWNER)
            self._is_owner = True
        elif self._remote.read(OWNER) != self._token:
            raise PGCLError(f"Another process has taken over {self._remote}, so this one stops.")
        source = self.path / name
        files = [path for path in source.rglob("*") if path.is_file()] if source.is_dir() else [source]
        # Manifests go last: a folder without its manifest counts as absent.
        for path in sorted(files, key=lambda path: (path.suffix == ".json", -len(path.parts))):
            self._remote.upload(path, path.relative_to(self.path).as_posix())


@contextmanager
def staged_folder(address: str) -> Iterator[StagedFolder]:
    """Open a run's folder for writing; refused while another process has it open."""
    with ExitStack() as stack:
        if is_remote(address):
            path = held_path(STAGED, digest(address))
            stack.enter_context(explain_full_disk(path))
            _lock(stack, held_path(LOCKS, path.name), without_secrets(address))
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            yield _StagedRemoteFolder(address, path)
        else:
            path = lasting_path(address)
            stack.enter_context(explain_full_disk(path))
            if path.is_file():
                raise PGCLError(f"The setting out must be a folder, and {path} is a file.")
            path.mkdir(parents=True, exist_ok=True)
            _lock(stack, path / LOCK, str(path))
            clear_abandoned(path)
            yield StagedFolder(str(path), path)


@contextmanager
def peeked_folder(address: str) -> Iterator[StagedFolder]:
    """A folder that may not exist, for reading its manifests. Nothing is locked or written."""
    if is_remote(address):
        remote = RemoteFolder(address)
        with scratch_folder() as scratch:
            remote.download(list(filter(remote.is_manifest, remote.files())), scratch)
            yield StagedFolder(address, scratch)
    else:
        yield StagedFolder(str(lasting_path(address)), lasting_path(address))


def _lock(stack: ExitStack, path: Path, name: str) -> None:
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        raise PGCLError(
            f"Another process is writing to {name}. Wait for it, or set out= to another folder."
        ) from None


VERSION = 1
State = TypeVar("State")


class Ledger:
    """The file `name` in `folder`, of format `kind`: what work was begun with, and how far it has come."""

    def __init__(self, folder: StagedFolder, name: str, kind: str, version: int = VERSION) -> None:
        self._folder, self._name, self._kind, self._version = folder, name, kind, version
        self.where = without_secrets(folder.address)

    def read(self, parse: Callable[..., State], advice: str = "") -> State | None:
        """`parse` takes the file's entries as keywords. None if nothing was written yet."""
        path = self._folder.path / self._name
        if not path.is_file():
            return None
        try:
            return parse(**read_manifest(path, self._kind, self._version))
        except (KeyError, TypeError) as error:
            raise PGCLError(f"{child(self.where, self._name)} is damaged: {error!r}.{advice}") from error

    def write(self, content: dict[str, Any]) -> None:
        write_manifest(self._folder.path / self._name, self._kind, self._version, content)
        self._folder.publish(self._name)

    def refusal(self, changes: Iterable[str], advice: str = "") -> PGCLError:
        return PGCLError(
            f"{self.where} holds a {self._kind} with other settings: {'; '.join(changes)}. "
            f"Nothing was overwritten. Set out= to another folder{advice}."
        )


def changed_settings(
    stored: Mapping[str, Any], now: Mapping[str, Any], left_to_defaults: Collection[str] = ()
) -> list[tuple[str, Any, Any]]:
    """Each dotted key that differs, with its stored value and its present one.

    A key that is newer than the stored work is no change while it is `left_to_defaults`. Where its default
    would change that work, a migration gives the work another value.
    """
    stored = {key: now[key] for key in left_to_defaults} | dict(stored)
    return [
        (key, stored.get(key), now.get(key)) for key in {**stored, **now} if stored.get(key) != now.get(key)
    ]
