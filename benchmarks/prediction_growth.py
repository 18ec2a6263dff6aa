"""How `suggest`, a repeated `predict`, `rank` and `links` grow from a tenth of a graph's size to all of it.

python -m benchmarks.prediction_growth [--nodes 1000000] [--no-links]

The graphs are generated. Their embeddings are synthetic and written straight to the cache: a random
projection of the features, and that smoothed once. Start-up would hide the growth, so it is off the clock.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from rich.console import Console
from rich.table import Table

import pgcl_dist
from benchmarks.link_recall import link_recall
from benchmarks.measure import PeakMemory, in_new_process, now
from pgcl_dist.encoder.embedding import embed
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.output import write_table

EDGES_PER_NODE, FEATURES, COMMUNITY_SIZE, CLASSES = 5, 32, 500, 8
BUDGET, TOP, WARM_UP_NODES = 100, 10, 2000
# By default a graph above 500,000 nodes gets narrower views, which would flatter the ratio.
SETTINGS = "prompt.components=32"


def embedded_graph(folder: Path, num_nodes: int) -> None:
    store = pgcl_dist.generate_graph(
        folder / "graph",
        num_nodes,
        EDGES_PER_NODE * num_nodes,
        FEATURES,
        num_nodes // COMMUNITY_SIZE,
        signal=1,
    )
    save_ids(store.path, [], [[pa.array(f"n{node}" for node in range(num_nodes))]])
    trained = pgcl_dist.pretrain(store, "pretrain.steps=0", "tracking.enabled=false", out=folder / "run")
    embed(load_encoder(trained), store)


def run_commands(folder: Path, with_links: bool) -> dict[str, tuple[float, float]]:
    """Seconds and peak private bytes of each."""
    results, encoder = {}, folder / "run"

    def timed(name: str, command: Callable[..., object], out: str, **options: object) -> None:
        with PeakMemory() as memory:
            start = now()
            command(encoder, SETTINGS, out=folder / out, **options)
            results[name] = now() - start, float(memory.peak)

    timed("suggest, building the views", pgcl_dist.suggest, "sheet.parquet", budget=BUDGET)
    ids = pq.read_table(folder / "sheet.parquet")["id"]
    communities = load_labels(GraphStore(folder / "graph")).y[[int(text[1:]) for text in ids.to_pylist()]]
    labels = pa.table({"id": ids, "label": communities % CLASSES})
    write_table(folder / "labels.csv", labels)
    pgcl_dist.predict(encoder, SETTINGS, labels=labels[: BUDGET // 2], out=folder / "predictions.csv")
    timed("predict, repeated", pgcl_dist.predict, "predictions.csv", labels=folder / "labels.csv")
    write_table(folder / "positives.csv", {"id": ids.filter(pa.array(communities % CLASSES == 0))})
    timed("rank, every node", pgcl_dist.rank, "ranks.csv", labels=folder / "labels.csv", class_name="0")
    timed("rank, from positives alone", pgcl_dist.rank, "ranks.csv", labels=folder / "positives.csv")
    timed("suggest, with labels", pgcl_dist.suggest, "more.csv", budget=BUDGET, labels=folder / "labels.csv")
    if not with_links:
        return results
    timed(f"links --top {TOP}, every node", pgcl_dist.links, "links.parquet", top=TOP)
    timed("links, repeated", pgcl_dist.links, "links.parquet", top=TOP)
    timed(f"links, {BUDGET} nodes", pgcl_dist.links, "some.parquet", top=TOP, ids=ids.to_pylist())
    return results


def measure(folder: Path, warm_up: Path, with_links: bool) -> tuple[dict[str, tuple[float, float]], str]:
    run_commands(warm_up, with_links)
    timings = run_commands(folder, with_links)
    return timings, link_recall(folder / "run", folder / "graph", SETTINGS) if with_links else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--links", action=argparse.BooleanOptionalAction, default=True)
    arguments, runs = parser.parse_args(), []
    large = arguments.nodes
    for size in (large // 10, large):
        with TemporaryDirectory() as scratch:
            os.environ["PGCL_CACHE"] = scratch
            folder, warm_up = Path(scratch, "measured"), Path(scratch, "warm-up")
            embedded_graph(warm_up, WARM_UP_NODES)
            embedded_graph(folder, size)
            runs.append(in_new_process(measure, folder, warm_up, arguments.links))
    (before, small_recall), (after, large_recall) = runs
    table = Table("command", f"s at {large // 10:,}", f"s at {large:,}", "growth", "peak private MB")
    for name, (seconds, peak) in after.items():
        earlier = before[name][0]
        table.add_row(
            name, f"{earlier:.2f}", f"{seconds:.2f}", f"{seconds / earlier:.1f}x", f"{peak / 1e6:,.0f}"
        )
    Console(width=120).print(table)
    print(small_recall, large_recall, sep="\n")
    print(f"Synthetic embeddings; {torch.get_num_threads()} threads.")


if __name__ == "__main__":
    main()
