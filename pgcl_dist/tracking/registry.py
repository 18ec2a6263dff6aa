"""Encoders by their MLflow address: `runs:/ID/encoder`, `models:/NAME/VERSION` or `models:/NAME@ALIAS`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.utils.models import get_model_name_and_version

from pgcl_dist.config import TrackingConfig
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.files import digest_files
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.records import ENCODER_ARTIFACT, ENCODER_KEY
from pgcl_dist.tracking.store import client, is_outage, sqlite_file, tracking_uri


def download_encoder(address: str, config: TrackingConfig) -> Path:
    """A local folder with the encoder at `address`."""
    uri = tracking_uri(config)
    problem = f"Could not load {address} from MLflow at {without_secrets(uri)}"
    if (database := sqlite_file(uri)) and not database.is_file():
        raise PGCLError(f"{problem}: there is no such file. Point tracking.uri at the encoder's store.")
    store, source = client(config), address.rstrip("/")
    with TemporaryDirectory() as scratch:
        try:
            if source.startswith("models:"):
                # MLflow would look the name up in its global registry, not in ours.
                source = store.get_model_version_download_uri(*get_model_name_and_version(store, source))
            elif source.count("/") == 1:
                source += f"/{ENCODER_ARTIFACT}"
            folder = Path(download_artifacts(source, dst_path=scratch, tracking_uri=uri))
        except (MlflowException, OSError, TypeError, ValueError) as error:
            raise PGCLError(f"{problem}: {error}") from error
        if not folder.is_dir():
            raise PGCLError(f"{problem}: it is a file, not an encoder's folder.")
        key = digest_files(*sorted(path for path in folder.rglob("*") if path.is_file()))
        return cached_folder(
            "fetched", key, lambda target: shutil.copytree(folder, target, dirs_exist_ok=True)
        )


def register_encoder(folder: Path, key: str, run_id: str | None, config: TrackingConfig) -> None:
    """Make the encoder a version of `tracking.register_as`, once, and point the alias at it."""
    name, _, alias = str(config.register_as).partition("@")
    unreachable = f"Warning: MLflow does not answer, so {name} is not registered. Repeat the command later."
    if run_id is None:
        return say(unreachable)
    store = client(config)
    try:
        try:
            store.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        versions = list(store.search_model_versions(f"name = '{name}' and tags.`{ENCODER_KEY}` = '{key}'"))
        if not versions:
            # A copy of its own: training the run for more steps replaces the run's encoder.
            store.log_artifacts(run_id, str(folder), f"registered/{key}")
            source = f"{store.get_run(run_id).info.artifact_uri}/registered/{key}"
            versions = [store.create_model_version(name, source, run_id, tags={ENCODER_KEY: key})]
        if alias:
            store.set_registered_model_alias(name, alias, versions[0].version)
    except (MlflowException, OSError) as error:
        if not is_outage(error):
            raise PGCLError(f"MLflow refused to register {config.register_as}: {error}") from error
        return say(unreachable)
    say(
        f"Registered models:/{name}/{versions[0].version}"
        + (f" as models:/{name}@{alias}." if alias else ".")
    )
