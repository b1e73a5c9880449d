"""Metrics and health endpoints, if the config has a `[metrics]` section."""

import threading
from contextlib import suppress

from jobledger.schemas.errors import LedgerError
from jobledger.session import Session

WITH_CONNECT = True
REFRESH_SECONDS = 15.0


def run(session: Session, stop: threading.Event, once: bool) -> None:
    config = session.config
    if config.metrics is None or once:
        return
    from jobledger import metrics
    from jobledger.operations.gauges import LedgerGauges
    from jobledger.operations.probes import listening

    if config.kafka:
        metrics.expect("kafka")
    gauges = LedgerGauges(session.ledger, [source.name for source in config.sources])
    with listening(config.metrics.listen, gauges):
        while not stop.is_set():
            if config.has_ledger:
                # Whoever writes to the ledger logs the outage; the last reading grows stale.
                with suppress(LedgerError):
                    gauges.refresh()
            stop.wait(REFRESH_SECONDS)
