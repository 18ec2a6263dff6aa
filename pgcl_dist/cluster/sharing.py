"""Lets every node read a folder of the driver's. A handle travels to the workers, never the content."""

from collections.abc import Iterator
from pathlib import Path

import ray

from pgcl_dist.cluster.session import on_this_node
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import CHUNK_BYTES, fetch_folder, fetched_from


class SharedFolder:
    """Made in the driver, once Ray is connected. The folder must not change afterwards."""

    def __init__(self, path: Path) -> None:
        self._path, self._files = path, _listing(path)
        self._address, self._home = fetched_from(path), on_this_node()

    def local(self) -> Path:
        """The folder itself on a shared disk; else this node's copy, from S3 or from the driver's node."""
        if _listing(self._path) == self._files:
            return self._path
        if self._address:
            return fetch_folder(self._address)
        return cached_folder("fetched", digest(self._path, self._files), self._pull)

    def _pull(self, folder: Path) -> None:
        for name, size, _ in self._files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                file.writelines(self._chunks(name, size))

    def _chunks(self, name: str, size: int) -> Iterator[bytes]:
        # Without a strategy the task would inherit a trial's placement group, which lies on this node.
        read = ray.remote(num_cpus=0, label_selector=self._home, scheduling_strategy="DEFAULT")(_read_chunk)
        for start in range(0, size, CHUNK_BYTES):
            yield ray.get(read.remote(self._path / name, start))


def _listing(folder: Path) -> list[tuple[str, int, int]]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(str(path.relative_to(folder)), path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def _read_chunk(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(CHUNK_BYTES)
