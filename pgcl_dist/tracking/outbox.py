"""Sends to the tracking store from a thread, in order, so that a slow or absent server holds nothing up."""

import threading
from collections import deque
from collections.abc import Callable

from pgcl_dist.console import say
from pgcl_dist.tracking.store import is_outage

SEND_EVERY_S = 2.0


class Outbox:
    def __init__(self, destination: str) -> None:
        self._destination = destination
        self._waiting: deque[Callable[[], object]] = deque()
        self._wake = threading.Event()
        self._is_closing = self._is_down = False
        self._thread = threading.Thread(target=self._keep_sending, name="pgcl-tracking", daemon=True)
        self._thread.start()

    def put(self, send: Callable[[], object]) -> None:
        self._waiting.append(send)

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        """Send what is left, giving up at the first failure."""
        self._is_closing = True
        self._wake.set()
        self._thread.join()
        if self._waiting:
            say(f"Warning: {self._destination} is still away, so it lacks the end of this run.")

    def _keep_sending(self) -> None:
        is_last_round = False
        while not is_last_round:
            self._wake.wait(SEND_EVERY_S)
            self._wake.clear()
            is_last_round = self._is_closing
            self._send_waiting(len(self._waiting))

    def _send_waiting(self, count: int) -> None:
        for _ in range(count):
            try:
                self._waiting[0]()
            except Exception as error:  # nothing that goes wrong with tracking may stop the work
                if is_outage(error):
                    if not self._is_down:
                        say(
                            f"Warning: {self._destination} does not answer. Work goes on; logging will retry."
                        )
                    self._is_down = True
                    return
                say(f"Warning: {self._destination} refused a record: {error}")
            self._waiting.popleft()
            self._is_down = False
