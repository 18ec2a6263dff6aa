"""Sends to the tracking store from a thread, in order, so that a slow or absent server holds nothing up."""

import threading
from collections import deque
from collections.abc import Callable

from pgcl_dist.console import say
from pgcl_dist.tracking.failures import is_outage, reason

SEND_EVERY_S = 2.0


class Outbox:
    def __init__(self, destination: str, probe: Callable[[], object]) -> None:
        """`probe` is a request that fails only when the store takes nothing at all."""
        self.refused: set[str] = set()
        self._destination, self._probe = destination, probe
        self._warned: set[str] = set()
        self._waiting: deque[tuple[Callable[[], object], str]] = deque()
        self._wake = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._keep_sending, name="pgcl-tracking", daemon=True)
        self._thread.start()

    def put(self, send: Callable[[], object], what: str = "a record") -> None:
        self._waiting.append((send, what))

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        """Send what is left, giving up at the first failure."""
        self._is_closing = True
        self._wake.set()
        self._thread.join()
        if self._waiting:
            say(f"Warning: {self._destination} lacks the end of this run. Repeating the command sends it.")

    def _keep_sending(self) -> None:
        is_last_round = False
        while not is_last_round:
            self._wake.wait(SEND_EVERY_S)
            self._wake.clear()
            is_last_round = self._is_closing
            self._send_waiting(len(self._waiting))

    def _send_waiting(self, count: int) -> None:
        for _ in range(count):
            send, what = self._waiting[0]
            if _attempt(send):
                if error := _attempt(self._probe):
                    problem = (
                        "does not answer." if is_outage(error) else f"refuses all records: {reason(error)}"
                    )
                    return self._warn(f"{problem} Work goes on; logging will retry.")
                # A server can fail one record for good, and that must not hold back the others.
                if error := _attempt(send):
                    self.refused.add(what)
                    self._warn(f"refused {what}: {reason(error)} Repeating the command tries again.")
            self._waiting.popleft()

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            say(f"Warning: {self._destination} {problem}")


def _attempt(send: Callable[[], object]) -> Exception | None:
    try:
        send()
    except Exception as error:  # nothing that goes wrong with tracking may stop the work
        return error
    return None
