"""Under `device=cuda`, embedding, views and answers mix no devices, and give what they give on the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch

import pgcl_dist
from tests.gpus import simulated_gpu
from tests.released.conftest import released_project  # noqa: F401
from tests.released.questions import LATE_ROADS, UNTRACKED, V0_2, film_tables


@pytest.fixture
def release():
    """Its project has an encoder for every kind of graph, so nothing is trained here."""
    return V0_2


def labels(prompt, count=12):
    return {"labels": V0_2.recorded_table(f"predictions_{prompt}")[["id", "label"]][:count]}


def late(edges, nodes):
    return {"new_edges": edges, "new_nodes": nodes}


# A command, its run and its options.
CALLS = {
    "types": ("predict", "typed", labels("typed")),
    "types and new nodes": ("predict", "typed", labels("typed") | late(*film_tables("late"))),
    "weights, with trees": ("predict", "link", labels("directed", 45) | {"explain": True}),
    "no features and new nodes": ("predict", "featureless", labels("featureless") | late(*LATE_ROADS)),
    "a saved prompt": ("predict", "node", {"prompt": "prompts/forest"}),
    "sampled subgraphs": ("predict", "sampled", labels("sampled")),
    "molecules": ("predict", "graph", labels("graph", 24)),
    "links with types": ("links", "typed", {"type": "user:movie", "top": 3}),
    "links with weights, by the index": ("links", "link", {"top": 3, "probes": 1}),
}
WITH_MEMORY = [(name, 1 << 34) for name in CALLS]
# What does not fit is multiplied or sampled on the host.
WITHOUT_MEMORY = [("types and new nodes", 0), ("sampled subgraphs", 0)]


@pytest.mark.usefixtures("release", "released_project")
@pytest.mark.parametrize(("name", "free_bytes"), WITH_MEMORY + WITHOUT_MEMORY)
def test_a_command_answers_as_on_the_cpu(name, free_bytes, tmp_path, monkeypatch):
    command, run, options = CALLS[name]

    def answer(device):
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path / device))  # or the second would compute nothing
        settings = [UNTRACKED, f"device={device}"] + ["prompt.epochs=2"] * (command == "links")
        return getattr(pgcl_dist, command)(f"runs/{run}", *settings, **options).to_pandas()

    with simulated_gpu(free_bytes) as gpu:
        found = answer("cuda")
    assert gpu.calls["matmul"], "nothing was multiplied on the GPU"
    pd.testing.assert_frame_equal(found, answer("cpu"), rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: there[1:] * np.ones(2),
        lambda there: torch.cat([there.exp(), torch.from_numpy(np.ones(3))]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: torch.nn.Linear(3, 1)(there),
        lambda there: torch.nn.Linear(3, 1).to(there.device)(there.cpu()),
        lambda there: torch.zeros_like(there).numpy(),
        lambda there: np.asarray(there.double()),
    ],
)
def test_the_simulation_refuses_what_cuda_refuses(mistake):
    with simulated_gpu():
        there = torch.ones(3).to("cuda")
        assert (there[np.arange(2)] * torch.tensor(2.0)).cpu().numpy().tolist() == [2, 2]
        with pytest.raises(AssertionError, match=r"mixes devices|read as an array"):
            mistake(there)
