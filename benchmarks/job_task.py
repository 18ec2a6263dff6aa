"""What every contender of `benchmarks.job` is given, and how its answers are marked."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import UNLABELLED, load_labels
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.graph.synthetic import generate_graph
from pgcl_dist.storage.cache import cache_dir

LABELS_PER_CLASS = 5


def generated_store(num_nodes: int) -> GraphStore:
    """Made once, and kept in the cache."""
    path = cache_dir("generated") / f"job-{num_nodes}"
    if is_store(path):
        return GraphStore(path)
    return generate_graph(path, num_nodes, 10 * num_nodes, homophily=0.55, signal=0.07)


class Job:
    """A store and a few of its labels. The rest are the answers."""

    def __init__(self, store: GraphStore, seed: int) -> None:
        self.store, self.ids = store, InstanceIds(store)
        labels, generator = load_labels(store), np.random.default_rng(seed)
        self._y, self._names = labels.y, pa.array(labels.class_names)
        members = (np.flatnonzero(self._y == label) for label in range(len(self._names)))
        self._given = np.concatenate([generator.permutation(rows)[:LABELS_PER_CLASS] for rows in members])

    def write_labels(self, path: Path) -> None:
        labels = self._names.take(self._y[self._given])
        csv.write_csv(pa.table({"id": self.ids.take(self._given), "label": labels}), path)

    def accuracy(self, path: Path) -> float:
        """In percent, on every labelled node whose label was not given. A missing answer is a wrong one."""
        as_text = csv.ConvertOptions(column_types={"id": pa.string(), "label": pa.string()})
        table = csv.read_csv(path, convert_options=as_text)
        predicted = np.full(len(self._y), UNLABELLED)
        predicted[self.ids.find(table["id"])] = pc.index_in(table["label"], self._names).fill_null(UNLABELLED)
        is_marked = self._y != UNLABELLED
        is_marked[self._given] = False
        return 100 * float(np.mean((predicted == self._y)[is_marked]))
