"""Uploads to a run's artifacts."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.remote import is_remote, without_secrets
from pgcl_dist.tracking.failures import is_outage, reason
from pgcl_dist.tracking.library import MlflowClient, entities, transfer_timeout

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
