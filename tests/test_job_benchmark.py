import json

from benchmarks import job


def test_the_job_benchmark_clocks_every_stage_and_marks_the_answers(tmp_path, capsys):
    path = tmp_path / "results.json"
    settings = ["--settings", "pretrain.steps=2", "tracking.enabled=false"]
    contenders = ["--contenders", "ours", "sgc", "pyg"]
    job.main(["--nodes", "2000", "--no-warm-up", "--json", str(path), *settings, *contenders])

    ours, sgc = json.loads(path.read_text())
    assert list(ours["stages"]) == [
        "start-up of pretrain",
        "pre-training",
        "start-up of predict",
        "embedding and views",
        "head",
        "scoring and writing",
    ]
    assert min(ours["stages"].values()) > 0
    assert set(ours["floors"]) < set(ours["stages"])
    assert ours["private_bytes"] > sgc["private_bytes"] > 1e7
    assert min(ours["accuracy"], sgc["accuracy"]) > 30  # of 16 classes
    printed = capsys.readouterr().out
    assert "Speed of ours over sgc" in printed
    assert "Skipping pyg" in printed
