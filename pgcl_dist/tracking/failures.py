"""What an error from MLflow means. It calls nearly all of them internal errors, so the cause is dug out."""

import re
import ssl
from collections.abc import Iterator
from http import HTTPStatus

import urllib3.exceptions as transport

from pgcl_dist.tracking.library import MlflowException

MAX_LENGTH = 400
NO_ANSWER = ConnectionError, transport.MaxRetryError, transport.ProtocolError, transport.TimeoutError
LOGIN = "If it needs a login, set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD."
WEB_PAGE = f"a web page answered in MLflow's place, such as a login page. Check tracking.uri. {LOGIN}"
REFUSALS: dict[int | None, str] = {
    HTTPStatus.UNAUTHORIZED: f"access is denied (HTTP 401). {LOGIN}",
    HTTPStatus.FORBIDDEN: f"access is denied (HTTP 403). {LOGIN}",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "it is too large for the server or its proxy (HTTP 413).",
}


def is_outage(error: BaseException) -> bool:
    """Whether asking again later may succeed, unlike after a refusal."""
    if _tls_error(error) or _is_web_page(error):
        return False
    if any(isinstance(cause, NO_ANSWER) for cause in _causes(error)):
        return True
    status = _status(error) or 0
    return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def reason(error: BaseException) -> str:
    """One line with no password in it, to follow a colon."""
    if cause := _tls_error(error):
        return f"TLS failed ({cause}). MLFLOW_TRACKING_SERVER_CERT_PATH names a certificate to trust."
    if _is_web_page(error):
        return WEB_PAGE
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed. Run `pip install {error.name}`."
    if refusal := REFUSALS.get(_status(error)):
        return refusal
    text = re.sub(r"://[^/\s]*@", "://", " ".join(str(error).split()))
    return text[:MAX_LENGTH].rstrip(".") + "."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__ or error.__cause__


def _tls_error(error: BaseException) -> ssl.SSLError | None:
    dropped = ssl.SSLEOFError | ssl.SSLZeroReturnError
    return next(
        (c for c in _causes(error) if isinstance(c, ssl.SSLError) and not isinstance(c, dropped)), None
    )


def _is_web_page(error: BaseException) -> bool:
    return "not in a valid JSON format" in str(error) or type(error).__name__ == "JSONDecodeError"


def _status(error: BaseException) -> int | None:
    # A status that MLflow has no code for, and that of a refused upload, is in the text only.
    if found := re.search(
        r"(?:failed with error code |^)(\d{3}) (?:!=|Client Error|Server Error)", str(error)
    ):
        return int(found[1])
    if isinstance(error, MlflowException) and not isinstance(error.__context__, OSError):
        return error.get_http_status_code()
    return None  # no answer was read, as after a bad address or a loop of redirects
