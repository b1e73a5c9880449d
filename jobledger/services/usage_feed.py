"""Keeps the usage feed up to date."""

import threading
from collections.abc import Callable

from jobledger.feeds.publishing import keep_publishing, relay_to_kafka
from jobledger.feeds.usage import UsagePublisher
from jobledger.session import Session


def run(session: Session, stop: threading.Event, once: bool) -> None:
    def begin() -> Callable[[], None]:
        publisher = UsagePublisher(session.ledger, session.config.feeds.usage_minutes, stop.is_set)

        def one_round() -> None:
            publisher.publish()
            relay_to_kafka(session, "usage")

        return one_round

    keep_publishing(session, "usage", stop, once, begin)
