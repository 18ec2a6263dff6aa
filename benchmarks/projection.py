"""From the costs that `benchmarks.cluster` measured to a job on a billion edges. A model, not a measurement.

Each worker is a machine with one thread, and can hold what it reads in memory. Pre-training visits every
node once. Each worker keeps its share of a step, so the global batch grows with the workers. Gradients go
round a ring, and nothing overlaps. The views' statistics and the head are fitted on samples, and do not grow.
"""

from collections.abc import Iterator
from dataclasses import dataclass

EDGES, WORKERS = 1_000_000_000, (1, 8, 64)
DELAY_S, BYTES_PER_S = 0.001, 1.25e9  # each way, on links of 10 Gbit/s


@dataclass(frozen=True)
class Costs:
    """Seconds and bytes, on one thread and on the graph that was measured."""

    nodes: int
    edges: int
    share: int
    """The seeds of one worker in one step."""
    step: float
    """For one share, on a worker that is alone."""
    waiting: float
    """What a step takes longer among other workers, apart from the network."""
    gradient_bytes: int
    fixed: float
    """Starting both commands and their workers, the views' statistics and the head."""
    rows: float
    """Embedding, views and scoring, which the workers divide."""
    writing: float
    store_bytes: int
    array_bytes: int
    """Of all the arrays that the workers compute. They go to the driver, and every worker reads them all."""


def ring_seconds(workers: int, size: int, delay: float = DELAY_S) -> float:
    return 2 * (workers - 1) * (delay + size / workers / BYTES_PER_S)


def project(costs: Costs, workers: int, has_shared_disk: bool) -> dict[str, float]:
    """Seconds for each part. A shared disk is taken to serve every link at full speed."""
    growth, others = EDGES / costs.edges, workers - 1
    steps = growth * costs.nodes / (workers * costs.share)
    copies = min(others, 1) if has_shared_disk else others
    moved = copies * (costs.store_bytes + costs.array_bytes) + others / workers * costs.array_bytes
    return {
        "starting and fitting": costs.fixed,
        "computing steps": steps * costs.step,
        "exchanging gradients": steps
        * (ring_seconds(workers, costs.gradient_bytes) + costs.waiting * (others > 0)),
        "embedding, views, scoring": growth * costs.rows / workers,
        "moving arrays": growth * moved / BYTES_PER_S,
        "writing answers": growth * costs.writing,
    }


def projection_lines(costs: Costs) -> Iterator[str]:
    growth = EDGES / costs.edges
    yield (
        f"PROJECTION, not measured: {EDGES:,} edges, {growth * costs.nodes:,.0f} nodes, "
        f"{growth * (costs.store_bytes + costs.array_bytes) / 1e9:,.0f} GB for each worker to read; seconds"
    )
    cases = [(1, True)] + [(workers, shared) for shared in (True, False) for workers in WORKERS[1:]]
    parts = [project(costs, *case) for case in cases]
    totals = [sum(each.values()) for each in parts]
    rows = {
        "workers": [str(workers) for workers, _ in cases],
        "shared disk": ["yes" if shared else "no" for _, shared in cases],
        **{name: [f"{each[name]:,.0f}" for each in parts] for name in parts[0]},
        "in all": [f"{total:,.0f}" for total in totals],
        "times as fast as one": [f"{totals[0] / total:.1f}" for total in totals],
    }
    for name, cells in rows.items():
        yield f"  {name:28}" + "".join(f"{cell:>9}" for cell in cells)
    for (workers, shared), each, total in list(zip(cases, parts, totals, strict=True))[1:]:
        limit = max(each, key=each.__getitem__)
        disk = "with" if shared else "without"
        yield f"  {workers} workers {disk} a shared disk spend most on {limit}: {each[limit] / total:.0%}"
