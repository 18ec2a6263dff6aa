"""A small command spends most of its time importing, so each loads only what it uses."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import pgcl_dist
from tests.runs import SMALL

NEVER = {"torch_geometric", "torch._dynamo", "sympy", "matplotlib", "networkx"}
NEVER |= {"mlflow", "ray", "optuna", "aiohttp"}
# What else each must not load. They run in one process, the lightest first.
COMMANDS = {
    "--help": {"numpy", "pydantic", "torch"},
    "cache": {"numpy", "torch"},
    "info demo": {"torch", "numba", "duckdb", "pandas", "sklearn"},
    "import --edges edges.csv --nodes nodes.csv --out store": {"torch"},
    "info": set(),
    "info run": set(),
    "embed run --out vectors.csv": set(),
    "suggest run --out sheet.csv": set(),
    "predict run --labels labels.csv --out predictions.csv": set(),
    "pretrain data.name=store pretrain.steps=2 tracking.enabled=false out=trained": set(),
}
PROGRAM = """
import json, sys
from pgcl_dist.cli import main
loaded = {}
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as end:
        assert end.code == 0
    loaded[command] = list(sys.modules)
print(json.dumps(loaded))
"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    pd.DataFrame({"source": range(30), "target": range(1, 31)}).to_csv(folder / "edges.csv", index=False)
    pd.DataFrame({"id": range(31), "size": [n % 7 / 3 for n in range(31)]}).to_csv(
        folder / "nodes.csv", index=False
    )
    pd.DataFrame({"id": range(18), "label": [*"ab"] * 9}).to_csv(folder / "labels.csv", index=False)
    pgcl_dist.pretrain(
        *SMALL, "data.name=demo", "pretrain.steps=0", "tracking.enabled=false", out=folder / "run"
    )
    pgcl_dist.embed(folder / "run")
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, *COMMANDS], cwd=folder)
    return json.loads(output.splitlines()[-1])


def test_the_processes_that_start_before_the_workers_load_no_torch():
    modules = "pgcl_dist.cluster.relay, pgcl_dist.cluster.controller"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_a_repeated_command_loads_no_heavy_module_that_it_does_not_use(loaded, command):
    assert not (NEVER | COMMANDS[command]).intersection(loaded[command])
