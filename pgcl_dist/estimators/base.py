"""What the scikit-learn estimators share: the graph is a parameter, and the samples are its ids."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from pgcl_dist.answers import bundle
from pgcl_dist.answers.overwriting import prompt_to_write
from pgcl_dist.answers.suggestion import MAX_BUDGET, blank_sheet, uses_uncertainty
from pgcl_dist.commands.import_tables import import_tables
from pgcl_dist.commands.pretrain import pretrain
from pgcl_dist.config import Config, load_config
from pgcl_dist.encoder.folder import Origin, is_encoder, write_origin
from pgcl_dist.errors import PGCLError
from pgcl_dist.estimators import saving
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.prompt import FittedPrompt, Scorer, load_prompt
from pgcl_dist.new_nodes import NearbyPipeline
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.folder import default_out
from pgcl_dist.runs.saved_encoder import ENCODER, find_encoder
from pgcl_dist.storage.cache import ENCODERS, cache_dir, held_path
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.files import atomic_folder, scratch_folder
from pgcl_dist.tables.label_tables import IN_DOUBT, LabelRows
from pgcl_dist.tables.reading.graph_files import is_networkx
from pgcl_dist.tables.reading.names import ENDS_IN_ID
from pgcl_dist.tables.reading.sources import Source, is_path
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text
from pgcl_dist.workflows.additions import Additions
from pgcl_dist.workflows.arguments import open_graph, split_sources
from pgcl_dist.workflows.opening import (
    Address,
    OpenedEncoder,
    check_count,
    given_labels,
    label_tables,
    open_pipeline,
)
from pgcl_dist.workflows.rounds import log_prompt, model_tracking

_IN_FOLDER = (
    *("graph", "nodes", "encoder", "settings", "import_options"),
    *("encoder_", "prompt_", "estimate_", "ids_", "_fitted_on", "_fitted_with", "_labels", "_scorer"),
)
"""The attributes that reading a saved folder restores."""


class GraphEstimator(BaseEstimator):
    """Fits, scores, saves and loads for any target. `PGCLClassifier` documents the parameters."""

    target: ClassVar[str]
    classes_: np.ndarray
    _saved_arrays: ClassVar[tuple[str, ...]] = ()
    """What else a target's fit leaves, by the names of its private attributes."""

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
        """Learn from a few labelled ids. An encoder is pre-trained first, unless one was given or cached.

        Args:
            X: The labelled ids, or a boolean mask over all ids. Without `y`, a table, Series or dict that
                holds both the ids and their labels.
            y: A label for each id in `X`. A label that is not known may be None.

        Returns:
            The fitted estimator.
        """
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
        prompt = pipeline.fit(labels)
        self._keep(opened, pipeline, prompt, labels, pipeline.estimate(prompt, labels))
        return self

    def suggest(self, budget: int = 20, X: Any = None) -> pd.DataFrame:
        """Choose the ids that are most worth labelling. It can be called before or after `fit`.

        After `fit`, it chooses the ids that add most to the labels of that fit. Pass the filled-in table to
        `fit` with all its columns, so that the estimate can allow for how its rows were chosen.

        Args:
            budget: How many ids to choose.
            X: The ids to choose among. By default, all.

        Returns:
            A DataFrame with the column `id` and an empty column `label`, the most useful rows first.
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

    def save(self, folder: Address) -> None:
        """Write the encoder, the prompt, the graph and the labels to `folder`, for `load`.

        An estimator that was saved there before is replaced. A folder with any other file is refused.
        """
        check_is_fitted(self)
        if hasattr(self, "classes_") and not saving.classes_to_json(self.classes_):
            raise PGCLError(
                "`save` can only keep labels that are text, numbers or booleans. Fit on such labels, or "
                "use a pickle."
            )
        saving.check_replaceable(path := Path(folder).expanduser().resolve())
        with atomic_folder(path, replace=True) as draft:
            self._write(draft)

    @classmethod
    def load(cls, folder: Address) -> Self:
        """Return the estimator that `save` wrote. Keep `folder`, since the estimator goes on reading it."""
        estimator = cls()
        estimator._read_folder(Path(folder).expanduser().resolve())
        return estimator

    def save_prompt(self, folder: Address) -> None:
        """Write only the prompt to `folder`, for `pgcl predict --prompt`. Its encoder is at `encoder_`."""
        check_is_fitted(self)
        self.prompt_.save(prompt_to_write(folder, []))

    def log_model(self, name: str) -> str:
        """Register it in MLflow as the model `NAME` or `NAME@ALIAS`, and return the model's address."""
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

    def _keep(
        self,
        opened: OpenedEncoder,
        pipeline: Pipeline,
        prompt: FittedPrompt,
        labels: LabelRows,
        estimate: Any,
    ) -> None:
        """Sets all that a fit leaves, whether it was just made or loaded."""
        self.encoder_, self.prompt_, self.estimate_ = opened.folder, prompt, estimate
        self.ids_ = np.array(pipeline.ids.take(pipeline.task.listed_rows).to_pylist(), object)
        self._fitted_on, self._labels = (opened, pipeline), labels
        self._fitted_with = saving.portable_settings(self.settings)
        self.__dict__.pop("_scorer", None)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.prompt_.scorer(self._fitted_on[1].bank_of(self.prompt_))

    def _scores(
        self, X: Any, graph: Any, nodes: Any, new_nodes: Source, new_edges: Source, new_features: Source
    ) -> Tensor:
        """`[ids, outputs]`, before the target's link function. `PGCLClassifier.predict` has the arguments."""
        check_is_fitted(self)
        own = pipeline = self._fitted_on[1]
        if graph is not None or nodes is not None:
            data = self._data(graph, nodes, self.encoder_)
            _, pipeline = open_pipeline(self.encoder_, [self.settings], data)
        ids = None if X is None else ids_of(X, pipeline)
        reading: dict[str, Any] = {"encoding": "utf-8", "drop_unknown": False}
        listed = pd.DataFrame({"id": ids}) if ids else None
        if ids != [] and (
            new := Additions.read(pipeline, new_nodes, new_edges, new_features, listed, **reading)
        ):
            pipeline = nearby = NearbyPipeline(
                pipeline, new.grown, new.grown.ids.find(ids) if ids else new.rows
            )
            rows = nearby.rows
        else:
            rows = pipeline.task.listed_rows if ids is None else rows_of(ids, pipeline)
        return (self._scorer if pipeline is own else self.prompt_.scorer(pipeline.bank_of(self.prompt_)))(
            rows
        )

    def _write(self, folder: Path) -> None:
        opened, pipeline = self._fitted_on
        bundle.save_bundle(folder, pipeline.frozen, self.prompt_, pipeline.task.given, with_details=True)
        write_origin(folder / bundle.ENCODER, Origin(opened.run_id, graph=f"../{bundle.GRAPH}"))
        manifest = {
            "target": self.target,
            "settings": self._fitted_with,
            "import_options": saving.portable_options(self.import_options),
            "estimate": saving.estimate_to_json(self.estimate_),
            "classes": saving.classes_to_json(self.classes_) if hasattr(self, "classes_") else None,
            "arrays": {name: getattr(self, f"_{name}").tolist() for name in self._saved_arrays},
        }
        saving.write_fit(folder, manifest, self._labels)

    def _read_folder(self, folder: Path) -> None:
        saved, labels = saving.read_fit(folder)
        if saved["target"] != self.target:
            raise PGCLError(
                f"The estimator in {folder} has the target '{saved['target']}', and {type(self).__name__} "
                f"has '{self.target}'. Load it with the class that saved it."
            )
        self.graph, self.nodes, self.encoder = str(folder / bundle.GRAPH), None, str(folder / bundle.ENCODER)
        self.settings, self.import_options = saved["settings"], saved["import_options"]
        if classes := saved["classes"]:
            self.classes_ = np.array(classes["values"], classes["dtype"])
        for name in self._saved_arrays:
            setattr(self, f"_{name}", np.array(saved["arrays"][name]))
        prompt, estimate = load_prompt(folder / bundle.PROMPT), saving.estimate_from_json(saved["estimate"])
        self._keep(*self._open(), prompt, labels, estimate)

    def __getstate__(self) -> dict[str, Any]:
        """Names no class of ours. A fit becomes the bytes of its folder, whose formats have versions."""
        state = {name: _plain(value) for name, value in vars(self).items()}
        if not hasattr(self, "prompt_"):
            return state
        with scratch_folder(cache_dir(saving.UNPICKLED)) as folder:
            self._write(folder)
            state["_folder"] = saving.packed(folder)
        written = {*_IN_FOLDER, *(f"_{name}" for name in self._saved_arrays)}
        if hasattr(self, "classes_") and saving.classes_to_json(self.classes_):
            written.add("classes_")
        return {name: value for name, value in state.items() if name not in written}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if content := self.__dict__.pop("_folder", None):
            self._read_folder(saving.unpacked(content))

    def _open(self, answers: Sequence[str] = ()) -> tuple[OpenedEncoder, Pipeline]:
        settings = load_config(self.settings)
        if self.encoder is not None:
            encoder = find_encoder(self.encoder, settings.tracking)
            return open_pipeline(self.encoder, [settings], self._data(self.graph, self.nodes, encoder))
        if self.graph is None:
            raise PGCLError(
                f"{type(self).__name__} needs a graph or an encoder. An encoder brings the graph that it was "
                "trained on."
            )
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
                raise PGCLError(
                    "`nodes` is a node table, and can be given only when `graph` is an edge table."
                )
            return {"data": graph}
        options = dict(self.import_options or {})
        if self.target == "class" and len(answers) == 1:
            options.setdefault("label_column", answers[0])
        elif answers := [name for name in answers if name != options.get("label_column")]:
            ignored = options.get("ignore") or []
            options["ignore"] = [*([ignored] if isinstance(ignored, str | int) else ignored), *answers]
        return {"data": import_tables(graph, nodes, like=like, **options).store}


def _plain(value: Any) -> Any:
    """A parameter that is an object of ours, as the plain value that means the same."""
    if isinstance(value, Config):
        return value.model_dump(mode="json", exclude_unset=True)
    if isinstance(value, GraphStore):
        return str(value.path)
    return fspath(value) if isinstance(value, PathLike) else value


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
        raise PGCLError(f"Expected one id or label in each row, not an array of shape {array.shape}.")
    return array.ravel().tolist()


def ids_of(X: Any, pipeline: Pipeline) -> list[str]:
    """The ids in `X` as text. It may also be a mask over all instances, as PyG's `train_mask` is."""
    values = [X] if isinstance(X, str | int) else flat(X)
    if len(values) == len(pipeline.task.listed_rows) and all(isinstance(value, bool) for value in values):
        return pipeline.ids.take(pipeline.task.listed_rows[np.flatnonzero(values)]).to_pylist()
    return [as_text(value).strip() for value in values]


def rows_of(X: Any, pipeline: Pipeline) -> np.ndarray:
    """The graph's row for each of `ids_of(X)`."""
    rows = pipeline.ids.find(ids := ids_of(X, pipeline))
    for position in np.flatnonzero(rows == UNKNOWN)[:1]:
        raise PGCLError(f"X[{position}]: {pipeline.ids.store_name} has no id {shown(ids[position])}.")
    return rows
