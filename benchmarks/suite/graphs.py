"""The suite's graphs, the labels that every method is given, and how its answers are marked."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.real_graphs import imported
from pgcl_dist.config import load_config
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.graph.labels import UNLABELLED
from pgcl_dist.workflows.arguments import open_graph

# The sweep that finds the defaults lists the graphs: by a path if they are imported, and else by PyG's name.
_LISTED = yaml.safe_load((Path(__file__).parents[2] / "configs/sweep/defaults.yaml").read_bytes())["sweep"][
    "families"
]
NAMED = {name for names in _LISTED.values() for name in names if "/" not in name}
FAMILIES = {family: [Path(name).name for name in names] for family, names in _LISTED.items()}
FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names}
# Each budget of labels, a number a class or a share of the labelled nodes, with how often it is drawn.
DRAWS = {"1": 10, "5": 4, "20": 2, "10%": 1}
MAX_SCORED = 3000


@dataclass
class Graph:
    """One graph of the suite. Rows are those of `task.store`, which follow the ids."""

    name: str
    tables: Path
    """The folder that it is imported from, unless PyG knows its name."""
    folder: Path
    """The suite's."""

    @cached_property
    def address(self) -> str:
        """Its `data.name`."""
        return self.name if self.name in NAMED else imported(self.tables, self.folder / "graphs" / self.name)

    @cached_property
    def task(self) -> Task:
        return task_of(*open_graph(load_config({"data.name": self.address})))

    @cached_property
    def y(self) -> np.ndarray:
        """Each row's class, counted from 0 without gaps, or `UNLABELLED`."""
        y = self.task.labels.y
        return np.where(y == UNLABELLED, UNLABELLED, np.unique(y[y != UNLABELLED]).searchsorted(y))

    @property
    def num_classes(self) -> int:
        return int(self.y.max()) + 1

    @cached_property
    def scored(self) -> np.ndarray:
        """The labelled rows that every method answers for: all, or a fixed sample of a large graph's."""
        labelled = np.flatnonzero(self.y != UNLABELLED)
        return np.sort(np.random.default_rng(0).permutation(labelled)[:MAX_SCORED])

    def draw(self, budget: str, number: int) -> np.ndarray:
        """The sorted rows whose labels are given. Each class gives one or more, and at most half of them."""
        amount = int(budget.removesuffix("%"))
        generator, rows = np.random.default_rng([amount, number]), []
        for label in range(self.num_classes):
            members = np.flatnonzero(self.y == label)
            wanted = round(len(members) * amount / 100) if budget.endswith("%") else amount
            rows.append(generator.permutation(members)[: max(1, min(wanted, len(members) // 2))])
        return np.sort(np.concatenate(rows))

    def mark(self, given: np.ndarray, answers: np.ndarray) -> float:
        """Accuracy, or AUC for two classes, in percent, of `[scored, classes]` scores, without `given`."""
        is_test = ~np.isin(self.scored, given)
        truth, answers = self.y[self.scored][is_test], answers[is_test]
        if self.num_classes == 2:
            return 100 * float(roc_auc_score(truth, answers[:, 1] - answers[:, 0]))
        return 100 * float(np.mean(answers.argmax(1) == truth))
