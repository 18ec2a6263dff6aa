"""Whole sweeps on real Ray Tune, Optuna and MLflow."""

import csv
import io
import json
import shutil
import signal
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient
from rich.console import Console

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.cli import main
from pgcl_dist.evaluation.episodes import search_pool
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels, save_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.checksums import record_checksums
from pgcl_dist.sweeps.journal import Journal
from tests.cluster.processes import descendants_named
from tests.graphs import community_graph, graph_set
from tests.runs import SMALL, files_in
from tests.s3 import s3_server

QUICK = (*SMALL, "pretrain.steps=3", "task.num_tasks=5", "sweep.num_tasks=18", "sweep.concurrency=1")
SWEEP = (*QUICK, "sweep.num_samples=12")
UNTRACKED = "tracking.enabled=false"


@pytest.fixture(scope="module")
def store(private_folders):
    """Few features, so that settings differ in accuracy."""
    return store_from_pyg(community_graph(num_nodes=600, num_features=3), "noisy")


@pytest.fixture(scope="module")
def finished(ray_cluster, store, tmp_path_factory):
    return pgcl_dist.sweep(store, *SWEEP, out=tmp_path_factory.mktemp("sweep")).datasets[0]


def outcomes(sweep):
    return [replace(trial, seconds=0) for trial in sweep.trials]


def printed(result):
    Console(file=(file := io.StringIO()), width=200).print(result)
    return file.getvalue()


def trial_runs(sweep):
    client = MlflowClient()
    query = f"tags.`mlflow.parentRunId` = '{sweep.run_id}' and tags.stage = 'trial'"
    runs = client.search_runs([client.get_run(sweep.run_id).info.experiment_id], query)
    return sorted(runs, key=lambda run: int(run.data.tags["trial.number"]))


def after_trial(monkeypatch, count, action):
    add = Journal.add

    def add_then_act(journal, trial):
        add(journal, trial)
        if len(journal.trials) == count:
            action()

    monkeypatch.setattr(Journal, "add", add_then_act)


def test_weak_trials_stop_and_the_winner_is_no_worse_than_the_default(finished):
    default = next(trial for trial in finished.trials if trial.number == 0)
    assert (default.values, default.state) == ({}, "complete")
    assert len(finished.trials) == 12
    stopped = [trial.curve for trial in finished.trials if trial.state == "stopped"]
    assert stopped
    for curve in stopped:
        rivals = [trial.curve[len(curve) - 1] for trial in finished.trials if len(trial.curve) > len(curve)]
        assert curve[-1]["accuracy"] <= max(rival["accuracy"] for rival in rivals)
    if finished.verdict.is_early:
        assert (len(stopped), finished.winner) == (11, 0)
    else:
        assert bool(finished.winner) == (finished.verdict.lead > finished.verdict.needed)
        assert finished.verdict.error > 0
    assert len(finished.trials[0].curve) == 3
    assert finished.search_score >= finished.default_search_score


def test_the_winners_config_gives_its_score_to_evaluate_and_to_run(finished, tmp_path):
    assert pgcl_dist.load_config(finished.config).sweep.labels_read == finished.labels_read == 60
    assert pgcl_dist.evaluate(finished.encoder, finished.config, UNTRACKED).metrics == finished.metrics
    assert pgcl_dist.run(finished.config, UNTRACKED, device="cpu", out=tmp_path).metrics == finished.metrics


def test_mlflow_has_one_parent_with_tidy_trials_under_it(finished):
    client, runs = MlflowClient(), trial_runs(finished)
    parent = client.get_run(finished.run_id)
    assert parent.data.metrics["accuracy"] == finished.metrics["accuracy"]
    assert parent.data.params["sweep.labels_read"] == "60"
    assert {"best.yaml", "leaderboard.csv", "importance.png"} <= {
        artifact.path for artifact in client.list_artifacts(finished.run_id)
    }
    pretrained = client.get_run(parent.data.tags["encoder.run_id"])
    assert pretrained.data.tags["mlflow.parentRunId"] == finished.run_id
    (graph,) = parent.inputs.dataset_inputs
    columns = ["accuracy_02_tasks", "accuracy_06_tasks", "accuracy_18_tasks"]
    assert parent.data.metrics[columns[-1]] == finished.search_score
    assert parent.data.tags["sweep.columns"] == ",".join(columns)
    for run, trial in zip(runs, sorted(finished.trials, key=lambda trial: trial.number), strict=True):
        own = {name: value for name, value in run.data.metrics.items() if not name.startswith("other.")}
        assert own == dict(zip(columns, trial.scores("accuracy"), strict=False))
        assert (min(run.data.metrics), len(run.data.metrics)) == (columns[0], 3 * len(own))
        assert ("trial.winner" in run.data.tags) == (trial.number == finished.winner)
        assert run.info.run_name.endswith("(winner)") == (trial.number == finished.winner)
        assert run.data.params.keys() == trial.searched.keys()
        assert run.data.tags["encoder.key"] == pretrained.data.tags["encoder.key"]
        is_stopped = trial.state == "stopped"
        assert run.info.status == ("KILLED" if is_stopped else "FINISHED")
        assert run.info.run_name.startswith(f"noisy trial {trial.number}")
        assert run.info.run_name.endswith("(stopped early)") == is_stopped
        assert [each.dataset for each in run.inputs.dataset_inputs] == [graph.dataset]


def test_the_leaderboard_ranks_trials_that_went_further_first(finished):
    with Path(finished.config).with_name("leaderboard.csv").open() as file:
        ranks = [(int(row["tasks"]), float(row["accuracy"])) for row in csv.DictReader(file)]
    assert len(ranks) == 12
    assert ranks == sorted(ranks, reverse=True)


def test_labels_outside_the_pool_change_no_trial_and_no_winner(finished, store, tmp_path):
    labels = load_labels(store)
    y, pool = np.array(labels.y), search_pool(labels)
    # The pool is drawn by rank within each class. Shuffling between its members keeps it the same pool.
    generator = np.random.default_rng(0)
    for before, after in pairwise([-1, *pool, len(y)]):
        generator.shuffle(y[before + 1 : after])
    assert (y != labels.y).mean() > 0.4
    save_labels(shutil.copytree(store.path, tmp_path / "store"), y, labels.class_names)
    record_checksums(tmp_path / "store")

    shuffled = pgcl_dist.sweep(GraphStore(tmp_path / "store"), *SWEEP, UNTRACKED, out=tmp_path).datasets[0]
    assert outcomes(shuffled) == outcomes(finished)
    assert (shuffled.winner, shuffled.settings) == (finished.winner, finished.settings)
    assert shuffled.metrics["accuracy"] < finished.metrics["accuracy"] - 5


def test_an_interrupted_sweep_resumes_to_the_unbroken_result(finished, store, tmp_path, monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    after_trial(monkeypatch, 8, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        pgcl_dist.sweep(store, *SWEEP, out=tmp_path)
    assert signal.getsignal(signal.SIGINT) is handler
    kept, run_id = (
        files_in(tmp_path / "noisy/trials"),
        json.loads((tmp_path / "noisy/sweep.json").read_text())["run_id"],
    )

    resumed = pgcl_dist.sweep(store, *SWEEP, out=tmp_path).datasets[0]
    assert (resumed.resumed_trials, resumed.run_id) == (8, run_id)
    assert kept.items() < files_in(tmp_path / "noisy/trials").items()
    assert (outcomes(resumed), resumed.metrics) == (outcomes(finished), finished.metrics)
    assert [int(run.data.tags["trial.number"]) for run in trial_runs(resumed)] == list(range(12))


def test_a_finished_sweep_only_reports_again(finished, store, capsys):
    out = Path(finished.config).parents[1]
    words = ["sweep", *SWEEP, f"data.name={store.path}", f"out={out}", "cluster.cpus_per_worker=9999"]
    for option in (["--json"], []):
        with pytest.raises(SystemExit, match="0"):
            main(words + option)
    as_json, table = capsys.readouterr().out.split("\n", 1)
    (again,) = json.loads(as_json)["datasets"]
    assert (again["metrics"], again["resumed_trials"]) == (finished.metrics, 12)
    assert "The search read 60 labels in all" in table
    assert len(MlflowClient().get_metric_history(finished.run_id, "accuracy")) == 1
    assert len(trial_runs(finished)) == 12


def test_a_repeat_sends_the_uploads_that_were_refused(ray_cluster, store, tmp_path, capsys):
    blocked = tmp_path / "artifacts"
    blocked.write_text("A file, so that nothing can be written under it.")
    MlflowClient().create_experiment("blocked", blocked.as_uri())
    settings = (store, *QUICK, "sweep.num_samples=1", "tracking.experiment=blocked")
    pgcl_dist.sweep(*settings, out=tmp_path / "out")
    assert "refused evaluation.json" in capsys.readouterr().err
    blocked.unlink()
    pgcl_dist.sweep(*settings, out=tmp_path / "out")
    assert {"evaluation.json", "best.yaml", "weights.safetensors"} <= {
        path.name for path in files_in(blocked)
    }


def test_missing_workers_stop_a_sweep_rather_than_skip_an_encoder(ray_cluster, store, tmp_path, monkeypatch):
    space = {"sweep": {"space": {"pretrain.learning_rate": [0.05]}, "num_samples": 2}}
    after_trial(monkeypatch, 1, (tmp_path / "absent").read_text)  # ends the sweep between its two encoders
    with pytest.raises((OSError, PGCLError), match="absent"):
        pgcl_dist.sweep(store, *QUICK, UNTRACKED, space, out=tmp_path)
    with pytest.raises(PGCLError, match="workers=10000"):
        pgcl_dist.sweep(store, *QUICK, UNTRACKED, space, workers=10_000, out=tmp_path)


def test_the_outer_level_searches_encoders_and_registers_the_winners(ray_cluster, tmp_path):
    space = {"pretrain.learning_rate": [0.05, 1e30], "prompt.shrinkage": {"low": 0.1, "high": 5}}
    settings = {"sweep": {"space": space, "num_samples": 8}, "tracking.register_as": "set@best"}
    sweep = pgcl_dist.sweep(graph_set(100), *QUICK, settings, out=tmp_path).datasets[0]
    assert sweep.metric == "balanced_accuracy"
    # Of four encoders with two trials each, one diverges and one is not left in the space.
    assert sorted(trial.searched["pretrain.learning_rate"] for trial in sweep.trials)[2:] == [0.05, 0.05]
    assert sweep.notes[0].startswith("No trial ran on pretrain.learning_rate=1e+30")
    assert all(trial.state == "complete" for trial in sweep.trials if trial.is_anchor)
    assert len({run.data.tags["encoder.key"] for run in trial_runs(sweep)}) == 2
    assert pgcl_dist.evaluate("models:/set@best", sweep.config).metrics == sweep.metrics


def test_a_link_sweep_lives_at_an_s3_address(ray_cluster, dense_store, tmp_path):
    settings = (*QUICK, UNTRACKED, "task.kind=link", "prompt.epochs=5", "sweep.num_samples=3")
    with s3_server() as s3:
        sweep = pgcl_dist.sweep(dense_store, *settings, out="s3://graphs/sweeps").datasets[0]
        assert (sweep.config, dict(sweep.states)) == ("s3://graphs/sweeps/dense/best.yaml", {"complete": 3})
        s3.download_file("graphs", "sweeps/dense/best.yaml", str(tmp_path / "best.yaml"))
        assert pgcl_dist.evaluate(sweep.encoder, tmp_path / "best.yaml", UNTRACKED).metrics == sweep.metrics
        again = pgcl_dist.sweep(dense_store, *settings, out="s3://graphs/sweeps").datasets[0]
        assert (again.resumed_trials, again.trials) == (3, sweep.trials)


def test_a_shared_sweep_scores_each_dataset_under_the_others_choice(
    ray_cluster, store, dense_store, tmp_path
):
    """The start is made poor, so that there is something to find."""
    poor = {"prompt": {"views": ["input", "roles"], "structure": 1, "epochs": 0}}
    space = {"sweep.space": {"prompt.kind": ["adaptive", "none"]}, "sweep.num_samples": 3}
    names = {"sweep.datasets": [str(store.path), str(dense_store.path)], "sweep.shared": True}
    result = pgcl_dist.sweep(*QUICK, UNTRACKED, poor, space, names, out=tmp_path)
    found = pgcl_dist.load_config(result.shared.config)
    assert (found.prompt.kind, found.pretrain.steps, found.data.name) == ("none", 3, "demo")
    for own, other in zip(result.datasets, reversed(result.datasets), strict=True):
        assert own.verdict.lead == pytest.approx(other.search_score - other.default_search_score)
        assert own.metrics["accuracy"] > own.default_metrics["accuracy"] + 5
    assert json.loads(json.dumps(result.to_dict()))["shared"]["verdict"]["settings"] == {
        "prompt.kind": "none"
    }


def test_a_sweep_across_families_is_one_run_and_resumes(ray_cluster, store, dense_store, tmp_path):
    poor = {"prompt": {"views": ["input", "roles"], "structure": 1, "epochs": 0}}
    space = {"prompt.kind": ["adaptive", "none"], "pretrain.learning_rate": [0.05]}
    families = {"a": [str(store.path)], "b": [str(dense_store.path)]}
    settings = {"sweep": {"families": families, "space": space, "shots": {1: 4, 5: 1}, "num_samples": 4}}
    result = pgcl_dist.sweep(*QUICK, poor, settings, out=tmp_path)
    assert pgcl_dist.load_config(result.shared.config).prompt.kind == "none"
    assert result.shared.left_out["score_1_shots"][0] > 5
    runs = trial_runs(result.shared)
    assert all("score_1_shots" in run.data.metrics for run in runs)
    assert ["score_mean" in run.data.metrics for run in runs] == [
        run.info.status == "FINISHED" for run in runs
    ]
    assert (len(runs), sum("trial.winner" in run.data.tags for run in runs)) == (4, 1)
    again = pgcl_dist.sweep(*QUICK, poor, settings, "cluster.cpus_per_worker=9999", out=tmp_path)
    assert again.shared == result.shared
    assert "Mean lead" in printed(again)


def test_five_labels_a_class_are_searched_and_predict_takes_the_result(finished, store, tmp_path, capsys):
    y = load_labels(store).y
    rows = np.concatenate([np.flatnonzero(y == label)[:5] for label in range(3)])
    (tmp_path / "labels.csv").write_text("id,label\n" + "".join(f"{row},c{y[row]}\n" for row in rows))
    given = [finished.encoder, "--labels", str(tmp_path / "labels.csv")]
    settings = ["sweep.num_samples=4", "sweep.num_tasks=10", "prompt.restart=0.3", f"out={tmp_path / 'out'}"]
    with pytest.raises(SystemExit, match="0"):
        main(["sweep", *given, *settings])
    assert "the same 15 labels that chose the winner" in capsys.readouterr().out
    best = tmp_path / "out/noisy/best.yaml"
    predicted = pgcl_dist.predict(finished.encoder, best, labels=tmp_path / "labels.csv")
    assert predicted.predictions.prompt.settings.restart == 0.3
    with pytest.raises(PGCLError, match="the labels' fingerprint"):
        pgcl_dist.sweep(finished.encoder, *settings, labels={row: y[row] for row in rows[1:]})
    with pytest.raises(PGCLError, match="encoder is frozen"):
        pgcl_dist.sweep(finished.encoder, "sweep.space.pretrain.steps=[1, 2]", labels=tmp_path / "labels.csv")
    with pytest.raises(PGCLError, match="ENCODER --labels FILE"):
        pgcl_dist.sweep(finished.encoder)


@pytest.mark.slow
@pytest.mark.parametrize("may_retry", [True, False])
def test_a_killed_worker_changes_nothing(finished, store, tmp_path, monkeypatch, may_retry):
    killed = []

    def kill_the_worker():
        for worker in descendants_named("ray::_StagedTrial") + descendants_named("ray::ResourceTrainable"):
            worker.kill()
            killed.append(worker)

    after_trial(monkeypatch, 3, kill_the_worker)
    if not may_retry:
        with pytest.raises(PGCLError, match="kept crashing"):
            pgcl_dist.sweep(store, *SWEEP, UNTRACKED, "cluster.max_failures=0", out=tmp_path)
    sweep = pgcl_dist.sweep(store, *SWEEP, UNTRACKED, out=tmp_path).datasets[0]
    assert killed
    assert outcomes(sweep) == outcomes(finished)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["sweep.datasets=[{store}, {store}]"], "two graphs named noisy"),
        (["sweep.datasets=[{store}, {store}/missing]"], "no graph store"),
        (["sweep.datasets=[{store}]", "sweep.metric=auc"], "noisy: A node task has no auc"),
        (["data.name={store}", "task.shots=25"], "in the search pool"),
        (["data.name={store}", "sweep.space.model.num_layers=[0]"], "Cannot search model.num_layers"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(store, tmp_path, settings, message):
    with pytest.raises(PGCLError, match=message):
        pgcl_dist.sweep(*(word.format(store=store.path) for word in settings), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
