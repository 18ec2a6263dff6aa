"""`pgcl import` on 50 million edges against 5 million: time, and peak memory.

The tables are CSV with text ids: a tenth as many nodes as edges, a few hubs, and for each node four numbers,
a category and a label. Each import runs in a new process, and its start-up is off the clock.
With `--events`, each edge also has a date and time, three numbers and two categories.
"""

import argparse
import resource
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measure import PeakMemory, in_new_process
from pgcl_dist.commands.import_tables import import_tables
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.output import write_table

EDGES_A_NODE, WARM_UP_EDGES = 10, 1000
FIRST_TIME, LAST_TIME = 1_600_000_000, 1_700_000_000


def generate(folder: Path, num_edges: int, has_events: bool) -> Path:
    """The folder of the two tables, which are written unless they are there."""
    folder, num_nodes = folder / f"{num_edges}{'-events' * has_events}", num_edges // EDGES_A_NODE
    generator = np.random.default_rng(0)
    numbers = generator.permutation(num_nodes)

    def ids(nodes: np.ndarray | slice) -> pa.Array:
        return pc.binary_join_element_wise("u", pa.array(numbers[nodes]).cast(pa.string()), "")

    def nodes() -> Iterator[dict[str, Any]]:
        for rows in row_chunks(num_nodes, 4):
            count = rows.stop - rows.start
            columns = {f"x{i}": generator.normal(size=count).round(3) for i in range(4)}
            region = pa.array([f"r{i}" for i in range(8)]).take(generator.integers(8, size=count))
            yield {"id": ids(rows), **columns, "region": region, "label": generator.integers(5, size=count)}

    def edges() -> Iterator[dict[str, Any]]:
        for rows in row_chunks(num_edges, 4):
            source, target = generator.random((2, rows.stop - rows.start))
            ends = (source * num_nodes).astype(int), (target**3 * num_nodes).astype(int)
            yield {"source": ids(ends[0]), "target": ids(ends[1]), **event_columns(len(source))}

    def event_columns(count: int) -> dict[str, Any]:
        if not has_events:
            return {}
        seconds = generator.integers(FIRST_TIME, LAST_TIME, count).astype("datetime64[s]")
        columns = {"time": pa.array(seconds).cast(pa.string())}
        columns |= {f"amount{i}": generator.lognormal(size=count).round(2) for i in range(3)}
        for title, size in ("channel", 4), ("product", 300):
            names = pa.array([f"{title}{i}" for i in range(size)])
            columns[title] = names.take(generator.integers(size, size=count))
        return columns

    if not (folder / "edges.csv").exists():
        write_table(folder / "nodes.csv", nodes())
        write_table(folder / "edges.csv", edges())
    return folder


def measure(tables: Path, warm_up: Path, edges_only: bool) -> tuple[float, int, int, int]:
    """Seconds, peak private bytes, peak resident bytes (which count mapped files), and distinct edges."""

    def run(folder: Path) -> int:
        nodes = None if edges_only else folder / "nodes.csv"
        result = import_tables(folder / "edges.csv", nodes, out=folder / "store", overwrite=True)
        return result.store.num_edges

    run(warm_up)
    with PeakMemory() as memory:
        start = time.perf_counter()
        num_edges = run(tables)
        seconds = time.perf_counter() - start
    shutil.rmtree(tables / "store")
    return seconds, memory.peak, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, num_edges


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=50_000_000, help="of the larger table")
    parser.add_argument("--edges-only", action="store_true", help="no node table, so structural features")
    parser.add_argument("--events", action="store_true", help="edges have a time and five columns")
    parser.add_argument("--folder", type=Path, help="keeps the generated tables, for another run")
    parser.add_argument("--generate-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = WARM_UP_EDGES, arguments.edges // 10, arguments.edges
        warm_up, *folders = (
            generate(arguments.folder or Path(scratch), size, arguments.events) for size in sizes
        )
        if arguments.generate_only:
            return
        print(f"{'edge rows':>12} {'distinct':>12} {'seconds':>8} {'private GB':>11} {'resident GB':>12}")
        times = []
        for size, tables in zip(sizes[1:], folders, strict=True):
            seconds, private, resident, distinct = in_new_process(
                measure, tables, warm_up, arguments.edges_only
            )
            times.append(seconds)
            print(f"{size:12,} {distinct:12,} {seconds:8.1f} {private / 1e9:11.2f} {resident / 1e9:12.2f}")
        print(f"Ten times the edges took {times[1] / times[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
