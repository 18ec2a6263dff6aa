"""Uploads to MLflow: a run's artifacts, and the graph that lets a logged encoder answer on any machine.

A graph is stored once, beside the runs of its experiment, as `graphs/KEY`. Deleting a run leaves it there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from pgcl_dist.config import TrackingConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.remote import is_remote, without_secrets
from pgcl_dist.tracking.failures import is_outage, reason
from pgcl_dist.tracking.library import (
    ArtifactRepository,
    MlflowClient,
    entities,
    get_artifact_repository,
    our_settings,
    transfer_timeout,
)
from pgcl_dist.tracking.run import GRAPH_RECEIPT, INCOMPLETE
from pgcl_dist.tracking.store import client, sqlite_file, tracking_uri

WRITE_CHECK = "write-check.txt"


@transfer_timeout
def upload_folder(store: MlflowClient, run_id: str, folder: Path, name: str) -> None:
    """Looks for the files afterwards, since MLflow takes a login page for the answer to an upload."""
    store.log_artifacts(run_id, str(folder), name)
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    for file in missing_files(partial(store.list_artifacts, run_id), name, folder, files):
        raise PGCLError(f"{name}/{file} did not arrive. A proxy or a login page may have taken the upload.")


def missing_files(
    list_artifacts: Callable[[str], list[entities.FileInfo]], name: str, folder: Path, files: Sequence[Path]
) -> list[Path]:
    """Those `files` of `folder` that the artifact folder `name` lacks, or has in another size."""
    parents = {Path(name, file).parent.as_posix() for file in files}
    sizes = {Path(info.path): info.file_size for parent in parents for info in list_artifacts(parent)}
    return [file for file in files if sizes.get(Path(name, file)) != (folder / file).stat().st_size]


def check_bucket(store: MlflowClient, run: entities.RunInfo) -> None:
    """Where artifacts go to a bucket, this process writes them itself, with its own library and keys."""
    address = run.artifact_uri
    if not is_remote(address) or urlsplit(address).scheme in ("file", "http", "https", "mlflow-artifacts"):
        return
    try:
        store.log_text(run.run_id, "Shows, before the work starts, that artifacts can be kept.", WRITE_CHECK)
        store.list_artifacts(run.run_id)
    except Exception as error:  # each cloud's library has its own
        if not is_outage(error):
            raise PGCLError(
                f"MLflow keeps artifacts at {without_secrets(address)}, and this process cannot write there: "
                f"{reason(error)} Give it the library and the credentials (for S3, boto3 and AWS_*), or use "
                "an experiment whose artifacts go through the server."
            ) from error


@dataclass(frozen=True)
class LoggedGraph:
    """The place of one graph among the artifacts of an experiment."""

    store: MlflowClient
    experiment_id: str
    key: str

    @classmethod
    def of_run(cls, run_id: str, config: TrackingConfig) -> "LoggedGraph | None":
        """The graph that went with a run. None if none did, or the store lacks the run or does not answer."""
        if (database := sqlite_file(tracking_uri(config))) and not database.is_file():
            return None
        with our_settings:
            try:
                store = client(config)
                run = store.get_run(run_id)
            except Exception:  # the caller then says that the graph is missing
                return None
        key = run.data.tags.get(GRAPH_RECEIPT, INCOMPLETE)
        return None if key == INCOMPLETE else cls(store, run.info.experiment_id, key)

    @transfer_timeout
    def upload(self, folder: Path, files: Sequence[Path]) -> None:
        """Send those `files` of the store in `folder` that are not there yet."""
        artifacts = self._artifacts()
        for file in missing_files(artifacts.list_artifacts, self._path, folder, files):
            artifacts.log_artifact(str(folder / file), Path(self._path, file).parent.as_posix())
        for file in missing_files(artifacts.list_artifacts, self._path, folder, files):
            raise PGCLError(f"{file} did not arrive. A proxy or a login page may have taken the upload.")

    def download(self) -> Path:
        """The store's folder in the cache."""

        def fill(folder: Path) -> None:
            try:
                with our_settings, transfer_timeout:
                    fetched = Path(self._artifacts().download_artifacts(self._path, str(folder)))
            except Exception as error:  # each cloud's library has its own
                address = without_secrets(self.store.tracking_uri)
                raise PGCLError(
                    f"Could not load the graph from MLflow at {address}: {reason(error)}"
                ) from error
            for entry in fetched.iterdir():
                entry.rename(folder / entry.name)
            fetched.rmdir()
            fetched.parent.rmdir()

        return cached_folder("fetched", self.key, fill)

    @property
    def _path(self) -> str:
        return f"graphs/{self.key}"

    def _artifacts(self) -> ArtifactRepository:
        location = self.store.get_experiment(self.experiment_id).artifact_location
        return get_artifact_repository(location, self.store.tracking_uri)
