"""Training further loses neither an earlier encoder nor a user's file."""

import os
import re
import shutil
import signal
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.runs.folder import add_encoder
from pgcl_dist.storage.remote import RemoteFolder, fetch_folder
from pgcl_dist.storage.staging import staged_folder
from tests.runs import SMALL
from tests.s3 import s3_server

OFF = "tracking.enabled=false"
LABELS = {"0": "a", "1": "b", "2": "c"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(dense_store):
    return lambda steps, out, *more: pgcl_dist.pretrain(
        dense_store, *SMALL, f"pretrain.steps={steps}", *more, out=out
    )


def tune(encoder, prompt):
    pgcl_dist.predict(encoder, labels=LABELS, save_prompt=prompt)
    return pgcl_dist.predict(encoder, prompt=prompt).to_pandas()


def assert_leads_to_the_same_answers(encoder, prompt, expected):
    with pytest.raises(PGCLError, match="tuned on another encoder") as refusal:
        pgcl_dist.predict(encoder, prompt=prompt)
    named = re.search(r"Use (\S+),", str(refusal.value))[1]
    pd.testing.assert_frame_equal(pgcl_dist.predict(named, prompt=prompt).to_pandas(), expected)
    return named


def test_earlier_encoders_go_on_serving_their_prompts(train):
    first = tune(train(1, "run"), "first")
    Path("run/encoder/notes.txt").write_text("mine")
    second = tune(train(2, "run"), "run/encoder/second")
    run_id = train(3, "run", "tracking.register_as=further").run_id
    Path("run").rename("moved")
    assert Path("moved/encoder/notes.txt").read_text() == "mine"
    assert "moved/encoder-step1-" in assert_leads_to_the_same_answers("moved", "first", first)
    assert_leads_to_the_same_answers("moved/encoder", "moved/encoder/second", second)
    Path("moved").rename("run")
    for address in (f"runs:/{run_id}/encoder", "models:/further/1"):
        assert assert_leads_to_the_same_answers(address, "first", first).startswith(f"runs:/{run_id}/")
    Path("uploaded").mkdir()
    uploaded = {
        path.name for path in Path(MlflowClient().download_artifacts(run_id, "", "uploaded")).rglob("*")
    }
    assert uploaded & {"encoder.json", "notes.txt", "store.json"} == {"encoder.json"}


def test_a_kill_at_any_rename_loses_nothing(train):
    old, new = (load_encoder(train(steps, f"steps-{steps}", OFF)) for steps in (1, 2))
    Path("steps-1/encoder/notes.txt").write_text("mine")
    for renames in count():
        run = Path(shutil.copytree("steps-1", f"killed-{renames}"))
        was_killed = killed_after(renames, run, new)
        assert old.key in {
            load_encoder(path.parent).key for path in run.glob("encoder*/encoder.json") if is_whole(path)
        }
        with staged_folder(str(run)) as folder:
            add_encoder(folder, new)
        assert [load_encoder(path).key for path in sorted(run.glob("encoder*"))] == [new.key, old.key]
        assert (run / "encoder/notes.txt").read_text() == "mine"
        if not was_killed:
            break
    assert renames > 4


def is_whole(manifest):
    return manifest.with_name("weights.safetensors").is_file()


def killed_after(renames, run, frozen):
    if (child := os.fork()) == 0:
        try:
            calls, rename = count(), os.rename

            def rename_or_die(*paths):
                if next(calls) == renames:
                    signal.raise_signal(signal.SIGKILL)
                rename(*paths)

            os.rename = rename_or_die
            with staged_folder(str(run)) as folder:
                add_encoder(folder, frozen)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("cut_at", [r"encoder-step.*/encoder\.json", r"encoder/encoder\.json"])
def test_on_s3_an_upload_that_is_cut_short_loses_nothing(train, monkeypatch, cut_at):
    upload = RemoteFolder.upload

    def upload_until_cut(self, source, name):
        if re.fullmatch(cut_at, name):
            raise KeyboardInterrupt
        upload(self, source, name)

    with s3_server() as s3:
        out = f"s3://graphs/cut-{len(cut_at)}"
        first = tune(train(1, out, OFF).encoder, "first")
        s3.put_object(Bucket="graphs", Key=f"cut-{len(cut_at)}/encoder/notes.txt", Body=b"mine")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(RemoteFolder, "upload", upload_until_cut)
            train(2, out, OFF)
        latest = train(2, out, OFF).encoder
        assert assert_leads_to_the_same_answers(latest, "first", first).startswith(f"{out}/encoder-step1-")
        assert (fetch_folder(latest) / "notes.txt").read_text() == "mine"
