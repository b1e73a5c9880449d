"""Polls the configured sources, and saves each position once its facts are durable."""

import logging
import threading
from collections.abc import Callable
from typing import Final

from jobledger.connectors.base import Context, SourceSettings, Stream, sibling_module
from jobledger.metrics import StreamMetrics
from jobledger.naming import SourceNames
from jobledger.retrying import OUTAGES, Retrier
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import LedgerError
from jobledger.session import Session
from jobledger.statefiles import position_file, read_state, write_state

log = logging.getLogger(__name__)

MAX_RETRY_DELAY: Final = 30


class Poller:
    def __init__(
        self, session: Session, names: SourceNames, source: str, stream: Stream, once: bool
    ) -> None:
        self.label = f"{source} ({stream.name})"
        self.failure: str | None = None
        self.records = self.rejects = self.gaps = 0
        self._session, self._names, self._stream, self._once = session, names, stream, once
        self._position_file = position_file(session.config.data, source, stream.name)
        self._position = read_state(self._position_file)
        self._metrics = StreamMetrics(source, stream.name)
        self._said: set[str] = set()
        self._identity: str | None = None

    def run(self, stop: threading.Event) -> None:
        max_delay = min(MAX_RETRY_DELAY, 5 + self._stream.interval)
        retrier = Retrier(self.label, stop, once=self._once, max_delay=max_delay)
        try:
            while not stop.is_set() and retrier.persist(lambda: self._poll(stop)):
                if self._once:
                    return
                stop.wait(self._stream.interval)
        except (LedgerError, OSError) as error:
            self.failure = str(error)
            self._metrics.stopped()
            log.error("%s stopped: %s", self.label, error)

    def _poll(self, stop: threading.Event) -> None:
        try:
            for batch, position in self._stream.poll(self._position):
                self._hand_on(batch)
                if position != self._position:
                    write_state(self._position_file, position)
                    self._position = position
                self._tell(batch)
                if stop.is_set():
                    return
        except OUTAGES:
            self._metrics.retrying()
            raise
        self._metrics.polled()

    def _hand_on(self, batch: Batch) -> None:
        if batch.identity and batch.identity != self._identity:
            self._names.claim(batch.scheduler, batch.source, batch.identity)
            self._identity = batch.identity
        if batch.facts or batch.coverage or batch.gaps or batch.rejects:
            self._session.send([batch])

    def _tell(self, batch: Batch) -> None:
        self._metrics.read(batch)
        self.records += batch.records
        self.rejects += len(batch.rejects)
        self.gaps += len(batch.gaps)
        for gap in batch.gaps:
            log.warning("%s: gap: %s", self.label, gap.reason)
        for note in set(batch.notes) - self._said:
            log.info("%s: %s", self.label, note)
            self._said.add(note)


def pollers_of(session: Session, *, once: bool) -> list[Poller]:
    names = SourceNames(session)
    context = Context(once, session.config.zone)
    pollers = []
    for settings in session.config.sources:
        streams: Callable[[SourceSettings, Context], list[Stream]]
        streams = sibling_module(settings, "live").streams
        pollers += [
            Poller(session, names, settings.name, stream, once)
            for stream in streams(settings, context)
        ]
    return pollers
