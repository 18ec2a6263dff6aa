"""An encoder with its prompt as an MLflow pyfunc model: ids in, labels and confidences out. No pickle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgcl_dist.answers.bundle import load_bundle
from pgcl_dist.answers.predictions import Predictions
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tasks.registry import task_of
from pgcl_dist.tracking.library import (
    MlflowException,
)


class ServedModel:
    """The graph is scored once, as the model loads, so a request only looks up its ids."""

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        predictions, ids = self.predictions, [str(value).strip() for value in model_input["id"]]
        rows = predictions.ids.find(ids)
        for position in np.flatnonzero(rows == UNKNOWN)[:1]:
            raise MlflowException.invalid_parameter_value(
                f"Row {position + 1}: {predictions.ids.store_name} has no id {shown(ids[position])}."
            )
        confidence = predictions.confidence[rows]
        labels = np.array(predictions.class_names, object)[predictions.classes[rows]]
        labels[confidence < (params or {}).get("min_confidence", 0.0)] = None
        # As text, pandas would turn None into NaN, which is not JSON.
        return pd.DataFrame({"id": ids, "label": pd.Series(labels, dtype=object), "confidence": confidence})


def _load_pyfunc(data_path: str) -> ServedModel:
    """MLflow's entry point. Logged models name this module, so it cannot move."""
    frozen, prompt, store = load_bundle(Path(data_path))
    pipeline = Pipeline(frozen, task_of(frozen.config, store), store)
    return ServedModel(pipeline.predict(prompt, np.arange(store.num_instances)))
