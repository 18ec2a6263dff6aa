"""The many errors of a library's file reader, as one message."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import ParseError

from pgcl_dist.errors import PGCLError

_OF_BAD_FILES = (ValueError, TypeError, LookupError, OverflowError, OSError, EOFError, ParseError, zlib.error)


@contextmanager
def naming_damage(problem: str, *own_errors: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (*_OF_BAD_FILES, *own_errors)
    try:
        yield
    except PGCLError:
        raise
    except caught as error:
        cause = f"{error} is missing or not known" if isinstance(error, KeyError) else error
        raise PGCLError(f"{problem}: {cause}") from error
