import json
import signal
import subprocess
import sys

import pytest
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist.cli import main
from tests.runs import SMALL, logged_steps, wait_until, weights

OFF = "tracking.enabled=false"


@pytest.fixture
def pgcl(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        return ended.value.code, *capsys.readouterr()

    return call


def test_json_is_one_object_of_the_documented_shape(pgcl, dense_store):
    settings = (
        f"data.name={dense_store.path}",
        *SMALL,
        "pretrain.steps=4",
        "task.num_tasks=3",
        OFF,
        "--json",
    )
    trained = json.loads(pgcl("pretrain", *settings)[1])
    assert list(trained) == ["encoder", "run_id", "pretrain"]
    assert list(trained["pretrain"]) == ["steps", "loss", "seeds_per_second", "resumed_from_step"]
    code, out, err = pgcl("run", *settings)
    ran = json.loads(out)
    assert (code, list(ran)) == (0, [*trained, "metrics"])
    assert {"accuracy", "accuracy_std", "balanced_accuracy", "macro_f1"} <= ran["metrics"].keys()
    assert "Accuracy" in err
    assert json.loads(pgcl("evaluate", ran["encoder"], OFF, "--json")[1])["metrics"] == ran["metrics"]
    assert ran["encoder"] in pgcl("evaluate", ran["encoder"], OFF)[1]
    assert "num_parameters" in pgcl("info", ran["encoder"])[1]
    assert "torch" in json.loads(pgcl("info", "--json")[1])["versions"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "pretrain.step=3"], "Did you mean 'pretrain.steps'"),
        (["run", "data.name=Coar"], "Unknown dataset 'Coar'"),
        (["run", "absent.yaml"], "no config file or graph store at absent.yaml"),
        (["evaluate", "data.name=demo"], "first argument names the encoder"),
        (["info", "nowhere/at/all"], "no graph store at nowhere/at/all"),
        (["pretrain", "tracking.register_as=a/b"], "tracking.register_as"),
        (["pretrain", "cluster.address=http://127.0.0.1:8265"], "HOST:PORT"),
    ],
)
def test_a_mistake_is_one_message_and_exit_code_2(pgcl, arguments, named):
    code, out, err = pgcl(*arguments, "--json")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert named in err


def test_local_mode_imports_no_ray_and_untracked_no_mlflow(dense_store, tmp_path):
    script = (
        "import sys, pgcl_dist\n"
        f"pgcl_dist.evaluate(pgcl_dist.run(*sys.argv[1:]), '{OFF}')\n"
        "assert not {'ray', 'mlflow'} & sys.modules.keys()\n"
        "import pgcl_dist.tracking.mlflow_run, mlflow.telemetry\n"
        "assert 'ray' not in sys.modules and mlflow.telemetry.get_telemetry_client() is None"
    )
    settings = [f"data.name={dense_store.path}", *SMALL, "pretrain.steps=2", "task.num_tasks=2", OFF]
    command = ["env", "-u", "MLFLOW_DISABLE_TELEMETRY", sys.executable, "-c", script]
    subprocess.run([*command, *settings, f"out={tmp_path}"], check=True)


def test_ctrl_c_saves_and_the_same_command_resumes(dense_store, tmp_path):
    settings = [f"data.name={dense_store.path}", *SMALL, "pretrain.steps=600", "pretrain.checkpoint_every=10"]
    out = tmp_path / "run"
    with subprocess.Popen(
        [sys.executable, "-m", "pgcl_dist", "pretrain", *settings, f"out={out}"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        wait_until(lambda: (out / "checkpoint.safetensors").exists() or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        err = process.communicate()[1]
    assert process.returncode == 130
    assert "resumes" in err
    assert "Traceback" not in err
    run_id = json.loads((out / "run.json").read_text())["run_id"]
    assert MlflowClient().get_run(run_id).info.status == "KILLED"

    resumed = pgcl_dist.pretrain(*settings, "pretrain.checkpoint_every=600", out=out)
    assert resumed.run_id == run_id
    assert 0 < resumed.pretrain.resumed_from_step < 600
    assert logged_steps(run_id) == list(range(1, 601))
    unbroken = pgcl_dist.pretrain(*settings, OFF, "pretrain.checkpoint_every=600", out=tmp_path / "unbroken")
    # Not bitwise: one of the two processes may have compiled the kernels that the other loaded.
    assert weights(resumed).allclose(weights(unbroken), atol=1e-4)
