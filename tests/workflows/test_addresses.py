import subprocess
import sys


def test_finding_an_encoder_loads_neither_torch_nor_the_importer():
    script = "import sys, pgcl_dist.runs.saved_encoder; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "pgcl_dist.tables.graph_reader", "pgcl_dist.workflows.arguments"} & set(loaded)
