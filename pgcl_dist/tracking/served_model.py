"""An encoder with its prompt as an MLflow pyfunc model: ids in, answers or scores out. No pickle."""

import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pgcl_dist.answers import explanation
from pgcl_dist.answers.bundle import PAST, load_bundle
from pgcl_dist.answers.predictions import Answers, Predictions
from pgcl_dist.answers.ranking import SCORE, Ranking
from pgcl_dist.config import PromptConfig, load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.learner.targets import Number
from pgcl_dist.new_nodes import NearbyPipeline
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.ids import UnknownIdError
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.timed import at_present
from pgcl_dist.tracking.library import MlflowException

_COMPUTING = threading.Lock()  # a server answers from many threads, and the kernels take one at a time


class ServedModel:
    """The graph's views and classes are computed once, as the model loads, so a request costs little.

    The parameter `new` may bring `nodes`, `edges` and `features`, which last for that request.
    `min_confidence`, `probabilities` and `explain` are as the options of `predict`.
    """

    def __init__(self, pipeline: Pipeline, prompt: FittedPrompt) -> None:
        self.pipeline, self.prompt = pipeline, prompt
        self.predictions = self._answers(pipeline, np.arange(pipeline.graph.num_instances))
        self.predictions.table(slice(1))

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        ids, params = [str(value).strip() for value in model_input["id"]], params or {}
        new = {name: value for name, value in params.get("new", {}).items() if _is_given(value)}
        probabilities, explain = params.get("probabilities", False), params.get("explain", False)
        try:
            if probabilities and (self.prompt.is_ranking or isinstance(self.prompt.target, Number)):
                raise PGCLError(
                    "params.probabilities is for classes and labels, and this model gives a number."
                )
            answers, positions = self._with_new(ids, new) if new and ids else self._looked_up(ids)
        except PGCLError as error:
            message = error.problem if isinstance(error, UnknownIdError) else str(error)
            raise MlflowException.invalid_parameter_value(message) from None
        is_kept = answers is self.predictions and isinstance(answers, Predictions)
        with nullcontext() if is_kept and not (probabilities or explain) else _COMPUTING:
            table = answers.full_table(positions, probabilities, explain, params.get("min_confidence", 0.0))
        if self.prompt.is_ranking:
            table = table.select(["id", SCORE.name, *explanation.COLUMNS * explain])
        # As text, pandas would turn None into NaN, which is not JSON.
        columns = {
            name: pd.Series(cells.to_pylist(), dtype=float if pa.types.is_floating(cells.type) else object)
            for name, cells in zip(table.column_names, table.columns, strict=True)
        }
        return pd.DataFrame(columns | {"id": ids})

    def _answers(self, pipeline: Pipeline, rows: np.ndarray) -> Answers:
        if self.prompt.is_ranking:  # left in the order of the request
            return Ranking(self.prompt.scorer(pipeline.bank_of(self.prompt)), pipeline.ids, rows)
        return pipeline.predict(self.prompt, rows)

    def _looked_up(self, ids: list[str]) -> tuple[Answers, np.ndarray]:
        return self.predictions, _rows_of(ids, self.pipeline.ids)

    def _with_new(self, ids: list[str], new: Mapping[str, Any]) -> tuple[Answers, np.ndarray]:
        if self.prompt.settings.has_times:
            raise PGCLError(
                "This model was fitted on labels with times, and takes no params.new. Log it again."
            )
        whole = self.pipeline
        readers: dict[str, Callable[[object], object]] = {
            "edges": partial(_table, "edges"),
            "nodes": partial(_table, "nodes"),
            "features": _features,
        }
        tables = [_read_each(read, new.get(name), bool(whole.task.type)) for name, read in readers.items()]
        with _COMPUTING:
            options = ImportOptions(option_prefix="params.new.")
            grown, _ = read_additions(whole.ids, tables[0], tables[1], tables[2], options)
            nearby = NearbyPipeline(whole, grown, _rows_of(ids, grown.ids))
            return self._answers(nearby, nearby.rows), np.arange(len(ids))


def _rows_of(ids: list[str], known: InstanceIds) -> np.ndarray:
    rows = known.find(ids)
    for position in np.flatnonzero(rows == UNKNOWN)[:1]:
        raise PGCLError(f"Row {position + 1}: {known.store_name} has no id {shown(ids[position])}.")
    return rows


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, list | dict) and not value)


def _read_each(read: Callable[[object], object], given: object, is_typed: bool) -> object:
    """With types, an object holds the tables under the names of their types or relations."""
    if is_typed and isinstance(given, dict):
        return {name: read(own) for name, own in given.items() if _is_given(own)}
    return read(given)


def _table(name: str, rows: object) -> pd.DataFrame | list | None:
    """Only values get through: to the readers, a text would be the name of a file on the server."""
    if rows is None or isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return pd.DataFrame(rows, dtype=object)
    are_pairs = isinstance(rows, list) and all(
        isinstance(row, list | tuple) and len(row) == 2 for row in rows
    )
    if name == "edges" and are_pairs:
        return rows
    pairs = ", or of pairs of ids" if name == "edges" else ""
    raise PGCLError(f"params.new.{name} must be a list of objects from column to value{pairs}.")


def _features(given: object) -> Mapping | np.ndarray | None:
    if given is None or isinstance(given, dict):
        return given
    try:
        return np.array(given, np.float64, ndmin=2)
    except (ValueError, TypeError):
        raise PGCLError(
            "params.new.features must be equally long lists of numbers, one for each new node, or an object "
            "from id to feature ids."
        ) from None


def _load_pyfunc(data_path: str) -> ServedModel:
    """MLflow's entry point. Logged models name this module, so it cannot move."""
    frozen, prompt, store = load_bundle(Path(data_path))
    config = load_config(
        frozen.config,
        {"task.kind": prompt.settings.task, "task.type": prompt.settings.type, "data.as_of": None},
    )
    if frozen.config.task.kind != prompt.settings.task:  # whose prompt settings suit no other task
        config = config.model_copy(update={"prompt": PromptConfig()})
    task = task_of(config, store, frozen.row_order)
    if not prompt.settings.has_times:
        return ServedModel(Pipeline(frozen, task, store), prompt)
    past = None if prompt.settings.graph_time is None else GraphStore(Path(data_path, PAST))
    return ServedModel(at_present(frozen, task, prompt, past), prompt)
