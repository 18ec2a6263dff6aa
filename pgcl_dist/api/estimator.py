"""`PGCLClassifier`: the four commands behind scikit-learn's `fit`, `predict` and `predict_proba`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pgcl_dist.answers.overwriting import prompt_to_write
from pgcl_dist.answers.predictions import estimate_accuracy
from pgcl_dist.api.applying import given_labels, label_tables, open_pipeline
from pgcl_dist.api.encoders import Address, OpenedEncoder, find_encoder
from pgcl_dist.api.importing import import_tables
from pgcl_dist.api.predicting import log_prompt, model_tracking
from pgcl_dist.api.pretraining import pretrain
from pgcl_dist.api.run_folder import ENCODER, default_out
from pgcl_dist.api.sources import open_graph, split_sources
from pgcl_dist.api.suggesting import suggest
from pgcl_dist.config import Config, load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.model.encoder_folder import is_encoder
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.cache import held_path
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.entries import ENCODERS
from pgcl_dist.tables.reading.from_networkx import is_networkx
from pgcl_dist.tables.reading.sources import is_path
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text


class PGCLClassifier(ClassifierMixin, BaseEstimator):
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

    def __init__(
        self,
        graph: Any = None,
        nodes: Any = None,
        *,
        encoder: Address | None = None,
        settings: Mapping[str, Any] | Config | None = None,
        import_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.graph, self.nodes, self.encoder = graph, nodes, encoder
        self.settings, self.import_options = settings, import_options

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` holds a label or None for each id in `X`. Without `y`, `X` is a table of ids and labels."""
        opened, pipeline = self._open(_column_of(X if y is None else y, self.nodes))
        if y is None and isinstance(X, Mapping | pd.Series):
            X, y = list(X.keys()), [label for _, label in X.items()]
        if y is None:
            labels = given_labels(pipeline, label_tables(X))
            self.classes_, classes = np.array(labels.class_names, object), labels.y
        else:
            rows, values = _rows_of(X, pipeline), _flat(y)
            if len(rows) != len(values):
                raise PGCLError(f"X has {len(rows):,} ids, but y has {len(values):,} labels.")
            labels = given_labels(
                pipeline, [pd.DataFrame({"id": pipeline.ids.take(rows).to_pylist(), "label": values})]
            )
            # Labels are compared as text, but come back as the values that were given.
            value_of = {
                row: value for row, value in zip(rows, values, strict=True) if pd.notna(value) and value != ""
            }
            examples = labels.rows[np.unique(labels.y, return_index=True)[1]]
            self.classes_, order = np.unique([value_of[row] for row in examples], return_inverse=True)
            classes = order[labels.y]
        labels = replace(labels, y=classes, class_names=[as_text(value) for value in self.classes_.tolist()])
        self.encoder_, self.prompt_ = opened.folder, pipeline.fit(labels)
        self._fitted_on, self._labels = (opened, pipeline), labels
        self.estimate_ = estimate_accuracy(self.prompt_, labels)
        self.ids_ = np.array(pipeline.ids.take(pipeline.task.listed_rows).to_pylist(), object)
        return self

    def predict_proba(self, X: Any = None, *, graph: Any = None, nodes: Any = None) -> np.ndarray:
        """`[ids, classes_]`. Without `X`, for all of `ids_`. `graph` is another graph to score."""
        check_is_fitted(self)
        _, pipeline = self._fitted_on
        if graph is not None:
            _, pipeline = open_pipeline(
                self.encoder_, [self.settings], self._data(graph, nodes, self.encoder_)
            )
        rows = pipeline.task.listed_rows if X is None else _rows_of(X, pipeline)
        chunks = self.prompt_.predict_proba(pipeline.bank_of(self.prompt_), rows)
        return np.concatenate([np.zeros((0, len(self.classes_))), *chunks])

    def predict(self, X: Any = None, *, graph: Any = None, nodes: Any = None) -> np.ndarray:
        classes = self.predict_proba(X, graph=graph, nodes=nodes).argmax(1)
        return self.classes_[classes]

    def suggest(self, budget: int = 20, X: Any = None) -> pd.DataFrame:
        """A table to fill in, chosen among `X` if given. After `fit`, it adds to the labels of that fit."""
        is_fitted = hasattr(self, "prompt_")
        opened, pipeline = self._fitted_on if is_fitted else self._open()
        labels = self._labels if is_fitted else None
        given = labels and {"id": pipeline.ids.take(labels.rows).to_pylist(), "label": labels.y}
        return suggest(
            opened.folder,
            opened.store,
            self.settings,
            budget=budget,
            labels=given and pd.DataFrame(given),
            ids=None if X is None else pipeline.ids.take(_rows_of(X, pipeline)).to_pylist(),
        ).to_pandas()

    def save_prompt(self, folder: Address) -> None:
        """For `pgcl predict --prompt`, with the encoder in `encoder_`."""
        check_is_fitted(self)
        self.prompt_.save(prompt_to_write(folder, []))

    def log_model(self, name: str) -> str:
        """Log and register an MLflow model as `NAME` or `NAME@ALIAS`, and return its address."""
        check_is_fitted(self)
        opened, pipeline = self._fitted_on
        return log_prompt(
            pipeline, self.prompt_, model_tracking(opened.config, name), opened.run_id, self.estimate_
        )

    def __getstate__(self) -> dict[str, Any]:
        # What is open lies partly in the cache, which may be pruned before the pickle is read.
        return {name: value for name, value in super().__getstate__().items() if name != "_fitted_on"}

    @cached_property
    def _fitted_on(self) -> tuple[OpenedEncoder, Pipeline]:
        return open_pipeline(
            self.encoder_, [self.settings], self._data(self.graph, self.nodes, self.encoder_)
        )

    def _open(self, label_column: str | None = None) -> tuple[OpenedEncoder, Pipeline]:
        settings = load_config(self.settings)
        if self.encoder is not None:
            encoder = find_encoder(self.encoder, settings.tracking)
            return open_pipeline(self.encoder, [settings], self._data(self.graph, self.nodes, encoder))
        if self.graph is None:
            raise PGCLError("PGCLClassifier needs a graph, or an encoder, which knows its own.")
        data = self._data(self.graph, self.nodes, None, label_column)
        config, store = open_graph(*split_sources([{"tracking.enabled": False}, settings], data))
        # The prompt's settings do not shape the encoder, so a search over them pre-trains once.
        config = load_config(
            config.model_dump(exclude={"prompt": True, "task": {"type"}}, exclude_unset=True)
        )
        cached = held_path(ENCODERS, digest(default_out(config, store), store.path))
        is_ready = config.out is None and is_encoder(cached / ENCODER)
        trained = cached if is_ready else pretrain(config, store, out=config.out or cached)
        return open_pipeline(trained, [settings, store], {})

    def _data(
        self, graph: Any, nodes: Any, like: Path | None, label_column: str | None = None
    ) -> dict[str, Any]:
        """The keyword that names the graph, which is imported first if it is not yet a store."""
        is_table = (
            hasattr(graph, "columns") or isinstance(graph, dict) or (is_path(graph) and Path(graph).is_file())
        )
        if not (is_table or is_networkx(graph)):
            if nodes is not None:
                raise PGCLError("`nodes` is the node table that goes with an edge table as `graph`.")
            return {"data": graph}
        options = {"label_column": label_column, **(self.import_options or {})}
        return {"data": import_tables(graph, nodes, like=like, **options).store}


def _column_of(y: Any, nodes: Any) -> str | None:
    """The column of the node table that `y` was cut from, which must not also become a feature."""
    if isinstance(nodes, dict):
        return next(filter(None, (_column_of(y, table) for table in nodes.values())), None)
    if not (isinstance(y, pd.Series) and isinstance(nodes, pd.DataFrame) and y.name in nodes.columns):
        return None
    # `ids.map(answers)` keeps the name of the id column.
    is_id = nodes[y.name].nunique() == len(nodes)
    return str(y.name) if not is_id and y.dropna().isin(nodes[y.name]).all() else None


def _flat(values: Any) -> list[Any]:
    """A list from a sequence, a tensor, or a table of one column. A tuple inside is one NetworkX node."""
    if not hasattr(values, "shape"):
        return list(values)
    array = np.asarray(values.cpu() if hasattr(values, "cpu") else values)
    if array.ndim == 0 or array.size != len(array):
        raise PGCLError(f"Expected one id or label a row, not an array of shape {array.shape}.")
    return array.ravel().tolist()


def _rows_of(X: Any, pipeline: Pipeline) -> np.ndarray:
    """`X` holds ids, or is a mask over all instances, as PyG's `train_mask` is."""
    values = [X] if isinstance(X, str | int) else _flat(X)
    if len(values) == len(pipeline.task.listed_rows) and all(isinstance(value, bool) for value in values):
        return pipeline.task.listed_rows[np.flatnonzero(values)]
    rows = pipeline.ids.find([as_text(value).strip() for value in values])
    for position in np.flatnonzero(rows == UNKNOWN)[:1]:
        raise PGCLError(f"X[{position}]: {pipeline.ids.store_name} has no id {shown(values[position])}.")
    return rows
