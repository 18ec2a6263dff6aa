"""Folders at an S3 address, read and written by PyArrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import ArrowException, fs

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.files import explain_full_disk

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
    remote = RemoteFolder(address)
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


class RemoteFolder:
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
