"""Encoders by their MLflow address: `runs:/ID/encoder`, `models:/NAME/VERSION` or `models:/NAME@ALIAS`."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pgcl_dist.config import TrackingConfig
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest_files
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.address import sqlite_file, tracking_uri
from pgcl_dist.tracking.artifacts import upload_folder
from pgcl_dist.tracking.failures import is_outage, reason
from pgcl_dist.tracking.library import (
    MlflowClient,
    MlflowException,
    get_model_name_and_version,
    mlflow,
    our_settings,
    transfer_timeout,
)
from pgcl_dist.tracking.run import ENCODER_ARTIFACT, ENCODER_KEY, ENCODER_RECEIPT, INCOMPLETE
from pgcl_dist.tracking.store import client


@our_settings
def download_encoder(address: str, config: TrackingConfig) -> tuple[Path, str]:
    """A local folder with the encoder at `address`, and the run that logged it."""
    uri = tracking_uri(config)
    problem = f"Could not load {address} from MLflow at {without_secrets(uri)}"
    if (database := sqlite_file(uri)) and not database.is_file():
        raise PGCLError(f"{problem}: there is no such file. Point tracking.uri at the encoder's store.")
    store = client(config)
    with TemporaryDirectory() as scratch:
        try:
            source, run_id = _source(store, address.rstrip("/"))
            with transfer_timeout:
                folder = Path(mlflow.artifacts.download_artifacts(source, dst_path=scratch, tracking_uri=uri))
        except Exception as error:  # each cloud's library has its own
            raise PGCLError(f"{problem}: {reason(error)}") from error
        if not folder.is_dir():
            raise PGCLError(f"{problem}: it is a file, not an encoder's folder.")
        key = digest_files(*sorted(path for path in folder.rglob("*") if path.is_file()))
        copy = partial(shutil.copytree, folder, dirs_exist_ok=True)
        return cached_folder("fetched", key, copy), run_id


def _source(store: MlflowClient, address: str) -> tuple[str, str]:
    """Where the files of an address lie, and their run."""
    if address.startswith("models:"):
        # MLflow would look the name up in its global registry, not in ours.
        version = get_model_name_and_version(store, address)
        return store.get_model_version_download_uri(*version), str(store.get_model_version(*version).run_id)
    run_id, _, artifact = address.removeprefix("runs:").lstrip("/").partition("/")
    artifact = artifact or ENCODER_ARTIFACT
    if artifact == ENCODER_ARTIFACT and store.get_run(run_id).data.tags.get(ENCODER_RECEIPT) == INCOMPLETE:
        raise PGCLError("its upload did not finish. Repeat the command that trained it.")
    return f"runs:/{run_id}/{artifact}", run_id


def register_encoder(folder: Path, key: str, run_id: str | None, config: TrackingConfig) -> None:
    """Make the encoder a version of `tracking.register_as`, once, and point the alias at it."""
    # A copy of its own: training the run for more steps replaces the run's encoder.
    address = register_version(folder, f"registered/{key}", run_id, config, encoder_key=key)
    name, _, alias = str(config.register_as).partition("@")
    if address is None:
        say(f"Warning: MLflow does not answer, so {name} is not registered. Repeat the command later.")
    else:
        say(f"Registered {address}" + (f" as models:/{name}@{alias}." if alias else "."))


@our_settings
def register_version(
    folder: Path, artifact: str, run_id: str | None, config: TrackingConfig, encoder_key: str | None = None
) -> str | None:
    """The address of a new version of `register_as`, or of the one with this key. None if MLflow is away."""
    if run_id is None:
        return None
    store, (name, _, alias) = client(config), str(config.register_as).partition("@")
    tags = {ENCODER_KEY: encoder_key} if encoder_key else {}
    try:
        _create_model(store, name)
        query = f"name = '{name}' and tags.`{ENCODER_KEY}` = '{encoder_key}'"
        versions = list(store.search_model_versions(query)) if encoder_key else []
        if not versions:
            upload_folder(store, run_id, folder, artifact)
            source = f"{store.get_run(run_id).info.artifact_uri}/{artifact}"
            versions = [store.create_model_version(name, source, run_id, tags)]
        if alias:
            store.set_registered_model_alias(name, alias, versions[0].version)
    except Exception as error:  # each cloud's library has its own
        if is_outage(error):
            return None
        raise PGCLError(f"MLflow refused to register {config.register_as}: {reason(error)}") from error
    return f"models:/{name}/{versions[0].version}"


def _create_model(store: MlflowClient, name: str) -> None:
    try:
        store.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
