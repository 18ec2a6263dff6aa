"""An encoder with its prompt as an MLflow pyfunc model: ids in, labels and confidences out. No pickle."""

from collections.abc import Mapping
from importlib.metadata import requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from packaging.requirements import Requirement
from packaging.version import Version

import pgcl_dist
from pgcl_dist.answers.bundle import bundle_predictions, save_bundle
from pgcl_dist.answers.predictions import Predictions
from pgcl_dist.config import TrackingConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.prompting.fitted import FittedPrompt
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.library import (
    ColSpec,
    MlflowException,
    ModelSignature,
    ParamSchema,
    ParamSpec,
    Schema,
    mlflow,
)
from pgcl_dist.tracking.records import encoder_tags
from pgcl_dist.tracking.registry import register_version

MODEL_ARTIFACT = "model"
NOT_FOR_SERVING = ("ray", "optuna", "faiss-cpu")
SIGNATURE = ModelSignature(
    inputs=Schema([ColSpec("string", "id")]),
    outputs=Schema(
        [ColSpec("string", "id"), ColSpec("string", "label", required=False), ColSpec("double", "confidence")]
    ),
    params=ParamSchema([ParamSpec("min_confidence", "double", 0.0)]),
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
    """MLflow's entry point."""
    return ServedModel(bundle_predictions(Path(data_path)))


def log_model(
    frozen: FrozenEncoder,
    prompt: FittedPrompt,
    store: GraphStore,
    config: TrackingConfig,
    encoder_run: str | None,
    metrics: Mapping[str, float],
) -> str:
    """Log the model in a run of its own, register it as `config.register_as`, and return its address."""
    name = str(config.register_as).partition("@")[0]
    tags = {"stage": "predict", "dataset": store.name, **encoder_tags(frozen, encoder_run)}
    with TemporaryDirectory() as scratch, start_run(config, name, tags=tags) as run:
        run.log_metrics(metrics)
        bundle, model = Path(scratch, "bundle"), Path(scratch, MODEL_ARTIFACT)
        save_bundle(bundle, frozen, prompt, store)
        mlflow.pyfunc.save_model(
            model,
            loader_module=__name__,
            data_path=str(bundle),
            code_paths=[str(Path(pgcl_dist.__file__).parent)],
            pip_requirements=_requirements(),
            signature=SIGNATURE,
            input_example=InstanceIds(store).details(slice(1)).select(["id"]).to_pandas(),
        )
        # Not `mlflow.pyfunc.log_model`, which would change the caller's active run and store.
        if not (address := register_version(model, MODEL_ARTIFACT, run.id, config)):
            raise PGCLError(f"MLflow does not answer, so {name} was not logged. Repeat the command later.")
    return address


def _requirements() -> list[str]:
    """Our dependencies as installed. Our own code travels in the model, so no index is asked for it."""
    names = [r.name for r in map(Requirement, requires("pgcl_dist") or ()) if r.marker is None]
    return [f"{name}=={Version(version(name)).public}" for name in names if name not in NOT_FOR_SERVING]
