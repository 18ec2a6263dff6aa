import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.written import WRITTEN
from tests.runs import SMALL

PRETRAIN = f"pretrain data.name={{store}} tracking.enabled=false out=run {' '.join(map(repr, SMALL))}"


@pytest.fixture
def killed(site, shell, tmp_path, monkeypatch):
    """Runs a command, then puts its folder back as a kill just before each rename would leave it.

    Renames within a draft are passed over, as they all leave the same.
    """
    work, copies = tmp_path / "work", []
    work.mkdir()
    notes = cache_root() / WRITTEN
    notes.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(work)
    site.labels().to_csv("labels.csv", index=False)
    site.edges.to_csv("edges.csv", index=False)

    def copying(rename):
        def copy_first(source, target, **options):
            if Path(target).absolute().is_relative_to(work) and str(source).count(".draft-") < 2:
                copy = shutil.copytree(work, tmp_path / str(len(copies)))
                copies.append((copy, {note: note.read_bytes() for note in notes.iterdir()}))
            return rename(source, target, **options)

        return copy_first

    def run(line):
        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", copying(os.rename))
            patch.setattr(os, "replace", copying(os.replace))
            shell.run(line)
        assert copies
        shutil.copytree(work, tmp_path / "finished")
        for copy, noted in copies:
            shutil.rmtree(work)
            os.chdir(copy.rename(work))
            for note in notes.iterdir():
                note.write_bytes(noted.get(note, b""))
            yield

    return run


def names(folder="."):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.name != ".lock")


@pytest.mark.parametrize(
    ("earlier", "line"),
    [
        (None, "embed {encoder} --out u.npy"),
        ("embed {encoder} --out u.npy --view semantic", "embed {encoder} --out u.npy"),
        (None, "predict {encoder} --labels labels.csv --out p.csv --report r.html --save-prompt prompt"),
        ("same", "predict {encoder} --labels labels.csv --out p.csv --save-prompt prompt"),
        ("same", "import --edges edges.csv --out store --overwrite"),
        (f"{PRETRAIN} pretrain.steps=1", f"{PRETRAIN} pretrain.steps=2"),
    ],
)
def test_the_repeat_of_a_killed_command_succeeds_and_clears_up(site, shell, killed, tmp_path, earlier, line):
    line = line.format(**vars(site))
    if earlier:
        shell.run(line if earlier == "same" else earlier.format(**vars(site)))
    for _ in killed(line):
        shell.run(line)
        assert names() == names(tmp_path / "finished")


def test_a_matrix_never_lies_beside_the_ids_of_another(site, shell, killed):
    shell.run(f"embed {site.encoder} --out u.npy --ids labels.csv")
    for _ in killed(f"embed {site.encoder} --out u.npy"):
        if Path("u.npy").exists() and Path("u.ids.csv").exists():
            assert len(np.load("u.npy")) == len(shell.read("u.ids.csv"))


@pytest.mark.parametrize(
    "line",
    [
        "import --edges edges.csv --out out",
        "example --out out",
        "predict {encoder} --labels labels.csv --out p.csv --save-prompt out",
    ],
)
def test_abandoned_drafts_do_not_make_a_folder_foreign(site, shell, killed, line):
    next(killed("import --edges edges.csv --out store"))
    Path("out").mkdir()
    leftovers = [path.rename("out" / path) for path in Path().glob(".*")]
    shell.run(line.format(**vars(site)))
    assert leftovers and not list(Path("out").glob(".*"))
