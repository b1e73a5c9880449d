"""`run`, `connect` and `worker`: starts their parts, and stops them on a signal or a failure."""

import logging
import signal
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pkgutil import iter_modules

from jobledger import services
from jobledger.maintenance import rederive_if_revised
from jobledger.polling import pollers_of
from jobledger.schemas.errors import LedgerError
from jobledger.session import Session
from jobledger.store.sharing import try_lock

log = logging.getLogger(__name__)


def run(session: Session, *, once: bool) -> None:
    if try_lock(session.config.data / "sources-in-use.lock") is None:
        raise LedgerError(
            f"another jobledger is already reading sources into {session.config.data}"
        )
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    rederive_if_revised(session)
    pollers = pollers_of(session, once=once)
    reading = [partial(poller.run, stop) for poller in pollers]
    serving = [
        partial(import_module(f"{services.__name__}.{module.name}").run, session, stop, once)
        for module in iter_modules(services.__path__)
    ]
    if once:
        _run_all(reading, stop)
        _run_all(serving, stop)
    else:
        _run_all([*reading, *serving, stop.wait], stop)
    for poller in pollers:
        log.info(
            "%s: %d records, %d rejected, %d gaps",
            poller.label, poller.records, poller.rejects, poller.gaps,
        )  # fmt: skip
    if failed := [poller.label for poller in pollers if poller.failure]:
        raise LedgerError(f"could not read {', '.join(failed)}")


def _run_all(parts: list[Callable[[], object]], stop: threading.Event) -> None:
    errors: list[BaseException] = []

    def guarded(part: Callable[[], object]) -> None:
        try:
            part()
        except BaseException as error:
            errors.append(error)
            stop.set()

    threads = [threading.Thread(target=guarded, args=(part,), daemon=True) for part in parts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
