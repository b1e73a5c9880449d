"""Reads a feed from a cursor on, from Kafka or from the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import orjson

from jobledger.feeds import FEEDS
from jobledger.feeds.publishing import Pace, sole_publisher
from jobledger.feeds.stored import NOW, PAGE, Record, StoreReader
from jobledger.feeds.usage import UsagePublisher, saved_progress
from jobledger.schemas.errors import UsageError
from jobledger.session import Session
from jobledger.watchdog import raise_alerts


class Reader(Protocol):
    @property
    def cursor(self) -> str:
        """Resumes after all that was read."""

    def read(self, wait: float = 0) -> list[Record]:
        """The next page. Empty if the feed is read to its end, and stays so for `wait` seconds."""


@contextmanager
def open_feed(session: Session, feed: str, cursor: str | None = None) -> Iterator[Reader]:
    """From after `cursor`; from the beginning without one; from the end if it is `NOW`."""
    if feed not in FEEDS:
        raise UsageError(f"unknown feed {feed!r}: choose from {', '.join(FEEDS)}")
    if session.config.kafka:
        yield _TopicReader(session, feed, cursor)
    elif feed == "jobs" or session.config.clickhouse:
        yield StoreReader(session.ledger, feed, cursor)
    else:
        refresh = _StandIn(session, feed).publish
        if cursor == NOW:
            refresh()
        yield StoreReader(session.ledger, feed, cursor, refresh)


class _TopicReader:
    def __init__(self, session: Session, feed: str, cursor: str | None) -> None:
        self._kafka, self._feed = session.kafka, feed
        if cursor == NOW:
            self.cursor = self._kafka.end_cursor(feed)
        else:
            _, self.cursor = self._kafka.read(feed, cursor, limit=0)

    def read(self, wait: float = 0) -> list[Record]:
        values, self.cursor = self._kafka.read(self._feed, self.cursor, PAGE, wait)
        return [Record(cursor, orjson.loads(value)) for value, cursor in values]


class _StandIn:
    """Publishes for an embedded ledger while no `run` does, as after an `ingest`."""

    def __init__(self, session: Session, feed: str) -> None:
        self._session, self._feed = session, feed
        self._pace = Pace(session)

    def publish(self) -> None:
        if not self._pace.rest:
            with sole_publisher(self._session, self._feed) as is_sole:
                if is_sole:
                    self._pace.do(self._one_round)

    def _one_round(self) -> None:
        ledger, config = self._session.ledger, self._session.config
        if self._feed == "alerts":
            raise_alerts(ledger, config)
        else:
            # A reader may have been given no config, and must not change the interval.
            saved = saved_progress(ledger)
            UsagePublisher(ledger, saved.minutes if saved else config.feeds.usage_minutes).publish()
