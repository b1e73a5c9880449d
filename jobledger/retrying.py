"""Waits out an outage, and says why once."""

import logging
import threading
from collections.abc import Callable
from typing import Final

from jobledger.schemas.errors import UnavailableError
from jobledger.store.engine import QueryError

log = logging.getLogger(__name__)

# A refused statement is among them because what causes it, such as a missing grant, gets repaired.
OUTAGES: Final = (UnavailableError, QueryError, OSError)
TRIES_WHEN_ONCE: Final = 3


class Retrier:
    def __init__(
        self, label: str, stop: threading.Event, *, once: bool, max_delay: float = 5
    ) -> None:
        """With `once`, somebody is waiting for the command: it gives up after a few tries."""
        self._label, self._stop, self._once, self._max_delay = label, stop, once, max_delay
        self._failures = 0

    def persist(self, work: Callable[[], object]) -> bool:
        """Repeat `work` until it succeeds. False if stopped first."""
        while True:
            try:
                work()
            except OUTAGES as error:
                if self._once and self._failures + 1 >= TRIES_WHEN_ONCE:
                    raise
                self.failed(error)
                if self._stop.wait(min(self._max_delay, 0.125 * 2 ** min(self._failures, 10))):
                    return False
            else:
                self.succeeded()
                return True

    def failed(self, error: Exception) -> None:
        if not self._failures:
            log.warning("%s: %s; trying again", self._label, error)
        self._failures += 1

    def succeeded(self) -> None:
        if self._failures:
            log.info("%s: working again", self._label)
        self._failures = 0
