"""The libraries that only some imports need."""

from collections.abc import Iterator
from contextlib import contextmanager

from pgcl_dist.errors import PGCLError


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the import statements."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PGCLError(
            f"{purpose} needs {error.name}, which is not installed. "
            f"In pgcl_dist's folder, run: pip install '.[{extra}]'"
        ) from error
