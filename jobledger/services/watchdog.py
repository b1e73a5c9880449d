"""Runs the watchdog, and sends its alerts on."""

import threading

from jobledger.feeds.publishing import keep_publishing, relay_to_kafka
from jobledger.session import Session


def run(session: Session, stop: threading.Event, once: bool) -> None:
    if session.config.watchdog is None:
        return
    from jobledger.watchdog import raise_alerts
    from jobledger.watchdog.webhook import Webhook

    webhook = Webhook(session.config.watchdog, stop)

    def one_round() -> None:
        raise_alerts(session.ledger, session.config)
        relay_to_kafka(session, "alerts")
        webhook.catch_up(session.ledger)

    keep_publishing(session, "alerts", stop, once, lambda: one_round)
