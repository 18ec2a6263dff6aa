from itertools import count

import pytest

from pgcl_dist.storage.files import atomic_file, atomic_folder, atomic_group, contents, scratch_folder
from tests.storage.kills import killed_at_rename


def write_file(folder, text):
    with atomic_file(folder / "a") as draft:
        draft.write_text(text)


def write_folder(folder, text):
    with atomic_folder(folder / "inner", replace=True) as draft:
        (draft / "a").write_text(text)
        (draft / "b").write_text(text)


def write_pair(folder, text):
    with atomic_group(folder / "a") as draft:
        draft.write_text(text)
        draft.with_name("b").write_text(text)


def texts(folder):
    return {path: path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize("write", [write_file, write_folder, write_pair])
def test_a_kill_at_any_point_leaves_all_the_old_or_all_the_new(write, tmp_path):
    write(tmp_path, "new")
    new = texts(tmp_path)
    for number in count():
        write(tmp_path, "old")
        old = texts(tmp_path)
        if not killed_at_rename(number, lambda: write(tmp_path, "new")):
            break
        contents(tmp_path)
        assert texts(tmp_path) in (old, new)
    assert number > 0 and texts(tmp_path) == new


def test_the_next_write_clears_a_killed_commands_scratch_and_spares_a_live_ones(tmp_path):
    with scratch_folder(tmp_path) as live:
        before = set(tmp_path.iterdir())
        assert killed_at_rename(0, lambda: write_folder(tmp_path, "lost"))
        assert set(tmp_path.iterdir()) > before
        write_file(tmp_path, "kept")
        assert live.is_dir() and set(tmp_path.iterdir()) == {*before, tmp_path / "a"}
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_what_a_user_wrote_after_a_kill_is_not_replaced(tmp_path):
    assert killed_at_rename(3, lambda: write_pair(tmp_path, "new"))
    (tmp_path / "a").write_text("mine")
    assert [path.read_text() for path in contents(tmp_path)] == ["mine", "new"]


def test_a_folder_that_holds_only_abandoned_drafts_is_empty(tmp_path):
    assert killed_at_rename(0, lambda: write_file(tmp_path / "out", "lost"))
    with atomic_folder(tmp_path / "out") as draft:
        (draft / "b").touch()
    assert list((tmp_path / "out").iterdir()) == [tmp_path / "out" / "b"]
