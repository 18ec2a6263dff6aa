"""What the scikit-learn estimators share: the graph is a parameter, and the samples are its ids."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from pgcl_dist.answers.overwriting import prompt_to_write
from pgcl_dist.answers.suggestion import MAX_BUDGET, blank_sheet, uses_uncertainty
from pgcl_dist.api.applying import check_count, given_labels, label_tables, open_pipeline
from pgcl_dist.api.encoders import Address, OpenedEncoder
from pgcl_dist.api.evaluation import pretrain
from pgcl_dist.api.importing import import_tables
from pgcl_dist.api.rounds import log_prompt, model_tracking
from pgcl_dist.api.sources import open_graph, split_sources
from pgcl_dist.config import Config, load_config
from pgcl_dist.encoder.folder import is_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.folder import default_out
from pgcl_dist.runs.saved_encoder import ENCODER, find_encoder
from pgcl_dist.storage.cache import ENCODERS, held_path
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tables.label_tables import IN_DOUBT, LabelRows
from pgcl_dist.tables.reading.graph_files import is_networkx
from pgcl_dist.tables.reading.names import ENDS_IN_ID
from pgcl_dist.tables.reading.sources import is_path
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text


class GraphEstimator(BaseEstimator):
    """`PGCLClassifier` documents the parameters."""

    target: ClassVar[str]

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
        opened, pipeline = self._open(_columns_of(X if y is None else y, self.nodes))
        if y is None and isinstance(X, Mapping | pd.Series):
            X, y = list(X.keys()), [label for _, label in X.items()]
        if y is None:
            labels = self._named(given_labels(pipeline, label_tables(X), self.target))
        else:
            rows = rows_of(X, pipeline)
            if len(rows) != len(y := y if hasattr(y, "__len__") else list(y)):
                raise PGCLError(f"X has {len(rows):,} ids, but y has {len(y):,} labels.")
            labels = self._read(pipeline, rows, y)
        self.encoder_, self.prompt_ = opened.folder, pipeline.fit(labels)
        self._fitted_on, self._labels = (opened, pipeline), labels
        self.estimate_ = pipeline.estimate(self.prompt_, labels)
        self.ids_ = np.array(pipeline.ids.take(pipeline.task.listed_rows).to_pylist(), object)
        return self

    def suggest(self, budget: int = 20, X: Any = None) -> pd.DataFrame:
        """A table to fill in, chosen among `X` if given. After `fit`, it adds to the labels of that fit.

        Give the filled-in tables to `fit` whole, and the estimate allows for how their rows were picked.
        """
        check_count(budget, "budget", MAX_BUDGET)
        is_fitted = hasattr(self, "prompt_")
        _, pipeline = self._fitted_on if is_fitted else self._open()
        candidates = pipeline.task.listed_rows if X is None else rows_of(X, pipeline)
        labels = self._labels if is_fitted else None
        rows = pipeline.suggest(budget, candidates, labels)
        if not len(rows):
            raise PGCLError(
                f"All {len(candidates):,} {pipeline.task.noun} have labels, so there is nothing to suggest."
            )
        return blank_sheet(pipeline.ids, rows, IN_DOUBT * uses_uncertainty(labels)).to_pandas()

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

    def _read(self, pipeline: Pipeline, rows: np.ndarray, y: Any) -> LabelRows:
        table = pd.DataFrame({"id": pipeline.ids.take(rows).to_pylist(), "label": flat(y)})
        # As in scikit-learn, each value of `y` is a class of its own.
        kept = [as_text(label) for label in table["label"].dropna().unique()]
        return given_labels(pipeline, [table], self.target, id_column="id", keep_label=kept, is_quiet=True)

    def _named(self, labels: LabelRows) -> LabelRows:
        """Labels that came as a table, and so as text."""
        return labels

    def _scores(self, X: Any, graph: Any, nodes: Any) -> Tensor:
        """Without `X`, for all of `ids_`. `graph` is another graph to score."""
        check_is_fitted(self)
        _, pipeline = self._fitted_on
        if graph is not None:
            _, pipeline = open_pipeline(
                self.encoder_, [self.settings], self._data(graph, nodes, self.encoder_)
            )
        rows = pipeline.task.listed_rows if X is None else rows_of(X, pipeline)
        return self.prompt_.scorer(pipeline.bank_of(self.prompt_))(rows)

    def __getstate__(self) -> dict[str, Any]:
        # What is open lies partly in the cache, which may be pruned before the pickle is read.
        return {name: value for name, value in super().__getstate__().items() if name != "_fitted_on"}

    @cached_property
    def _fitted_on(self) -> tuple[OpenedEncoder, Pipeline]:
        return open_pipeline(
            self.encoder_, [self.settings], self._data(self.graph, self.nodes, self.encoder_)
        )

    def _open(self, answers: Sequence[str] = ()) -> tuple[OpenedEncoder, Pipeline]:
        settings = load_config(self.settings)
        if self.encoder is not None:
            encoder = find_encoder(self.encoder, settings.tracking)
            return open_pipeline(self.encoder, [settings], self._data(self.graph, self.nodes, encoder))
        if self.graph is None:
            raise PGCLError(f"{type(self).__name__} needs a graph, or an encoder, which knows its own.")
        data = self._data(self.graph, self.nodes, None, answers)
        config, store = open_graph(*split_sources([{"tracking.enabled": False}, settings], data))
        # The prompt's settings do not shape the encoder, so a search over them pre-trains once.
        config = load_config(
            config.model_dump(exclude={"prompt": True, "task": {"type"}}, exclude_unset=True)
        )
        cached = held_path(ENCODERS, digest(default_out(config, store), store.path))
        is_ready = config.out is None and is_encoder(cached / ENCODER)
        trained = cached if is_ready else pretrain(config, store, out=config.out or cached)
        return open_pipeline(trained, [settings, store], {})

    def _data(self, graph: Any, nodes: Any, like: Path | None, answers: Sequence[str] = ()) -> dict[str, Any]:
        """The keyword that names the graph, which is imported first if it is not yet a store."""
        is_table = (
            hasattr(graph, "columns") or isinstance(graph, dict) or (is_path(graph) and Path(graph).is_file())
        )
        if not (is_table or is_networkx(graph)):
            if nodes is not None:
                raise PGCLError("`nodes` is the node table that goes with an edge table as `graph`.")
            return {"data": graph}
        options = dict(self.import_options or {})
        if self.target == "class" and len(answers) == 1:
            options.setdefault("label_column", answers[0])
        elif answers := [name for name in answers if name != options.get("label_column")]:
            ignored = options.get("ignore") or []
            options["ignore"] = [*([ignored] if isinstance(ignored, str | int) else ignored), *answers]
        return {"data": import_tables(graph, nodes, like=like, **options).store}


def _columns_of(y: Any, nodes: Any) -> list[str]:
    """The columns of the node table that `y` was cut from, which must not also become features."""
    if isinstance(nodes, dict):
        return [name for table in nodes.values() for name in _columns_of(y, table)]
    if not (isinstance(y, pd.Series | pd.DataFrame) and isinstance(nodes, pd.DataFrame)):
        return []

    def is_answer(cells: pd.Series) -> bool:
        own = nodes[cells.name]
        # `ids.map(answers)` keeps the name of the id column, and a table of labels has it too.
        may_be_id = (
            cells.name == nodes.columns[0]
            or not pd.api.types.is_numeric_dtype(own)
            or ENDS_IN_ID.search(str(cells.name))
        )
        return not (may_be_id and own.is_unique and own.dtype.kind != "f") and cells.dropna().isin(own).all()

    given = [y] if isinstance(y, pd.Series) else [cells for _, cells in y.items()]
    return [str(cells.name) for cells in given if cells.name in nodes.columns and is_answer(cells)]


def flat(values: Any) -> list[Any]:
    """A list from a sequence, a tensor, or a table of one column. A tuple inside is one NetworkX node."""
    if not hasattr(values, "shape"):
        return list(values)
    array = np.asarray(values.cpu() if hasattr(values, "cpu") else values)
    if array.ndim == 0 or array.size != len(array):
        raise PGCLError(f"Expected one id or label a row, not an array of shape {array.shape}.")
    return array.ravel().tolist()


def rows_of(X: Any, pipeline: Pipeline) -> np.ndarray:
    """`X` holds ids, or is a mask over all instances, as PyG's `train_mask` is."""
    values = [X] if isinstance(X, str | int) else flat(X)
    if len(values) == len(pipeline.task.listed_rows) and all(isinstance(value, bool) for value in values):
        return pipeline.task.listed_rows[np.flatnonzero(values)]
    rows = pipeline.ids.find([as_text(value).strip() for value in values])
    for position in np.flatnonzero(rows == UNKNOWN)[:1]:
        raise PGCLError(f"X[{position}]: {pipeline.ids.store_name} has no id {shown(values[position])}.")
    return rows
