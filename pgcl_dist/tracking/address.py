"""Where runs are kept, and whether anything is there. Loads no MLflow."""

import os
from http.client import HTTPException
from pathlib import Path
from ssl import SSLError
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import urlopen

from pgcl_dist.config import TrackingConfig
from pgcl_dist.storage.jobs import lasting_path
from pgcl_dist.storage.remote import without_secrets

SQLITE = "sqlite:///"
TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
PROBE_SECONDS = 3


def named_uri(config: TrackingConfig) -> str | None:
    return config.uri or os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri(config: TrackingConfig) -> str:
    """The store's address, the same from any working directory."""
    uri = named_uri(config) or f"{SQLITE}mlflow.db"
    if uri.startswith(SQLITE):
        return f"{SQLITE}{lasting_path(uri.removeprefix(SQLITE))}"
    return uri


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def is_server(uri: str) -> bool:
    return urlsplit(uri).scheme in ("http", "https")


def is_away(uri: str) -> bool:
    """Whether it is a server that does not answer at once. MLflow would take half a minute to say so."""
    if not is_server(uri):
        return False
    try:
        seconds = float(os.environ.get(TIMEOUT) or PROBE_SECONDS)
        urlopen(f"{without_secrets(uri).rstrip('/')}/health", timeout=seconds).close()
    except HTTPError as refusal:
        refusal.close()
    except URLError as error:
        return not isinstance(error.reason, SSLError)  # MLflow may know a certificate that we do not
    except (OSError, HTTPException):
        return True
    return False
