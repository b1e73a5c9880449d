"""Notices a partition that has messages but delivers none, and gets it going again."""

import time
from typing import Final

from jobledger import metrics
from jobledger.streams.kafka import StuckError
from jobledger.streams.kafka.app import FaustApp
from jobledger.streams.kafka.intake import Hole, Intake
from jobledger.streams.kafka.sink import KafkaSink
from jobledger.streams.kafka.topics import FACTS

INTERVAL: Final = 2
# Rounds in a row, with Kafka answering. Not seconds: a process that was frozen is not stuck.
MAX_STALLED_ROUNDS: Final = 15
MAX_UNREADY_ROUNDS: Final = 45


class Watchdog:
    def __init__(self, sink: KafkaSink, app: FaustApp, intake: Intake) -> None:
        self._sink, self._app, self._intake = sink, app, intake
        self._stalls: dict[int, tuple[int, int]] = {}  # by partition: at which offset, and rounds
        self._unready = self._restored = 0

    def look(self) -> None:
        stalls, unready = self._stalls, self._unready
        self._stalls, self._unready = {}, 0  # an outage starts the counts again
        expected = dict(self._intake.expected)
        extents = self._sink.extents(FACTS)
        stored = self._intake.stored
        metrics.set_lag({it: max(0, extents[it].stop - offset) for it, offset in stored.items()})
        if failure := self._app.failure():
            raise StuckError(repr(failure))
        if not self._app.ready.is_set():
            self._unready = 0 if self._app.restored > self._restored else unready + 1
            self._restored = self._app.restored
            if self._unready > MAX_UNREADY_ROUNDS + self._sink.settings.session_timeout:
                raise StuckError("it does not get through the rebalance")
            return
        self._app.commit()
        for partition, offset in expected.items():
            if offset != extents[partition].stop and not self._intake.is_full:
                before, rounds = stalls.get(partition, (None, 0))
                rounds = rounds + 1 if offset == before else 0
                self._stalls[partition] = offset, rounds
                if rounds > MAX_STALLED_ROUNDS:
                    raise StuckError(f"partition {partition} delivers nothing")
                if rounds % 4 == 1 or offset < extents[partition].start:
                    self._get_going(partition, offset, extents[partition])

    def _get_going(self, partition: int, offset: int, extent: range) -> None:
        """Asks Kafka, past Faust, which message comes next."""
        loss = ""
        if offset < extent.start:
            loss = f"Kafka's retention removed {extent.start - offset:,} unread messages"
        elif offset > extent.stop:
            loss = "Kafka has lost messages that it had acknowledged"
        rest = extent if loss else range(offset, extent.stop)
        found = self._sink.fetch(FACTS, {partition: rest} if rest else {}, limit=1)
        following = found[0].offset if found else extent.stop
        if following != offset:
            is_dated = found and offset < extent.start
            until = found[0].timestamp if is_dated else time.time_ns() // 1_000_000
            self._intake.offer(Hole(partition, following - 1, loss, until), offset)
        if self._intake.expected.get(partition) == following:
            self._app.seek(partition, following)
