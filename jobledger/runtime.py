"""`run`, `connect` and `worker`: starts their parts, and stops them on a signal or a failure."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from jobledger import services
from jobledger.activity import activity
from jobledger.config import Config
from jobledger.maintenance import rederive_if_revised
from jobledger.polling import Poller, pollers_of
from jobledger.retrying import Retrier
from jobledger.schemas.errors import LedgerError
from jobledger.session import Session
from jobledger.store.sharing import try_lock
from jobledger.streams.kafka import StuckError

log = logging.getLogger(__name__)

type Parts = Sequence[Callable[[], object]]


def run(config: Config, *, reads: bool, stores: bool, once: bool) -> None:
    """A process `reads` sources, `stores` facts and runs the services, or both."""
    stop, signalled = threading.Event(), threading.Event()

    def drain(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait
        signalled.set()
        stop.set()

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGINT, drain)
    gc.set_threshold(100_000)  # facts form no cycles, and there are millions
    try:
        with Session(config) as session:
            Runtime(session, stop, once).run(reads=reads, stores=stores)
    except StuckError as error:
        if once:
            raise LedgerError(f"the worker cannot go on: {error}") from None
        if not signalled.is_set():
            # Faust cannot be started twice in a process. This needs no supervisor.
            log.warning("The worker cannot go on: %s; starting again", error)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


class Runtime:
    def __init__(self, session: Session, stop: threading.Event, once: bool) -> None:
        self._session, self._stop, self._once = session, stop, once
        self._errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []

    def run(self, *, reads: bool, stores: bool) -> None:
        pollers = self._pollers() if reads else []
        reading = [partial(poller.run, self._stop) for poller in pollers]
        serving = [
            partial(self._serve, module)
            for module in _services()
            if stores or getattr(module, "WITH_CONNECT", False)
        ]
        if self._session.config.kafka:
            activity.leads = lambda: False
        work = self._catch_up if self._once else self._keep_running
        self._join(self._start(partial(work, reading, serving, stores)))
        self._stop.set()
        self._join(self._threads)
        for poller in pollers:
            log.info(
                "%s: %d records, %d rejected, %d gaps",
                poller.label, poller.records, poller.rejects, poller.gaps,
            )  # fmt: skip
        if self._errors:
            raise self._errors[0]
        if failed := [poller.label for poller in pollers if poller.failure]:
            raise LedgerError(f"could not read {', '.join(failed)}")

    def _keep_running(self, reading: Parts, serving: Parts, stores: bool) -> None:
        self._start(*serving)  # first, so that health checks can tell why nothing else starts
        is_buffered = bool(self._session.config.kafka)
        if self._reach_kafka():
            if is_buffered:  # a source's files may rotate away while the ledger is down
                self._start(*reading)
            if stores and self._begin_storing() and not is_buffered:
                self._start(*reading)
        self._stop.wait()

    def _catch_up(self, reading: Parts, serving: Parts, stores: bool) -> None:
        if self._reach_kafka() and (not stores or self._begin_storing()):
            self._join(self._start(*reading))
            if stores:
                self._persist("Kafka", self._settle)
            if not self._stop.is_set():
                self._join(self._start(*serving))

    def _reach_kafka(self) -> bool:
        """A wrong login or partition count ends the command here."""
        return not self._session.config.kafka or self._persist("Kafka", self._session.kafka.check)

    def _begin_storing(self) -> bool:
        if not self._persist("ledger", partial(rederive_if_revised, self._session)):
            return False
        return not self._session.config.kafka or self._start_worker()

    def _pollers(self) -> list[Poller]:
        config = self._session.config
        if config.sources and try_lock(config.sources_lock) is None:
            raise LedgerError(f"another jobledger is already reading sources into {config.data}")
        return pollers_of(self._session, once=self._once)

    def _start_worker(self) -> bool:
        from jobledger.streams.kafka.worker import Worker

        worker = Worker(self._session.ledger, self._session.kafka, self._stop, once=self._once)
        activity.leads = worker.leads
        self._start(worker.run, worker.watch)
        return worker.wait_until_ready()

    def _settle(self) -> None:
        while not (self._session.settle() or self._stop.wait(0.2)):
            pass

    def _serve(self, service: ModuleType) -> None:
        name = service.__name__.rpartition(".")[2]
        self._persist(name, partial(service.run, self._session, self._stop, self._once))

    def _persist(self, label: str, work: Callable[[], object]) -> bool:
        return Retrier(label, self._stop, once=self._once).persist(work)

    def _start(self, *parts: Callable[[], object]) -> list[threading.Thread]:
        def guarded(part: Callable[[], object]) -> None:
            try:
                part()
            except BaseException as error:
                self._errors.append(error)
                self._stop.set()

        threads = [threading.Thread(target=guarded, args=(part,), daemon=True) for part in parts]
        for thread in threads:
            thread.start()
        self._threads += threads
        return threads

    @staticmethod
    def _join(threads: list[threading.Thread]) -> None:
        for thread in threads:
            # A signal that one of ClickHouse's threads receives would not end an untimed wait.
            while thread.is_alive():
                thread.join(0.25)


def _services() -> list[ModuleType]:
    return [
        import_module(f"{services.__name__}.{it.name}") for it in iter_modules(services.__path__)
    ]
