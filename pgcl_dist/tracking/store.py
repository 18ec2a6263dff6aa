"""The MLflow store: its client, its experiments, and the datasets that its table of runs shows."""

import json
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from pgcl_dist.config import TrackingConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.address import sqlite_file, sqlite_uri, tracking_uri
from pgcl_dist.tracking.library import MlflowClient, MlflowException, entities
from pgcl_dist.tracking.run import DATASET, FINGERPRINT

ARTIFACTS = "mlruns"  # beside a sqlite file


def client(config: TrackingConfig) -> MlflowClient:
    uri = tracking_uri(config)
    try:
        if path := sqlite_file(uri):
            _create_once(path)
        return MlflowClient(uri, registry_uri=uri)
    except Exception as error:  # MLflow passes on the errors of whichever database driver it loads
        reason = str(error).replace(uri, without_secrets(uri)).splitlines()[0]
        raise PGCLError(
            f"Could not open the MLflow store {without_secrets(uri)}: {reason} tracking.uri takes "
            "sqlite:///FILE or http://HOST:PORT; tracking.enabled=false turns tracking off."
        ) from error


def experiment_id(config: TrackingConfig) -> str:
    """The id of `tracking.experiment`, which is created on first use."""
    store, database = client(config), sqlite_file(tracking_uri(config))
    if not (experiment := store.get_experiment_by_name(config.experiment)):
        # MLflow's own default is relative to the working directory. A server chooses for itself.
        artifacts = artifacts_uri(database) if database else None
        try:
            return store.create_experiment(config.experiment, artifacts)
        except MlflowException:
            if not (experiment := store.get_experiment_by_name(config.experiment)):
                raise
    if experiment.lifecycle_stage == "deleted":
        raise PGCLError(
            f"The MLflow experiment '{config.experiment}' is deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or set tracking.experiment to another name."
        )
    return experiment.experiment_id


def artifacts_uri(database: Path) -> str:
    """Where the artifacts of a sqlite file lie. MLflow would take a bare path for a URL, and decode it."""
    return (database.parent / ARTIFACTS).as_uri()


def load_sql_store() -> None:
    """Load the code that the first request to a database would, without opening one."""
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    from sqlalchemy.orm import configure_mappers

    configure_mappers()


def _create_once(path: Path) -> None:
    # Migrations take seconds; a second process or a Ctrl-C in the middle would leave the file broken.
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if path.is_file() and path.stat().st_size:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not (path.is_file() and path.stat().st_size):
            with atomic_file(path) as draft:
                SqlAlchemyStore(sqlite_uri(draft), artifacts_uri(path)).engine.dispose()


DIGEST_LENGTH = 8  # as MLflow's own


def log_dataset(store: MlflowClient, run_id: str, tags: Mapping[str, object]) -> None:
    """Fill the table's Dataset column with the graph that `tags` describe. MLflow ignores a repeat."""
    name = str(tags[DATASET])
    sizes = {key: value for key, value in tags.items() if key.startswith("data.num_")}
    code = str(tags.get(FINGERPRINT) or digest(name))[:DIGEST_LENGTH]
    dataset = entities.Dataset(name, code, "code", json.dumps({"tags": {}}), profile=json.dumps(sizes))
    store.log_inputs(run_id, [entities.DatasetInput(dataset)])
