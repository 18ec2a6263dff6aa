import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pgcl_dist
from pgcl_dist.encoder.embedding import embed, embeddings_folder
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.storage.cache import cache_dir, cached_folder, find_cached
from tests.storage.damage import overwrite_end

CONTENT = b"content" * 20


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))


def fill(folder):
    (folder / "inner").mkdir()
    (folder / "inner" / "file").write_bytes(CONTENT)


def fail(folder):
    raise KeyboardInterrupt


def test_many_ask_and_one_fills():
    filled, start = [], threading.Barrier(4)

    def ask(_):
        start.wait()
        return cached_folder("things", "key", lambda folder: filled.append(fill(folder)))

    assert find_cached("things", "key") is None
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, range(4))) == {find_cached("things", "key")}
    assert len(filled) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: overwrite_end(file, 0),
        lambda file: file.write_bytes(b""),
        lambda file: shutil.rmtree(file.parent),
        lambda _: overwrite_end(next(cache_dir("checksums").iterdir()), 0),
    ],
)
def test_a_damaged_entry_is_made_again(damage, capsys):
    file = cached_folder("things", "key", fill) / "inner" / "file"
    damage(file)
    assert find_cached("things", "key") is None
    cached_folder("things", "key", fill)
    assert file.read_bytes() == CONTENT
    assert capsys.readouterr().err.count("\n") == 1
    assert cached_folder("things", "key", fail) == file.parents[1]


def test_an_entry_without_checksums_stays_until_its_successor_is_whole(capsys):
    old = cache_dir("stores") / "key"
    old.mkdir()
    (old / "only copy").touch()
    with pytest.raises(KeyboardInterrupt):
        cached_folder("stores", "key", fail)
    assert list(old.parent.rglob("*")) == [old, old / "only copy"]
    assert [path.name for path in cached_folder("stores", "key", fill).iterdir()] == ["inner"]
    assert capsys.readouterr().err == ""


def test_zeroed_embeddings_are_computed_again(dense_store, tmp_path):
    settings = "pretrain.steps=0", "tracking.enabled=false"
    frozen = load_encoder(pgcl_dist.pretrain(dense_store, *settings, out=tmp_path / "run"))
    expected = np.array(embed(frozen, dense_store).semantic)
    overwrite_end(embeddings_folder(frozen, dense_store) / "semantic.npy", 0, count=4000)
    np.testing.assert_array_equal(embed(frozen, dense_store).semantic, expected)
