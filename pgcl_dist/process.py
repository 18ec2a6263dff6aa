"""Settings of the whole process, changed for one block only: the process may be someone else's program."""

import logging
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

_IMPORTED_BY = os.getpid()


def is_forked() -> bool:
    """Whether this process is a fork of one that had loaded our code, and so has lost that one's threads."""
    return os.getpid() != _IMPORTED_BY


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Touches only these variables, since other threads may be reading the rest."""
    with ExitStack() as stack:
        for name, value in variables.items():
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield


@contextmanager
def log_level(name: str, level: int | str) -> Iterator[None]:
    logger = logging.getLogger(name)
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(level)
        yield


@contextmanager
def keeping_handler(number: signal.Signals) -> Iterator[None]:
    """Takes back the handler that a library installs in the block. Only the main thread can have one."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, number, signal.getsignal(number))
        yield
