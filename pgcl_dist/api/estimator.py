"""`PGCLClassifier`: the four commands behind scikit-learn's `fit`, `predict` and `predict_proba`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pgcl_dist.answers.bundle import tied_to
from pgcl_dist.answers.overwriting import prompt_to_write
from pgcl_dist.answers.predictions import estimate_accuracy
from pgcl_dist.api.applying import Applied, label_tables
from pgcl_dist.api.encoders import Address, find_encoder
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
from pgcl_dist.prompting.fitted import fit_prompt
from pgcl_dist.storage.files import cache_dir, digest
from pgcl_dist.tables.reading.from_networkx import is_networkx
from pgcl_dist.tables.reading.sources import is_path
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text


class PGCLClassifier(ClassifierMixin, BaseEstimator):
    """Classifies the nodes of one graph, or the graphs of a set. The samples `X` are their ids.

    `graph` is an edge DataFrame, with `nodes` beside it; a NetworkX graph or a list of them; PyG data, whose
    ids are positions; a store; or a dataset's name. `import_options` are those of `import_tables`.
    Without an `encoder`, one is pre-trained under `settings` and cached, so clones and refits share it.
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
        job = self._open(_column_of(X if y is None else y, self.nodes))
        if y is None and isinstance(X, Mapping | pd.Series):
            X, y = list(X.keys()), [label for _, label in X.items()]
        if y is None:
            labels = job.labels(label_tables(X))
            self.classes_, classes = np.array(labels.class_names, object), labels.y
        else:
            rows, values = _rows_of(X, job), _flat(y)
            if len(rows) != len(values):
                raise PGCLError(f"X has {len(rows):,} ids, but y has {len(values):,} labels.")
            labels = job.labels([pd.DataFrame({"id": job.ids.take(rows).to_pylist(), "label": values})])
            # Labels are compared as text, but come back as the values that were given.
            value_of = {
                row: value for row, value in zip(rows, values, strict=True) if pd.notna(value) and value != ""
            }
            examples = labels.rows[np.unique(labels.y, return_index=True)[1]]
            self.classes_, order = np.unique([value_of[row] for row in examples], return_inverse=True)
            classes = order[labels.y]
        labels = replace(labels, y=classes, class_names=[as_text(value) for value in self.classes_.tolist()])
        fitted = fit_prompt(job.views, labels.rows, labels.y, labels.class_names, job.config.prompt)
        self._job, self._labels = job, labels
        self.encoder_, self.prompt_ = job.opened.folder, tied_to(job.frozen, fitted)
        self.estimate_ = estimate_accuracy(fitted, labels)
        self.ids_ = np.array(job.ids.take().to_pylist(), object)
        return self

    def predict_proba(self, X: Any = None, *, graph: Any = None, nodes: Any = None) -> np.ndarray:
        """`[ids, classes_]`. Without `X`, for all of `ids_`. `graph` is another graph to score."""
        check_is_fitted(self)
        job, views = self._job, self._job.views
        if graph is not None:
            job = Applied(self.encoder_, [self.settings], self._data(graph, nodes, self.encoder_))
            views = self.prompt_.views_of(job.store, job.embeddings)
        chunks = self.prompt_.predict_proba(views, None if X is None else _rows_of(X, job))
        return np.concatenate([np.zeros((0, len(self.classes_))), *chunks])

    def predict(self, X: Any = None, *, graph: Any = None, nodes: Any = None) -> np.ndarray:
        classes = self.predict_proba(X, graph=graph, nodes=nodes).argmax(1)
        return self.classes_[classes]

    def suggest(self, budget: int = 20, X: Any = None) -> pd.DataFrame:
        """A table to fill in, chosen among `X` if given. After `fit`, it adds to the labels of that fit."""
        job, labels = (self._job, self._labels) if hasattr(self, "prompt_") else (self._open(), None)
        given = labels and {"id": job.ids.take(labels.rows).to_pylist(), "label": labels.y}
        return suggest(
            job.opened.folder,
            job.store,
            self.settings,
            budget=budget,
            labels=given and pd.DataFrame(given),
            ids=None if X is None else job.ids.take(_rows_of(X, job)).to_pylist(),
        ).to_pandas()

    def save_prompt(self, folder: Address) -> None:
        """For `pgcl predict --prompt`, with the encoder in `encoder_`."""
        check_is_fitted(self)
        self.prompt_.save(prompt_to_write(folder, []))

    def log_model(self, name: str) -> str:
        """Log and register an MLflow model as `NAME` or `NAME@ALIAS`, and return its address."""
        check_is_fitted(self)
        return log_prompt(self._job, self.prompt_, model_tracking(self._job.config, name), self.estimate_)

    def _open(self, label_column: str | None = None) -> Applied:
        settings = load_config(self.settings)
        if self.encoder is not None:
            encoder = find_encoder(self.encoder, settings.tracking)
            return Applied(encoder, [settings], self._data(self.graph, self.nodes, encoder))
        if self.graph is None:
            raise PGCLError("PGCLClassifier needs a graph, or an encoder, which knows its own.")
        data = self._data(self.graph, self.nodes, None, label_column)
        config, store = open_graph(*split_sources([{"tracking.enabled": False}, settings], data))
        # The prompt's settings do not shape the encoder, so a search over them pre-trains once.
        config = load_config(config.model_dump(exclude={"prompt"}, exclude_unset=True))
        cached = cache_dir("encoders") / digest(default_out(config, store), store.path)
        is_ready = config.out is None and is_encoder(cached / ENCODER)
        trained = cached if is_ready else pretrain(config, store, out=config.out or cached)
        return Applied(trained, [settings, store], {})

    def _data(
        self, graph: Any, nodes: Any, like: Path | None, label_column: str | None = None
    ) -> dict[str, Any]:
        """The keyword that names the graph, which is imported first if it is not yet a store."""
        is_table = hasattr(graph, "columns") or (is_path(graph) and Path(graph).is_file())
        if not (is_table or is_networkx(graph)):
            if nodes is not None:
                raise PGCLError("`nodes` is the node table that goes with an edge table as `graph`.")
            return {"data": graph}
        options = {"label_column": label_column, **(self.import_options or {})}
        return {"data": import_tables(graph, nodes, like=like, **options).store}


def _column_of(y: Any, nodes: Any) -> str | None:
    """The column of the node table that `y` was cut from, which must not also become a feature."""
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


def _rows_of(X: Any, job: Applied) -> np.ndarray:
    """`X` holds ids, or is a mask over all instances, as PyG's `train_mask` is."""
    values = [X] if isinstance(X, str | int) else _flat(X)
    if len(values) == len(job.ids) and all(isinstance(value, bool) for value in values):
        return np.flatnonzero(values)
    rows = job.ids.find([as_text(value).strip() for value in values])
    for position in np.flatnonzero(rows == UNKNOWN)[:1]:
        raise PGCLError(f"X[{position}]: {job.store.name} has no id {shown(values[position])}.")
    return rows
