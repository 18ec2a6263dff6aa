"""Logs and registers the model that `served_model.py` loads."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import distributions, requires, version
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
from packaging.requirements import Requirement
from packaging.version import Version

import pgcl_dist
from pgcl_dist.answers.ranking import SCORE
from pgcl_dist.config import TrackingConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.library import (
    AnyType,
    ColSpec,
    ModelSignature,
    Object,
    ParamSchema,
    ParamSpec,
    Property,
    Schema,
    mlflow,
    our_settings,
)
from pgcl_dist.tracking.registry import register_version

MODEL_ARTIFACT = "model"
NOT_FOR_SERVING = ("ray", "optuna")
# Not further input columns: with more than one, MLflow no longer takes a bare list of ids.
NEW = Object([Property(name, AnyType(), required=False) for name in ("nodes", "edges", "features")])
COLUMN_TYPES = {pa.string(): "string", pa.float64(): "double"}


@our_settings
def log_model(
    config: TrackingConfig,
    write_bundle: Callable[[Path], object],
    example_id: str,
    tags: Mapping[str, str],
    metrics: Mapping[str, float],
    prompt: FittedPrompt,
    extra_packages: Sequence[str] = (),
) -> str:
    """Log the model in a run of its own, register it as `config.register_as`, and return its address."""
    name = str(config.register_as).partition("@")[0]
    title, parent = f"{tags['dataset']} model {name}", tags.get("encoder.run_id")
    with TemporaryDirectory() as scratch, start_run(config, title, parent, tags=tags) as run:
        run.log_metrics(metrics)
        bundle, model = Path(scratch, "bundle"), Path(scratch, MODEL_ARTIFACT)
        write_bundle(bundle)
        mlflow.pyfunc.save_model(
            model,
            loader_module="pgcl_dist.tracking.served_model",
            data_path=str(bundle),
            code_paths=[str(Path(pgcl_dist.__file__).parent)],
            pip_requirements=_requirements(extra_packages),
            signature=_signature(prompt),
            input_example=pd.DataFrame({"id": [example_id]}),
        )
        # Not `mlflow.pyfunc.log_model`, which would change the caller's active run and store.
        if not (address := register_version(model, MODEL_ARTIFACT, run.id, config)):
            raise PGCLError(f"MLflow does not answer, so {name} was not logged. Repeat the command later.")
    return address


def _signature(prompt: FittedPrompt) -> ModelSignature:
    """It lists the columns of every response. Parameters add others."""
    outputs = [
        ColSpec(COLUMN_TYPES[column.type], column.name, required=not column.nullable)
        for column in ([SCORE] if prompt.is_ranking else prompt.target.columns)
    ]
    flags = [ParamSpec(name, "boolean", False) for name in ("probabilities", "explain")]
    return ModelSignature(
        inputs=Schema([ColSpec("string", "id")]),
        outputs=Schema([ColSpec("string", "id"), *outputs]),
        params=ParamSchema([ParamSpec("min_confidence", "double", 0.0), ParamSpec("new", NEW, {}), *flags]),
    )


def _requirements(extra_packages: Sequence[str]) -> list[str]:
    """Our dependencies as installed. Our own code travels in the model, so no index is asked for it."""
    names = [r.name for r in map(Requirement, requires("pgcl_dist") or ()) if r.marker is None]
    installed = {each.name.replace("_", "-") for each in distributions()} if extra_packages else set()
    names += [name for name in extra_packages if name in installed]
    return [f"{name}=={Version(version(name)).public}" for name in names if name not in NOT_FOR_SERVING]
