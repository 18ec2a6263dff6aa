"""Where runs are kept, and whether anything is there. Loads no MLflow."""

import os
from http.client import HTTPException
from pathlib import Path
from ssl import SSLError
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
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
    if not uri.startswith(SQLITE):
        return uri
    folder, slash, rest = uri.removeprefix(SQLITE).rpartition("/")
    name, mark, options = rest.partition("?")
    path, as_typed = (lasting_path(text + slash + unquote(name)) for text in (unquote(folder), folder))
    # An address is a URL, but people paste a folder's name into it as it is, and that may hold a `%20`.
    if not path.is_file() and as_typed.parent.is_dir():
        path = as_typed
    return sqlite_uri(path) + mark + options


def sqlite_uri(path: Path) -> str:
    """Only the two characters that SQLAlchemy would misread are escaped, so the address stays legible."""
    return SQLITE + str(path).replace("%", "%25").replace("?", "%3F")


def sqlite_file(uri: str) -> Path | None:
    """The file of an address that `tracking_uri` returned, if it names one."""
    return Path(unquote(uri.removeprefix(SQLITE).partition("?")[0])) if uri.startswith(SQLITE) else None


def is_new_store(config: TrackingConfig) -> bool:
    """Whether it is a sqlite file that has yet to be made, in a place where it can be."""
    if (database := sqlite_file(tracking_uri(config))) is None:
        return False
    nearest = next(filter(os.path.exists, (database.absolute(), *database.absolute().parents)))
    return nearest != database.absolute() and nearest.is_dir() and os.access(nearest, os.W_OK)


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
