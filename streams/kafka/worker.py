"""A worker: Faust fills the intake, and one thread stores what is in it, cycle by cycle."""

import logging
import threading
import time
from functools import partial
from typing import Final

from jobledger.retrying import Retrier
from jobledger.store.ledger import Ledger
from jobledger.streams.kafka import watchdog
from jobledger.streams.kafka.app import FaustApp
from jobledger.streams.kafka.cycle import Cycle
from jobledger.streams.kafka.intake import Intake
from jobledger.streams.kafka.membership import Membership
from jobledger.streams.kafka.sink import KafkaSink
from jobledger.streams.kafka.table import OpenJobs

log = logging.getLogger(__name__)

# Every insert is a part that ClickHouse must merge, so cycles begin at least this far apart.
CYCLE_SECONDS: Final = 0.2


class Worker:
    def __init__(
        self, ledger: Ledger, sink: KafkaSink, stop: threading.Event, *, once: bool
    ) -> None:
        self._sink, self._stop = sink, stop
        self._retrier = partial(Retrier, stop=stop, once=once)
        self._intake = Intake()
        self._membership = Membership(ledger, sink)
        self._table = OpenJobs(ledger, sink)
        self._cycle = Cycle(ledger, sink, self._table, lambda: self._intake.assignment)
        self._app = FaustApp(sink.settings, self._intake, self._table, self._resume_at)
        self._started = threading.Event()

    def leads(self) -> bool:
        return 0 in self._intake.expected

    def wait_until_ready(self) -> bool:
        """False if stopped first."""
        while not (self._app.ready.wait(0.1) or self._stop.is_set()):
            pass
        return not self._stop.is_set()

    def run(self) -> None:
        """Until `stop`; then it stores what it has received. `watch` must run beside it."""
        if not self._retrier("worker").persist(self._membership.establish):
            return
        self._app.start(self._membership.ledger_id)
        self._started.set()
        storing = self._retrier("worker")
        try:
            while not self._stop.is_set():
                if not self._store_waiting(storing):
                    return
            self._intake.close(keep_waiting=True)
            self._store_waiting(storing)
        finally:
            self._app.stop()

    def watch(self) -> None:
        """Raises `StuckError`."""
        looking = self._retrier("worker's connection")
        dog = watchdog.Watchdog(self._sink, self._app, self._intake)
        while not self._stop.wait(watchdog.INTERVAL):
            if self._started.is_set():
                looking.persist(dog.look)

    def _store_waiting(self, retrier: Retrier) -> bool:
        """False if stopped during an outage."""
        with self._intake.cycle(timeout=0 if self._stop.is_set() else 0.5) as (assignment, items):
            if not items:
                return True
            next_cycle = time.monotonic() + CYCLE_SECONDS
            if not retrier.persist(partial(self._cycle.run, assignment, items)):
                return False
            self._intake.acknowledge(assignment, items)
        self._app.commit()
        if not self._intake.is_full:
            self._stop.wait(next_cycle - time.monotonic())
        return True

    def _resume_at(self, partitions: set[int]) -> dict[int, int]:
        offsets: dict[int, int] = {}
        retrier = self._retrier("worker")
        retrier.persist(lambda: offsets.update(self._membership.resume_at(partitions)))
        log.info("worker: owns partitions %s", sorted(partitions))
        return offsets
