"""Makes sure that the usage and alerts feeds each have one publisher, and sets its pace."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final

import orjson

from jobledger.activity import activity
from jobledger.feeds.news import heartbeats_matter, latest_blocks
from jobledger.feeds.stored import relay
from jobledger.session import Session
from jobledger.store.sharing import try_lock

# After a slow round, rest this many times as long, so that facts keep most of the machine.
_REST_FACTOR: Final = 10
_LONGEST_REST: Final = 60


@contextmanager
def sole_publisher(session: Session, feed: str) -> Iterator[bool]:
    """Whether no other thread or process with this data folder is publishing the feed."""
    lock = try_lock(session.config.data / f"{feed}-feed.lock")
    try:
        yield lock is not None
    finally:
        if lock is not None:
            os.close(lock)


class Pace:
    """Spaces rounds out, and leaves out those for which nothing has changed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._due = self._last_round = -math.inf
        self._mark: object = None

    @property
    def rest(self) -> float:
        return max(0, self._due - time.monotonic())

    def do(self, one_round: Callable[[], None]) -> None:
        started = time.monotonic()
        mark = self._store_mark()
        # Even with no news there may be a delivery to retry.
        if mark != self._mark or started - self._last_round > _LONGEST_REST:
            one_round()
            self._mark, self._last_round = mark, started
        ended = time.monotonic()
        earned = min(_REST_FACTOR * (ended - started), _LONGEST_REST)
        self._due = ended + max(self._session.config.feeds.every_seconds, earned)

    def _store_mark(self) -> object:
        ledger = self._session.ledger
        blocks = latest_blocks(ledger)
        return blocks.get("ledger"), blocks.get("heartbeats") if heartbeats_matter(ledger) else None


def keep_publishing(
    session: Session,
    feed: str,
    stop: threading.Event,
    once: bool,
    begin: Callable[[], Callable[[], None]],
) -> None:
    """`begin` is called whenever this process takes the lead, and gives what does one round."""
    while not stop.is_set():
        with sole_publisher(session, feed) as is_sole:
            if is_sole and activity.leads():
                one_round, pace = begin(), Pace(session)
                while not stop.is_set() and activity.leads():
                    pace.do(one_round)
                    if once:
                        return
                    stop.wait(pace.rest)
            elif once and not activity.leads():
                return
        stop.wait(1)


def relay_to_kafka(session: Session, feed: str) -> None:
    def deliver(messages: list[dict[str, Any]]) -> None:
        session.kafka.publish(feed, [(it["key"], orjson.dumps(it)) for it in messages])

    if session.config.kafka:
        relay(session.ledger, feed, f"topic {session.config.kafka.prefix}.{feed}", deliver)
