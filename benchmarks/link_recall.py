"""How many of the exact best links the approximate index finds."""

from pathlib import Path

import numpy as np

import pgcl_dist
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore

SOURCES, PROBES = 500, (16, 64, 256)


def link_recall(encoder: Path, graph: Path, *settings: str) -> str:
    store = GraphStore(graph)
    ids = InstanceIds(store).take(np.arange(SOURCES) * (store.num_nodes // SOURCES)).to_pylist()
    exact = pgcl_dist.links(encoder, *settings, ids=ids, exact=True).to_pandas()
    shares = []
    for probes in PROBES:
        found = pgcl_dist.links(encoder, *settings, ids=ids, probes=probes).to_pandas()
        shares.append(f"{len(exact.merge(found, on=['source', 'target'])) / len(exact):.0%} at {probes}")
    return (
        f"Share of the exact top 10 that is found on {store.num_nodes:,} nodes: {', '.join(shares)} probes."
    )
