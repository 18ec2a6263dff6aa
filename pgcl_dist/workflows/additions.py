"""Reads the nodes, edges and features that came after the import, and answers with or without them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pgcl_dist.answers.vectors import Vectors
from pgcl_dist.console import say
from pgcl_dist.encoder.embedding import embed
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.growth import GrownGraph
from pgcl_dist.new_nodes import NearbyPipeline
from pgcl_dist.ops.rows import LazyRows
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.report import COUNTS
from pgcl_dist.tables.timed_rows import Places
from pgcl_dist.workflows.opening import listed_rows

REPORTED = [
    name for name in COUNTS if name not in ("repeated_edges", "isolated_nodes", "unparsed_molecules")
]  # a store counts those
UNSAID = ("edge_rows", "far_numbers")  # the latter have a warning of their own


@dataclass(frozen=True)
class Additions:
    grown: GrownGraph
    rows: np.ndarray
    """The nodes to answer for."""
    counts: dict[str, int]
    """Of the new `nodes`, and of what reading them dropped or filled in."""

    @classmethod
    def read(
        cls, pipeline: Pipeline, nodes: Source, edges: Source, features: Source, ids: Source, **reading: Any
    ) -> "Additions | None":
        """None if nothing is new. `ids` may name old nodes as well as new ones."""
        if nodes is None and edges is None and features is None:
            return None
        if pipeline.places.of_ids:
            raise PGCLError(
                "--new-nodes and --new-edges give answers for the present, so they cannot be combined with "
                "--as-of or with rows that have times. Add them to the graph with `pgcl import --append`."
            )
        options = ImportOptions(**reading, option_prefix="--new-")
        grown, counts = read_additions(pipeline.ids, edges, nodes, features, options)
        for name, words in COUNTS.items():
            if counts[name] and name not in UNSAID:
                say(f"In the new tables, {words}: {counts[name]:,}")
        rows = (
            _new_rows(grown, pipeline.task.type)
            if ids is None
            else listed_rows(Places(grown.ids), ids, **reading)
        )
        return cls(grown, rows, {"nodes": len(grown.new_rows), **{name: counts[name] for name in REPORTED}})


def vectors_for(pipeline: Pipeline, new: Additions | None, rows: np.ndarray, view: str) -> Vectors:
    """One `view` of `embed` for `rows`, which are of the grown graph if anything is `new`."""
    if new:
        pipeline = nearby = NearbyPipeline(pipeline, new.grown, rows)
        rows = nearby.rows
    if view == "prompt":
        return Vectors({view: pipeline.bank.weighted_rows}, pipeline.ids, rows)
    names = ("semantic", "contextual") if view == "both" else (view,)
    embeddings = pipeline.embeddings
    if isinstance(embeddings.semantic, LazyRows):  # a row's rounding would depend on the others asked for
        embeddings = embed(pipeline.frozen, pipeline.graph, pipeline.mapper)
    return Vectors({name: getattr(embeddings, name).__getitem__ for name in names}, pipeline.ids, rows)


def _new_rows(grown: GrownGraph, type_name: str) -> np.ndarray:
    node = f"node of the type '{type_name}'" if type_name else "node"
    if len(rows := grown.ids.among(grown.new_rows)):
        return rows
    if not len(rows := grown.ids.among(np.unique(grown.new_edges))):
        raise PGCLError(f"The new tables hold no {node} and no edge, so there is nothing to answer for.")
    say(f"No {node} is new, so the answers are for the nodes that the new edges connect.")
    return rows
