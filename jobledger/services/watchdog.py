"""Runs the watchdog, and sends its alerts on."""

import logging
import threading
from contextlib import suppress
from typing import Any

from jobledger.feeds.publishing import keep_publishing, relay_to_kafka
from jobledger.feeds.stored import relay
from jobledger.schemas.errors import UnavailableError
from jobledger.session import Session

log = logging.getLogger(__name__)


class _StoppingError(Exception):
    pass


def run(session: Session, stop: threading.Event, once: bool) -> None:
    if session.config.watchdog is None:
        return
    from jobledger.watchdog import raise_alerts
    from jobledger.watchdog.webhook import post, webhook_address

    address = webhook_address(session.config.watchdog)
    is_failing = False

    def deliver(alerts: list[dict[str, Any]]) -> None:
        if stop.is_set():
            raise _StoppingError
        assert address
        post(address, alerts[0])

    def one_round() -> None:
        nonlocal is_failing
        raise_alerts(session.ledger, session.config)
        relay_to_kafka(session, "alerts")
        if address is None:
            return
        try:
            with suppress(_StoppingError):
                relay(session.ledger, "alerts", "the webhook", deliver, at_a_time=1)
            is_failing = False
        except UnavailableError as error:
            if not is_failing:
                log.warning("Alerts are kept for later: %s", error)
            is_failing = True

    keep_publishing(session, "alerts", stop, once, lambda: one_round)
