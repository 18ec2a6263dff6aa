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
    """A scikit-learn classifier for the nodes of one graph, or for the graphs of a set.

    The graph is a parameter of the estimator, and the samples `X` are the ids of its nodes or graphs.

    Args:
        graph: A DataFrame of edges, a NetworkX graph or a list of them, PyG data, a graph store, or the name
            of a dataset. The ids of PyG data are its positions. It may be left out if `encoder` is given.
        nodes: The table of nodes, if `graph` is a table of edges. For several types of node, `graph` and
            `nodes` are dicts as for `import_tables`, and the setting `task.type` says which type to classify.
        encoder: A pre-trained encoder. Without it, one is pre-trained and cached, so that clones and later
            fits share it.
        settings: A mapping of settings, or anything else that `load_config` takes.
        import_options: Keyword arguments for `import_tables`, which reads the tables.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        ids_: All ids of the graph, in the order in which `predict()` answers for them.
        estimate_: How good the answers are, by cross-validation on the labels. None with too few labels.
        encoder_: The encoder's folder.
        prompt_: The tuned prompt.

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
        """Predict the probability of each class. The arguments are those of `predict`.

        Returns:
            An array with a row for each id, and a column for each of `classes_`.
        """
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
        """Predict the most probable class of each id.

        Args:
            X: The ids to answer for, or a boolean mask over `ids_`. By default, all of `ids_`. If there are
                new nodes, the default is those, in the order of their table.
            graph: Another graph to answer on, in any form that the estimator's own `graph` takes.
            nodes: The table of nodes of that other graph.
            new_nodes: A table of nodes that came after the fit. `X` may then name old and new nodes. They
                are used for this call only.
            new_edges: A table of edges that came after the fit, between new or old nodes.
            new_features: The features of the new nodes, if the graph was imported with `features`.

        Returns:
            An array with one of `classes_` for each id.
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
                f"y has {y.shape[1]:,} columns. For several labels per id, use PGCLMultiLabelClassifier."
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
    """A scikit-learn classifier for ids that may each have several labels.

    Its parameters and attributes are those of `PGCLClassifier`. In `fit`, `y` is a list of labels for each
    id. It may also be a matrix or DataFrame with a column for each label, which holds 1, 0, or NaN for
    unknown. Those columns become `classes_`.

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
        """Predict the probability of each label. The arguments are those of `PGCLClassifier.predict`.

        Returns:
            An array with a row for each id, and a column for each of `classes_`. A label that no labelled id
            had always gets 0, and one that all of them had always gets 1.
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
        """Predict which labels each id has. The arguments are those of `PGCLClassifier.predict`.

        Returns:
            An array of 0 and 1, with a row for each id and a column for each of `classes_`.
        """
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
    """A scikit-learn regressor, which predicts a number for each id.

    Its parameters and attributes are those of `PGCLClassifier`, except that it has no `classes_`.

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
        """Predict the value of each id. The arguments are those of `PGCLClassifier.predict`.

        Returns:
            An array with a number for each id.
        """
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
        """Predict an interval for each id's value. The arguments are those of `PGCLClassifier.predict`.

        Returns:
            An array with a row for each id, and two columns: the low and the high end. About 80% of the true
            values lie between them. The setting `prompt.coverage` changes that share.
        """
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
