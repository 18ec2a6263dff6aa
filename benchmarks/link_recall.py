"""How many of the exact best links the approximate index finds."""

from pathlib import Path

import numpy as np

import pgcl_dist
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore

SOURCES = 1000


def link_recall(encoder: Path, graph: Path, *settings: str) -> str:
    """Of the default search over every node, for other sources than those that set up the index."""
    store = GraphStore(graph)
    ids = InstanceIds(store).take(np.arange(SOURCES) * (store.num_nodes // SOURCES)).to_pylist()
    exact = pgcl_dist.links(encoder, *settings, ids=ids, exact=True).to_pandas()
    found = pgcl_dist.links(encoder, *settings)
    share = len(exact.merge(found.to_pandas(), on=["source", "target"])) / len(exact)
    return (
        f"Share of the exact top 10 that is found on {store.num_nodes:,} nodes: {share:.1%}, "
        f"estimated as {found.estimated_recall:.1%}."
    )
