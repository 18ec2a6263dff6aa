"""Tracking in a second process, which loads MLflow while the first one loads torch and does the work.

Both take seconds, and threads would take turns at them. Only the `pgcl` program does this: a longer program
loads MLflow once, and may not be safe to fork.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgcl_dist.config import TrackingConfig
from pgcl_dist.console import say
from pgcl_dist.tracking.address import is_new_store, sqlite_file, tracking_uri
from pgcl_dist.tracking.run import Run, TrialRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Ending = type[BaseException] | None


class Tracker:
    """The second process, as the first one sees it. It serves requests in the order that they were made."""

    current: "Tracker | None" = None

    def __init__(self, config: TrackingConfig) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(config, theirs, watched), name="pgcl-tracking"
        )
        self._process.start()
        theirs.close()
        watched.close()
        # From a thread, so that the work never waits, and Ctrl-C never cuts a message short.
        self._sender, self._keys, self._is_lost = ThreadPoolExecutor(1, "pgcl-tracking"), count(), False

    def __enter__(self) -> None:
        Tracker.current = self

    def __exit__(self, *_: object) -> None:
        """Every run has waited for its records by now, so the process is ended wherever it is."""
        Tracker.current, self._is_lost = None, True
        self._lifeline.close()
        self._process.join()
        self._sender.shutdown(cancel_futures=True)
        self._connection.close()

    def request(self, method: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The result of a method of `_Runs`, or None if the process is gone."""
        return self._sender.submit(self._exchange, method, arguments)

    @contextmanager
    def block(self, opening: Callable[..., Any], *arguments: Any) -> Iterator[tuple[int, Future[Any]]]:
        """A `with` block over there, which ends as this one does. Yields its key and its opening's result."""
        key, ending = next(self._keys), None
        opened = self.request(opening, key, *arguments)
        try:
            yield key, opened
        except BaseException as error:
            ending = Exception if isinstance(error, Exception) else KeyboardInterrupt
            raise
        finally:
            self.request(_Runs.leave, key, ending).result()
        opened.result()

    @contextmanager
    def tracked_run(self, config: TrackingConfig, *arguments: Any) -> Iterator[Run]:
        """Like `mlflow_run.tracked_run`. The work does not wait while a new sqlite store is made."""
        is_new = is_new_store(config)
        with self.block(_Runs.begin, config, *arguments) as (key, begun):
            if not is_new and begun.result() is None:
                yield Run()
            else:
                yield _RunApart(self, key, begun, is_new)

    def _exchange(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            self._connection.send((method, arguments))
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            if not self._is_lost:
                self._is_lost = True
                say(
                    "Warning: the process that logs to MLflow was ended. The command goes on without logging."
                )
            return None
        if error:
            raise error
        return result

    def _serve(self, config: TrackingConfig, connection: Connection, watched: Connection) -> None:
        """The life of the second process."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first one still has its runs to end
        self._connection.close()
        self._lifeline.close()
        runs = _Runs()
        threading.Thread(target=runs.exit_with, args=(watched,), daemon=True).start()
        with suppress(Exception):  # it comes again, and is reported, when a run begins
            runs.prepare(config)
        with suppress(EOFError, ConnectionError):
            while True:
                method, arguments = connection.recv()
                result, failure = None, None
                try:
                    result = method(runs, *arguments)
                except Exception as error:
                    failure = error
                connection.send((result, failure))
        os._exit(0)


class _Runs:
    """The runs that are open in the second process."""

    def __init__(self) -> None:
        self._runs: dict[int, Run] = {}
        self._blocks: dict[int, AbstractContextManager[Any]] = {}
        self._opening_store = threading.Lock()  # that may migrate it, which must not be cut short

    def exit_with(self, lifeline: Connection) -> None:
        """Ends this process when the first one closes its end, or dies."""
        lifeline.poll(None)
        with self._opening_store:
            os._exit(0)

    def prepare(self, config: TrackingConfig) -> None:
        """The slow part of a first request. It makes no store, since the command may yet be refused."""
        from pgcl_dist.tracking.mlflow_run import our_settings
        from pgcl_dist.tracking.store import client, load_sql_store

        if sqlite_file(tracking_uri(config)):
            with our_settings:
                load_sql_store()
                if not is_new_store(config):
                    with self._opening_store:
                        client(config)

    def begin(self, key: int, *arguments: Any) -> str | None:
        from pgcl_dist.tracking.mlflow_run import tracked_run

        self._runs[key] = Run()  # which is left to take the records, if the store refuses
        with self._opening_store:
            self._runs[key] = self._enter(key, tracked_run(*arguments))
        return self._runs[key].id

    def begin_receipt(self, key: int, run: int, *arguments: str) -> None:
        self._enter(key, self._runs[run].receipt(*arguments))

    def call(self, run: int, method: str, *arguments: Any) -> Any:
        return getattr(self._runs[run], method)(*arguments)

    def leave(self, key: int, ending: Ending) -> None:
        if block := self._blocks.pop(key, None):
            block.__exit__(ending, ending() if ending else None, None)

    def _enter(self, key: int, block: AbstractContextManager[Any]) -> Any:
        value = block.__enter__()
        self._blocks[key] = block
        return value


class _RunApart(Run):
    """Hands each call to the run in the second process."""

    def __init__(self, tracker: Tracker, key: int, begun: Future[str | None], is_new: bool) -> None:
        self._tracker, self._key, self._begun, self._is_new = tracker, key, begun, is_new

    @property
    def id(self) -> str | None:
        return self._begun.result()

    @property
    def is_beginning(self) -> bool:
        return not self._begun.done()

    def last_step(self, metric: str) -> int:
        return 0 if self._is_new else self._call("last_step", metric).result() or 0

    def has_tag(self, key: str, value: str) -> bool:
        return not self._is_new and bool(self._call("has_tag", key, value).result())

    def log_params(self, params: Mapping[str, object]) -> None:
        self._tell("log_params", {key: str(value) for key, value in params.items()})

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self._tell("log_metrics", {key: float(value) for key, value in metrics.items()}, step)

    def set_tags(self, tags: Mapping[str, object]) -> None:
        self._tell("set_tags", {key: str(value) for key, value in tags.items()})

    def log_dataset(self, tags: Mapping[str, object]) -> None:
        self._tell("log_dataset", dict(tags))

    def log_text(self, text: str, name: str) -> None:
        self._tell("log_text", text, name)

    def log_figure(self, figure: "Figure", name: str) -> None:
        self._tell("log_figure", figure, name)

    def log_folder(self, folder: Path, name: str) -> None:
        self._tell("log_folder", folder, name)

    def log_graph(self, folder: Path, files: Sequence[Path], key: str) -> None:
        self._tell("log_graph", folder, files, key)

    def log_trial(self, trial: TrialRecord) -> None:
        self._tell("log_trial", trial)

    @contextmanager
    def receipt(self, key: str, value: str) -> Iterator[None]:
        with self._tracker.block(_Runs.begin_receipt, self._key, key, value):
            yield

    def send_now(self) -> None:
        self._tell("send_now")

    def _call(self, method: str, *arguments: Any) -> Future[Any]:
        return self._tracker.request(_Runs.call, self._key, method, *arguments)

    def _tell(self, method: str, *arguments: Any) -> None:
        self._call(method, *arguments).add_done_callback(_warn_of_failure)


def _warn_of_failure(call: Future[Any]) -> None:
    if not call.cancelled() and (error := call.exception()):
        say(f"Warning: a record did not reach MLflow: {error}")
