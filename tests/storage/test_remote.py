import json

import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.storage.remote import child, fetch_folder, without_secrets
from pgcl_dist.storage.staging import staged_folder
from tests.runs import SMALL, weights
from tests.s3 import s3_server, upload


@pytest.fixture(scope="module")
def s3():
    with s3_server() as client:
        yield client


def test_a_run_lives_on_s3_and_resumes_on_another_machine(s3, dense_store, tmp_path, monkeypatch):
    graph = f"data.name={upload(s3, dense_store.path, 'dense')}"
    settings = (*SMALL, "tracking.enabled=false", "task.num_tasks=5")
    pgcl_dist.pretrain(*settings, graph, "out=s3://graphs/run", "pretrain.steps=4")

    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "other machine"))
    resumed = pgcl_dist.run(*settings, graph, "out=s3://graphs/run", "pretrain.steps=8")
    unbroken = pgcl_dist.pretrain(*settings, dense_store, "pretrain.steps=8", out=tmp_path / "local")
    assert (resumed.encoder, resumed.pretrain.resumed_from_step) == ("s3://graphs/run/encoder", 4)
    assert weights(fetch_folder(resumed.encoder)).equal(weights(unbroken))
    assert (
        json.load(s3.get_object(Bucket="graphs", Key="run/metrics.json")["Body"])["metrics"]
        == resumed.metrics
    )
    assert pgcl_dist.evaluate(resumed.encoder, "tracking.enabled=false").metrics == resumed.metrics
    with pytest.raises(PGCLError, match="seed was 0, now 1"):
        pgcl_dist.pretrain(*settings, graph, "out=s3://graphs/run", "pretrain.steps=8", seed=1)


def test_a_folder_is_fetched_once_until_it_changes(s3):
    s3.put_object(Bucket="graphs", Key="once/store.json", Body=b"1")
    first = fetch_folder("s3://graphs/once")
    (first / "mark").touch()
    assert (fetch_folder("s3://graphs/once") / "mark").exists()
    s3.put_object(Bucket="graphs", Key="once/store.json", Body=b"2")
    assert (fetch_folder("s3://graphs/once") / "store.json").read_bytes() == b"2"


def test_a_writer_stops_once_another_machine_has_taken_over(s3, tmp_path, monkeypatch):
    def write(folder, text):
        (folder.path / "file").write_text(text)
        folder.publish("file")

    with staged_folder("s3://graphs/contested") as first:
        write(first, "first")
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
        with staged_folder("s3://graphs/contested") as second:
            write(second, "second")
        with pytest.raises(PGCLError, match="taken over"):
            write(first, "late")
    assert s3.get_object(Bucket="graphs", Key="contested/file")["Body"].read() == b"second"


def test_bad_addresses_are_named_before_any_training(s3, dense_store):
    with pytest.raises(PGCLError, match="nothing at s3://graphs/absent"):
        pgcl_dist.pretrain("data.name=s3://graphs/absent")
    with pytest.raises(PGCLError, match="s3://no-such-bucket/run") as refusal:
        pgcl_dist.pretrain(dense_store, "out=s3://test:hunter2@no-such-bucket/run", "tracking.enabled=false")
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(PGCLError, match="neither a path nor an s3"):
        pgcl_dist.pretrain(dense_store, "out=s4://graphs/run")


def test_addresses_keep_their_options_and_lose_their_passwords():
    assert child("s3://bucket/run/?region=x", "encoder") == "s3://bucket/run/encoder?region=x"
    assert without_secrets("https://me:p@ss@host:5000/a") == "https://host:5000/a"
    assert without_secrets("/data/me@work/run") == "/data/me@work/run"
