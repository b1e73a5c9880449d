"""Deletes old jobs once a day, if the config has `keep_days`."""

import logging
import threading
from typing import Final

from jobledger.activity import activity
from jobledger.schemas.times import DAY, now_ms
from jobledger.session import Session
from jobledger.store.migrations import read_state, write_state

log = logging.getLogger(__name__)

_LOOK_SECONDS: Final = 60


def run(session: Session, stop: threading.Event, once: bool) -> None:
    if (days := session.config.keep_days) is None:
        return
    from jobledger.operations.retention import expire

    engine = session.ledger.engine
    while not stop.is_set():
        before = (now_ms() // DAY - days) * DAY
        if activity.leads() and before > int(read_state(engine).get("expired before", 0)):
            log.info("keep_days: deleted %d jobs", expire(session, before))
            write_state(engine, {"expired before": str(before)})
        if once:
            return
        stop.wait(_LOOK_SECONDS)
