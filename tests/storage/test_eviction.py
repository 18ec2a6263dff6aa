import json
import os
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.cli import main
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.storage import checksums
from pgcl_dist.storage.cache import DOWNLOADED, add_alias, cached_folder, find_alias, find_cached
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import digest, digest_files
from tests.graphs import community_graph

HOLDER = """
import sys
from pgcl_dist.storage.cache import find_cached
print(find_cached(*sys.argv[1:]), flush=True)
input()
"""


@pytest.fixture(autouse=True)
def let_go(tmp_path, monkeypatch):
    """Gives a function that moves on to a copy of the cache, of which this process holds nothing."""
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))

    def move_on():
        monkeypatch.setenv("PGCL_CACHE", str(shutil.copytree(cache_root(), f"{cache_root()}+")))

    return move_on


def add(name, days=0, kind="things"):
    path = cached_folder(kind, digest(name), lambda folder: (folder / name).write_bytes(bytes(1000)))
    os.utime(path, (time.time() - days * 86_400,) * 2)
    return path


def put(path):
    (cache_root() / path).parent.mkdir(parents=True, exist_ok=True)
    (cache_root() / path).write_text("mine")


def left():
    return "".join(sorted(path.name for path in cache_root().glob("*/*/?")))


@pytest.fixture
def three(let_go):
    for name, days in zip("abc", (30, 20, 10), strict=True):
        add(name, days)
    let_go()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ""),
        ({"older_than": 15}, "c"),
        ({"max_size": "2kB"}, "bc"),
        ({"max_size": 1999, "older_than": 25}, "c"),
        ({"max_size": "none"}, "abc"),
    ],
)
def test_pruning_takes_the_oldest_and_a_dry_run_names_them(three, options, expected):
    planned = pgcl_dist.cache(prune=True, dry_run=True, **options)
    assert left() == "abc"
    assert pgcl_dist.cache(prune=True, **options).removed == planned.removed
    assert left() == expected
    assert len(planned.entries) == len(expected) == 3 - len(planned.removed)


def test_a_new_entry_evicts_the_longest_unused(three, let_go, monkeypatch):
    file = cache_root() / "things" / digest("a") / "a"
    before = checksums.stamp_of(file.stat())
    find_cached("things", digest("a"))
    assert checksums.stamp_of(file.stat()) == before
    let_go()
    monkeypatch.setenv("PGCL_CACHE_LIMIT", "3kB")
    add("d")
    assert left() == "acd"


def test_a_job_that_outgrows_the_limit_keeps_its_own_entries(three, monkeypatch):
    monkeypatch.setenv("PGCL_CACHE_LIMIT", "0")
    add("d")
    add("e")
    assert left() == "de"


def test_another_process_keeps_its_entry_until_it_is_killed(three):
    command = [sys.executable, "-c", HOLDER, "things", digest("b")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert list(pgcl_dist.cache(prune=True).entries.values()) == ["in use"]
        assert left() == "b"
        holder.kill()
    pgcl_dist.cache(prune=True)
    assert left() == ""


def test_what_cannot_be_made_again_goes_only_when_asked(let_go):
    key = digest("any")
    for path in (f"stores/{key}/s", f"encoders/{key}/e", "data/Cora/d", f"views/{key}/v"):
        put(path)
    put(f"data/Cora/{DOWNLOADED}")
    put("data/mine/processed/pre_transform.pt")
    foreign = ["data/mine/w", "views/mine/x", f"photos/{key}/y", "locks/mine", "verified/mine", "notes.txt"]
    for path in foreign:
        put(path)
    (cache_root() / "views" / digest("link")).symlink_to(cache_root() / "photos" / key)
    pgcl_dist.cache(prune=True)
    assert left() == "deswxyy"
    pgcl_dist.cache(prune=True, also=["data", "encoders"])
    assert left() == "swxyy"
    assert all((cache_root() / path).exists() for path in foreign)


def test_stores_that_users_name_stay(let_go):
    imported = pgcl_dist.import_tables(pd.DataFrame(community_graph().edge_index.T.numpy())).store.path
    opened, _ = (store_from_pyg(community_graph(), name).path for name in "bc")
    let_go()
    pgcl_dist.GraphStore(cache_root() / "graphs" / opened.name)
    names = {entry.path.name for entry in pgcl_dist.cache(prune=True).entries}
    assert names == {imported.name, opened.name}


def test_leftovers_go_too(let_go, tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "REMEMBERED_FROM", 0)
    monkeypatch.setattr(checksums, "COARSEST_CLOCK_S", -1)
    add_alias(digest("alias"), add("a"))
    assert find_alias(digest("alias")).name == digest("a")
    shutil.rmtree(add("b"))
    put("things/.draft-killed/file")
    put("things/.draft-killed.lock")
    (tmp_path / "own").write_text("a user's file")
    digest_files(tmp_path / "own")
    let_go()
    shutil.rmtree(tmp_path / "cache")
    pgcl_dist.cache(prune=True)
    (note,) = cache_root().glob("*/*")
    assert str(tmp_path / "own") in note.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"older_than": 3}, "go with --prune"),
        ({"prune": True, "older_than": float("nan")}, "number of days"),
        ({"prune": True, "max_size": "lots"}, "--max-size is a size"),
        ({"prune": True, "max_size": -1}, "--max-size is a size"),
        ({"prune": True, "also": "stores"}, "takes data or encoders"),
    ],
)
def test_bad_options_remove_nothing(three, options, message):
    with pytest.raises(PGCLError, match=message):
        pgcl_dist.cache(**options)
    assert left() == "abc"


def test_a_bad_limit_is_refused_before_the_work(monkeypatch):
    monkeypatch.setenv("PGCL_CACHE_LIMIT", "plenty")
    with pytest.raises(PGCLError, match="PGCL_CACHE_LIMIT is a size"):
        cached_folder("things", "key", pytest.fail)


def test_the_command(three, capsys):
    def pgcl(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(["cache", *arguments])
        return capsys.readouterr().out

    assert "Would remove 1 entry (1.0 kB)" in pgcl("--prune", "--older-than", "25", "--dry-run")
    found = json.loads(pgcl("--prune", "--max-size", "1kB", "--json"))
    assert (found["size"], found["limit"], len(found["removed"])) == (1000, 60 * 10**9, 2)
    assert list(found["entries"][0]) == ["kind", "path", "size", "last_used", "needed"]
