"""Lets every node read the driver's folders and mapped arrays. Only a handle travels to the workers."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import ray
from ray import cloudpickle

from pgcl_dist.cluster.session import on_this_node
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.storage.arrays import open_array, scratch_array
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import CHUNK_BYTES, fetch_folder, fetched_from

Stamp = tuple[int, int]  # a file's size and time
_COPIES: WeakValueDictionary[tuple[Path, Stamp], np.ndarray] = WeakValueDictionary()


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
                file.writelines(_chunks(self._path / name, size, self._home))


class _SharedFile:
    """An array that may be gone soon, so another node keeps its copy only while that is in use."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp, self._home = path, _stamp(path), on_this_node()

    def content(self) -> np.ndarray:
        """The file's bytes."""
        if _stamp(self._path) == self._stamp:
            return np.memmap(self._path, mode="r")
        assert self._stamp is not None
        if (content := _COPIES.get((self._path, self._stamp))) is None:
            content = scratch_array(cache_dir("fetched"), self._stamp[:1], np.uint8)
            for number, chunk in enumerate(_chunks(self._path, len(content), self._home)):
                content[number * CHUNK_BYTES :][: len(chunk)] = np.frombuffer(chunk, np.uint8)
            _COPIES[self._path, self._stamp] = content
        return content


def dumps(function: object) -> bytes:
    """For `pickle.loads` on a worker, which maps the stores and the arrays in files for itself."""
    file = io.BytesIO()
    _ByReference(file).dump(function)
    return file.getvalue()


class _ByReference(cloudpickle.CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is GraphStore:
            return _open_store, (SharedFolder(value.path),)
        if not (isinstance(value, np.ndarray) and (path := _file_of(value))):
            return super().reducer_override(value)
        if is_store(path.parent):
            return _open_in_store, (SharedFolder(path.parent), path.name)
        return _open_file, (_SharedFile(path), path.stat().st_size - value.nbytes, value.shape, value.dtype)


def _file_of(array: np.ndarray) -> Path | None:
    """The file that `open_array` mapped, if `array` is all of it."""
    mapped = array.base
    if not isinstance(mapped, np.memmap) or mapped.__array_interface__ != array.__array_interface__:
        return None
    return Path(mapped.filename) if mapped.filename and Path(mapped.filename).is_file() else None


def _open_store(folder: SharedFolder) -> GraphStore:
    return GraphStore(folder.local())


def _open_in_store(folder: SharedFolder, name: str) -> np.ndarray:
    return open_array(folder.local() / name)


def _open_file(file: _SharedFile, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.ndarray(shape, dtype, file.content(), offset)


def _chunks(path: Path, size: int, home: dict[str, str]) -> Iterator[bytes]:
    # Without a strategy the task would inherit a trial's placement group, which lies on this node.
    read = ray.remote(num_cpus=0, label_selector=home, scheduling_strategy="DEFAULT")(_read_chunk)
    for start in range(0, size, CHUNK_BYTES):
        yield ray.get(read.remote(path, start))


def _stamp(path: Path) -> Stamp | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _listing(folder: Path) -> list[tuple[str, int, int]]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(str(path.relative_to(folder)), path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def _read_chunk(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(CHUNK_BYTES)
