"""Makes sure that the usage and alerts feeds each have one publisher, and sets its pace."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final

import orjson

from jobledger.activity import activity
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


def rest_after(session: Session, started: float) -> float:
    took = time.monotonic() - started
    return max(session.config.feeds.every_seconds, min(_REST_FACTOR * took, _LONGEST_REST))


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
                one_round = begin()
                while not stop.is_set() and activity.leads():
                    started = time.monotonic()
                    one_round()
                    if once:
                        return
                    stop.wait(rest_after(session, started))
            elif is_sole and once:
                return  # another worker leads
        stop.wait(1)


def relay_to_kafka(session: Session, feed: str) -> None:
    def deliver(messages: list[dict[str, Any]]) -> None:
        session.kafka.publish(feed, [(it["key"], orjson.dumps(it)) for it in messages])

    if session.config.kafka:
        relay(session.ledger, feed, f"topic {session.config.kafka.prefix}.{feed}", deliver)
