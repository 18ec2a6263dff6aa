"""The model of many workers."""

from dataclasses import replace

import pytest

from benchmarks.projection import BYTES_PER_S, DELAY_S, EDGES, Costs, project, projection_lines

COSTS = Costs(
    nodes=1024,
    edges=EDGES // 10,
    share=512,
    step=0.5,
    waiting=0.1,
    gradient_bytes=0,
    fixed=7,
    rows=4,
    writing=0.2,
    store_bytes=0,
    array_bytes=0,
)


def test_one_worker_takes_the_measured_costs_times_the_growth():
    assert sum(project(replace(COSTS, array_bytes=10**9), 1, False).values()) == 7 + 10 * (2 * 0.5 + 4 + 0.2)


def test_more_workers_divide_the_computing_and_add_to_the_network():
    costs = replace(COSTS, store_bytes=int(BYTES_PER_S))
    shared, apart = project(costs, 8, True), project(costs, 8, False)
    assert shared["computing steps"] == project(costs, 1, True)["computing steps"] / 8
    assert shared["exchanging gradients"] == pytest.approx(20 / 8 * (14 * DELAY_S + 0.1))
    assert (shared["moving arrays"], apart["moving arrays"]) == (10, 70)
    assert "64 workers without a shared disk spend most on moving arrays" in list(projection_lines(costs))[-1]
