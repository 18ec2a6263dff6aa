import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from pgcl_dist import GraphStore, PGCLError
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.storage import checksums
from pgcl_dist.storage.checksums import CHECKSUMS, record_checksums
from tests.storage.damage import overwrite_end

ARRAYS = [
    *(("dense_store", name) for name in ("indices", "indptr", "x")),
    *(("sparse_store", name) for name in ("x_indptr", "x_indices", "x_values")),
    ("set_store", "graph_ptr"),
]


@pytest.fixture(params=["with checksums", "as released"])
def copy_of(request, tmp_path):
    def copy(store):
        path = shutil.copytree(request.getfixturevalue(store).path, tmp_path / "store")
        if request.param == "as released":
            (path / CHECKSUMS).unlink()
        GraphStore(path)
        return path

    return copy


@pytest.mark.parametrize("byte", [0, 0x7F])
@pytest.mark.parametrize(("store", "name"), ARRAYS)
def test_overwritten_values_are_refused(copy_of, store, name, byte):
    path = copy_of(store)
    overwrite_end(path / f"{name}.npy", byte)
    with pytest.raises(PGCLError, match=f"{path}.* is damaged"):
        GraphStore(path)


@pytest.mark.parametrize("name", ["indices", "x", "labels"])
@pytest.mark.parametrize(
    ("old", "new"), [(b"'<", b"'>"), (b"4'", b"2'"), (b"(", b"["), (b"}", b" "), (b"'descr'", b"['dec']")]
)
def test_a_changed_header_is_refused(copy_of, name, old, new):
    path = copy_of("dense_store") / f"{name}.npy"
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(PGCLError, match=f"{name}.npy is .*damaged"):
        GraphStore(path.parent)


@pytest.mark.parametrize("store", ["dense_store", "sparse_store"])
def test_a_manifest_that_understates_the_width_is_refused(copy_of, store):
    path = copy_of(store) / "store.json"
    width = json.loads(path.read_text())["num_features"]
    path.write_text(path.read_text().replace(f'"num_features": {width}', f'"num_features": {width - 1}'))
    with pytest.raises(PGCLError, match="damaged"):
        GraphStore(path.parent)


def test_impossible_labels_are_refused(copy_of):
    path = copy_of("dense_store")
    overwrite_end(path / "labels.npy", 0x7F)
    with pytest.raises(PGCLError, match=r"labels\.npy is damaged"):
        GraphStore(path)


@pytest.mark.parametrize("name", ["labels.npy", "labels.json", "ids.parquet", CHECKSUMS])
def test_checksums_cover_labels_and_ids(dense_store, tmp_path, name):
    path = shutil.copytree(dense_store.path, tmp_path / "store")
    save_ids(path, [], [[pa.array(np.arange(dense_store.num_nodes).astype(str))]])
    record_checksums(path)
    overwrite_end(path / name, 0)
    with pytest.raises(PGCLError, match=f"{name} is .*damaged"):
        GraphStore(path)


def test_large_files_are_read_again_only_when_touched(copy_of, monkeypatch):
    monkeypatch.setattr(checksums, "REMEMBERED_FROM", 0)
    monkeypatch.setattr(checksums, "COARSEST_CLOCK_S", -1)
    path, read, real_hash = copy_of("dense_store"), [], checksums._hash
    monkeypatch.setattr(checksums, "_hash", lambda file, how: read.append(file.name) or real_hash(file, how))
    checksums._NOTES.clear()  # as in another process
    GraphStore(path)
    assert read == []

    overwrite_end(path / "indices.npy", 0x7F)
    with pytest.raises(PGCLError, match="damaged"):
        GraphStore(path)
    assert read == ["indices.npy"]


def test_a_check_writes_nothing_to_the_store_and_needs_no_cache(copy_of, monkeypatch, tmp_path):
    path = copy_of("sparse_store")
    before = {file: file.stat().st_ctime_ns for file in (path, *path.iterdir())}
    (tmp_path / "file").touch()
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(checksums, "REMEMBERED_FROM", 0)
    monkeypatch.setattr(checksums, "COARSEST_CLOCK_S", -1)
    GraphStore(path)
    assert {file: file.stat().st_ctime_ns for file in (path, *path.iterdir())} == before
