"""A scikit-learn estimator for each target: one class, several labels, or a number."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from pgcl_dist.errors import PGCLError
from pgcl_dist.estimators.base import GraphEstimator, flat
from pgcl_dist.learner.targets import Number, SeveralLabels
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.typed import as_text
from pgcl_dist.workflows.opening import given_labels

PUBLIC = "pgcl_dist"  # the module by which a pickle names these classes, wherever this file lies


class PGCLClassifier(ClassifierMixin, GraphEstimator):
    """Classifies the nodes of one graph, or the graphs of a set. The samples `X` are their ids.

    Args:
        graph: An edge DataFrame, with `nodes` beside it; a NetworkX graph or a list of them; PyG data, whose
            ids are positions; a store; or a dataset's name. With types, both are dicts as for
            `import_tables`, and `task.type` in the `settings` says which nodes are classified.
        encoder: Without one, an encoder is pre-trained and cached, so that clones and refits share it.
        settings: What `load_config` takes.
        import_options: Those of `import_tables`.

    Example:
        >>> model = PGCLClassifier(edges, nodes).fit(["P1000", "P1001"], ["garden", "office"])
        >>> model.predict(["P1002"])
    """

    __module__ = PUBLIC
    target = "class"

    def predict_proba(
        self,
        X: Any = None,
        *,
        graph: Any = None,
        nodes: Any = None,
        new_nodes: Any = None,
        new_edges: Any = None,
        new_features: Any = None,
    ) -> np.ndarray:
        """The probability of each of `classes_`, as `[ids, classes]`. It takes the arguments of `predict`."""
        return self._scores(X, graph, nodes, new_nodes, new_edges, new_features).softmax(1).double().numpy()

    def predict(
        self,
        X: Any = None,
        *,
        graph: Any = None,
        nodes: Any = None,
        new_nodes: Any = None,
        new_edges: Any = None,
        new_features: Any = None,
    ) -> np.ndarray:
        """The most probable of `classes_` for each id.

        Args:
            X: Ids, or a mask over `ids_`. Without it, the answers are for all of `ids_`; or, if anything is
                new, for the new nodes in the order of their table.
            graph, nodes: Another graph to answer on, given as the estimator's own was.
            new_nodes, new_edges, new_features: What has come since the fit, as for `pgcl_dist.predict`. `X`
                may then name old and new nodes. They count for this call only.
        """
        scores = self._scores(X, graph, nodes, new_nodes, new_edges, new_features)
        return self.classes_[scores.argmax(1).numpy()]

    def _named(self, labels: LabelRows) -> LabelRows:
        self.classes_ = np.array(labels.class_names, object)
        return labels

    def _read(self, pipeline: Pipeline, rows: np.ndarray, y: Any) -> LabelRows:
        """Labels are compared as text, but come back as the values that were given."""
        if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
            raise PGCLError(
                f"y has {y.shape[1]:,} columns. For several labels an id, use PGCLMultiLabelClassifier."
            )
        labels = super()._read(pipeline, rows, y)
        value_of = {
            row: value for row, value in zip(rows, flat(y), strict=True) if pd.notna(value) and value != ""
        }
        examples = labels.rows[np.unique(labels.y, return_index=True)[1]]
        self.classes_, order = np.unique([value_of[row] for row in examples], return_inverse=True)
        return replace(
            labels, y=order[labels.y], class_names=[as_text(value) for value in self.classes_.tolist()]
        )


class PGCLMultiLabelClassifier(ClassifierMixin, GraphEstimator):
    """Gives each id several labels. Its parameters are those of `PGCLClassifier`.

    `y` is a matrix or DataFrame of 1, 0 and NaN for unknown, whose columns become `classes_`; or a collection
    of labels for each id.

    Example:
        >>> model = PGCLMultiLabelClassifier(edges, nodes).fit(["P1", "P2"], [["red", "sale"], ["sale"]])
    """

    __module__ = PUBLIC
    target = "multi-label"
    _saved_arrays = ("columns", "constants")

    def predict_proba(
        self,
        X: Any = None,
        *,
        graph: Any = None,
        nodes: Any = None,
        new_nodes: Any = None,
        new_edges: Any = None,
        new_features: Any = None,
    ) -> np.ndarray:
        """The probability of each label, as `[ids, classes]`, with the arguments of `PGCLClassifier.predict`.

        A label that no labelled id had is always 0, and one that none lacked is always 1.
        """
        learnt = self._scores(X, graph, nodes, new_nodes, new_edges, new_features).sigmoid().numpy()
        probabilities = np.tile(self._constants, (len(learnt), 1))
        probabilities[:, self._columns] = learnt
        return probabilities

    def predict(
        self,
        X: Any = None,
        *,
        graph: Any = None,
        nodes: Any = None,
        new_nodes: Any = None,
        new_edges: Any = None,
        new_features: Any = None,
    ) -> np.ndarray:
        """Whether each id has each of `classes_`, as `[ids, classes]` of 0 and 1."""
        new = {"new_nodes": new_nodes, "new_edges": new_edges, "new_features": new_features}
        probabilities = self.predict_proba(X, graph=graph, nodes=nodes, **new)
        assert isinstance(self.prompt_.target, SeveralLabels)
        return (probabilities >= self.prompt_.target.cutoff).astype(int)

    def _named(self, labels: LabelRows) -> LabelRows:
        self.classes_ = np.array(labels.class_names, object)
        self._columns, self._constants = np.arange(len(self.classes_)), np.zeros(len(self.classes_))
        return labels

    def _read(self, pipeline: Pipeline, rows: np.ndarray, y: Any) -> LabelRows:
        matrix = _indicators(y)
        names = [as_text(name).strip() for name in matrix.columns]
        # Numbered, so that no label can pass for the id's column.
        table = matrix.set_axis([f"l{place:06}" for place in range(len(names))], axis=1).reset_index(
            drop=True
        )
        table = table.assign(id=pipeline.ids.take(rows).to_pylist())
        labels = given_labels(pipeline, [table], self.target, id_column="id", is_quiet=True)
        self.classes_, self._constants = matrix.columns.to_numpy(), (matrix == 1).any().to_numpy(float)
        self._columns = np.array([int(name[1:]) for name in labels.class_names])
        return replace(labels, class_names=[names[place] for place in self._columns])


class PGCLRegressor(RegressorMixin, GraphEstimator):
    """Estimates a number for each id. Its parameters are those of `PGCLClassifier`.

    Example:
        >>> low, high = PGCLRegressor(edges, nodes).fit(known["id"], known["price"]).predict_interval().T
    """

    __module__ = PUBLIC
    target = "number"

    def predict(
        self,
        X: Any = None,
        *,
        graph: Any = None,
        nodes: Any = None,
        new_nodes: Any = None,
        new_edges: Any = None,
        new_features: Any = None,
    ) -> np.ndarray:
        """A number for each id. It takes the arguments of `PGCLClassifier.predict`."""
        scores = self._scores(X, graph, nodes, new_nodes, new_edges, new_features)
        return self.prompt_.target.finish(scores).numpy()[:, 0]

    def predict_interval(
        self,
        X: Any = None,
        *,
        graph: Any = None,
        nodes: Any = None,
        new_nodes: Any = None,
        new_edges: Any = None,
        new_features: Any = None,
    ) -> np.ndarray:
        """`[ids, 2]`: the low and the high end, between which about 80% of the true values lie."""
        scores = self._scores(X, graph, nodes, new_nodes, new_edges, new_features)
        target = self.prompt_.target
        assert isinstance(target, Number)
        return np.hstack(
            [target.finish(scores + side * target.interval_half_width).numpy() for side in (-1, 1)]
        )


def _indicators(y: Any) -> pd.DataFrame:
    if getattr(y, "ndim", 1) == 2:
        dense = y.toarray() if hasattr(y, "toarray") else y
        matrix = dense if isinstance(dense, pd.DataFrame) else pd.DataFrame(np.asarray(dense))
    else:
        sets = [set(own) if pd.api.types.is_list_like(own) else {own} if pd.notna(own) else None for own in y]
        classes = sorted(set().union(*filter(None, sets)), key=as_text)
        cells = [[np.nan if own is None else name in own for name in classes] for own in sets]
        matrix = pd.DataFrame(cells, columns=classes, dtype=float)
    if matrix.shape[1] < 2:
        raise PGCLError("y holds fewer than two different labels. For one, use PGCLClassifier.")
    return matrix
