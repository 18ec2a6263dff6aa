"""Folders at an S3 address. Work happens on a local copy, staged in and out by PyArrow."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from pyarrow import ArrowException, fs

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.files import clear_abandoned, digest
from pgcl_dist.storage.jobs import lasting_path
from pgcl_dist.storage.space import explain_full_disk

LOCK, OWNER = ".lock", ".owner"
CHUNK_BYTES = 16 << 20

_ORIGINS: dict[Path, str] = {}


def is_remote(address: object) -> bool:
    return isinstance(address, str) and "://" in address


def child(address: str, name: str) -> str:
    """The address of `name` inside a folder. An S3 address keeps its options, which follow a `?`."""
    if not is_remote(address):
        return str(Path(address, name))
    folder, mark, options = address.partition("?")
    return f"{folder.rstrip('/')}/{name}{mark}{options}"


def without_secrets(address: str) -> str:
    """An address that is safe to print and to log: without its `user:password@`."""
    if not is_remote(address):
        return address
    return address.replace(urlsplit(address).netloc, urlsplit(address).netloc.rpartition("@")[2], 1)


def fetch_folder(address: str) -> Path:
    """A local copy of a remote folder, fetched again only when its files change."""
    remote = _RemoteFolder(address)
    files = remote.files()
    if not files:
        raise PGCLError(f"There is nothing at {remote}.")
    listing = [(info.path, info.size, info.mtime_ns) for info in files]
    # Times are whole seconds, so the manifests tell apart two versions written within one.
    manifests = [remote.read(info.base_name).hex() for info in files if remote.is_manifest(info)]
    path = cached_folder("fetched", digest(str(remote), listing, manifests), partial(remote.download, files))
    _ORIGINS[path] = address
    return path


def fetched_from(path: Path) -> str | None:
    """The address that this process fetched `path` from, if it did."""
    return _ORIGINS.get(path)


class StagedFolder:
    """A folder that one process writes to. `path` is the folder itself, or the local copy of a remote one."""

    def __init__(self, address: str, path: Path) -> None:
        self.address, self.path = address, path

    def publish(self, name: str) -> None:
        """Make the file or folder `path / name` appear at the address."""


class _StagedRemoteFolder(StagedFolder):
    def __init__(self, address: str, path: Path) -> None:
        super().__init__(address, path)
        self._remote, self._token = _RemoteFolder(address), uuid.uuid4().hex.encode()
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
    with explain_full_disk(without_secrets(address)), ExitStack() as stack:
        if is_remote(address):
            path = cache_dir("staged") / digest(address)
            _lock(stack, cache_dir("locks") / path.name, without_secrets(address))
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            yield _StagedRemoteFolder(address, path)
        else:
            path = lasting_path(address)
            if path.is_file():
                raise PGCLError(f"out must be a folder, and {path} is a file.")
            path.mkdir(parents=True, exist_ok=True)
            _lock(stack, path / LOCK, str(path))
            clear_abandoned(path)
            yield StagedFolder(str(path), path)


def _lock(stack: ExitStack, path: Path, name: str) -> None:
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        raise PGCLError(
            f"Another process is writing to {name}. Wait for it, or choose another out."
        ) from None


class _RemoteFolder:
    def __init__(self, address: str) -> None:
        self._address = address
        if urlsplit(address).scheme != "s3":
            raise PGCLError(f"{self} is neither a path nor an s3:// address.")
        with self._explained("open"):
            self._filesystem, root = fs.FileSystem.from_uri(address)
        self._root = root.rstrip("/")

    def __str__(self) -> str:
        return without_secrets(self._address)

    def files(self) -> list[fs.FileInfo]:
        with self._explained("list"):
            found = self._filesystem.get_file_info(
                fs.FileSelector(self._root, allow_not_found=True, recursive=True)
            )
        return sorted((info for info in found if info.is_file), key=lambda info: info.path)

    def is_manifest(self, info: fs.FileInfo) -> bool:
        return info.extension == "json" and info.path == f"{self._root}/{info.base_name}"

    def read(self, name: str) -> bytes:
        with self._explained("read"), self._filesystem.open_input_file(f"{self._root}/{name}") as file:
            return file.read()

    def download(self, files: list[fs.FileInfo], folder: Path) -> None:
        with (
            self._explained("read"),
            explain_full_disk(folder),
            progress(f"Fetching {self}", len(files)) as advance,
        ):
            for info in files:
                target = folder / info.path.removeprefix(f"{self._root}/")
                if not target.resolve().is_relative_to(folder.resolve()):
                    raise PGCLError(f"{self} holds an object whose name leads outside it: {info.path}")
                target.parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(
                    info.path, str(target), source_filesystem=self._filesystem, chunk_size=CHUNK_BYTES
                )
                advance(1)

    def upload(self, source: Path, name: str) -> None:
        target = f"{self._root}/{name}"
        with self._explained("write to"):
            fs.copy_files(
                str(source), target, destination_filesystem=self._filesystem, chunk_size=CHUNK_BYTES
            )

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ArrowException) as error:
            reason = str(error).replace(self._address, str(self))
            raise PGCLError(f"Could not {action} {self}: {reason}") from None
