"""The Faust app: group membership, the agent and the table's recovery.

Everything that touches private parts of Faust is here, and depends on its exact version.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

import faust
import uvloop
from aiokafka import OffsetAndMetadata, TopicPartition, errors
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread

from jobledger.config.kafka import KafkaSettings
from jobledger.schemas.kafka_access import security_options
from jobledger.streams.kafka.intake import Intake, Message
from jobledger.streams.kafka.table import OpenJobs
from jobledger.streams.kafka.topics import FACTS, OPEN_JOBS, topic_name

CLIENT_ID_PREFIX: Final = "jobledger-worker-"  # the ledger's id follows
_FETCH_WAIT_MS: Final = 250  # Faust's fixed 1500 can hold up one partition behind the others
_PATIENCE: Final = 5


class FaustApp:
    """Runs in a thread of its own, and fills `intake`. Its methods are for other threads."""

    def __init__(
        self,
        settings: KafkaSettings,
        intake: Intake,
        open_jobs: OpenJobs,
        resume_at: Callable[[set[int]], dict[int, int]],
    ) -> None:
        for library in ("faust", "mode", __name__):  # Faust logs our subclasses under our name
            logging.getLogger(library).setLevel(logging.CRITICAL)
        self.ready = threading.Event()  # set while it has an assignment, and has recovered it
        self.restored = 0  # changelog records read
        self._settings, self._resume_at = settings, resume_at
        self._ledger_id = ""
        self._intake, self._open_jobs = intake, open_jobs
        self._facts, self._changelog = topic_name(settings, FACTS), topic_name(settings, OPEN_JOBS)
        self._committed: dict[int, int] = {}
        self._error: BaseException | None = None
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)
        self._app: Any = None

    def start(self, ledger_id: str) -> None:
        self._ledger_id = ledger_id
        threading.Thread(target=self._run, name="faust", daemon=True).start()

    def failure(self) -> BaseException | None:
        """Faust never looks at its coordinator's errors, and would sit idle for ever."""
        if self._error or not self._app:
            return self._error
        coordinator = getattr(self._consumer, "_coordinator", None)
        return self._app._crash_reason or getattr(coordinator, "_pending_exception", None)

    def commit(self) -> None:
        """Without waiting. One that fails costs a replay at most, and is made up for later."""
        if self._intake.stored != self._committed:
            asyncio.run_coroutine_threadsafe(self._commit(), self._loop)

    def seek(self, partition: int, offset: int) -> None:
        asyncio.run_coroutine_threadsafe(self._seek({partition: offset}), self._loop)

    def stop(self) -> None:
        """Commits, and leaves the group so that the others take over at once."""
        self.ready.clear()
        if self._consumer is not None:
            with suppress(Exception):
                asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result(_PATIENCE)
        # Not `app.stop()`, which waits for a broker without limit.
        self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def _consumer(self) -> Any:
        """aiokafka's, which lives in yet another thread."""
        return self._app and self._app._consumer and self._app._consumer._thread._consumer

    def _run(self) -> None:
        asyncio.set_event_loop(self._loop)
        try:
            self._loop.run_until_complete(self._start())
            self._loop.run_forever()
        except BaseException as error:
            self._error = error

    async def _start(self) -> None:
        settings = self._settings
        app = faust.App(
            settings.prefix,
            broker=[f"kafka://{server}" for server in settings.bootstrap_servers],
            broker_client_id=CLIENT_ID_PREFIX + self._ledger_id,
            broker_credentials=_credentials(settings),
            broker_session_timeout=settings.session_timeout,
            broker_heartbeat_interval=min(1, settings.session_timeout / 4),
            broker_request_timeout=settings.session_timeout + 70,  # a rebalance may take 60
            broker_max_poll_interval=1e6,  # no other worker could store what this one cannot
            consumer_auto_offset_reset="earliest",
            consumer_max_fetch_size=256 << 10,
            # A broker that is starting lists no partitions, and Faust then assigns none until it
            # asks again: by default five minutes later.
            consumer_metadata_max_age_ms=5000,
            key_serializer="raw",
            value_serializer="raw",
            store="memory://",
            stream_recovery_delay=0,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            topic_partitions=settings.partitions,
            web_enabled=False,
        )
        app._create_directories = lambda: None  # nothing is kept on disk
        app.transport.Consumer = self._consumer_class()
        table = app.Table(OPEN_JOBS, changelog_topic=app.topic(self._changelog, acks=False))
        table.data.data = self._open_jobs.rows
        table.apply_changelog_batch = lambda _: None  # `_sift` has done that
        # Without acks Faust commits nothing, not even for an agent that fails.
        app.agent(app.topic(self._facts, acks=False), name="facts")(self._agent)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_rebalance_complete.connect(self._on_recovered)
        app.finalize()
        self._app = app
        await app.start()

    async def _agent(self, stream: Any) -> None:
        async for event in stream.events():
            it = event.message
            self._intake.offer(Message(it.partition, it.offset, it.value or b""), it.offset)

    async def _on_revoked(self, *_: object, **__: object) -> None:
        self.ready.clear()
        self._intake.close()
        await asyncio.to_thread(self._intake.wait_for_cycle, _PATIENCE)
        await self._commit()
        self._intake.assign({})

    async def _on_recovered(self, *_: object, **__: object) -> None:
        # Faust lets input flow before it seeks, and then clears its queues.
        self._app.consumer.stop_flow()
        rebalances = self._app.rebalancing_count
        owned = {it.partition for it in self._app.consumer.assignment() if it.topic == self._facts}
        try:
            offsets = await asyncio.to_thread(self._resume_at, owned)
        except Exception as error:
            self._error = error
            return
        if rebalances == self._app.rebalancing_count:
            self._open_jobs.keep_only(owned)
            self._intake.assign(offsets)
            self._committed = {}
            await self._commit()
            await self._seek(offsets)
            self.ready.set()

    async def _commit(self) -> None:
        stored = self._intake.stored
        offsets = {
            TopicPartition(self._facts, partition): OffsetAndMetadata(offset, self._ledger_id)
            for partition, offset in stored.items()
        }
        with suppress(errors.KafkaError, TimeoutError):
            if offsets:
                commit = self._consumer.commit(offsets)
                await self._in_consumer_thread(asyncio.wait_for(commit, _PATIENCE))
            self._committed = stored

    async def _seek(self, offsets: dict[int, int]) -> None:
        with suppress(errors.KafkaError, TimeoutError):  # the partition has gone to another worker
            await self._app.consumer.seek_wait({TP(self._facts, p): o for p, o in offsets.items()})

    async def _stop(self) -> None:
        await self._commit()
        await self._app._fetcher.stop()
        await self._in_consumer_thread(self._consumer.stop())

    async def _in_consumer_thread(self, work: Any) -> None:
        loop = self._app.consumer._thread.thread_loop
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    def _sift(self, records: dict[Any, list[Any]]) -> dict[Any, list[Any]]:
        """Applies the changelog in bulk. Faust needs the last record only, to see its progress."""
        for partition, some in records.items():
            if partition.topic == self._changelog:
                self._open_jobs.restore(some)
                self.restored += len(some)
                records[partition] = some[-1:]
        return records

    def _consumer_class(self) -> type:
        intake, sift, ready = self._intake, self._sift, self.ready

        class Thread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
            def _create_consumer(self, loop: Any) -> Any:
                loop.set_exception_handler(lambda *_: None)
                consumer = super()._create_consumer(loop)
                consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
                return consumer

            def on_crash(self, *_: object, **__: object) -> None:
                """Prints no traceback: `failure` tells."""

        class Consumer(driver.Consumer):  # type: ignore[misc]
            def _new_consumer_thread(self) -> Thread:
                return Thread(self, loop=self.loop, beacon=self.beacon, Worker=_DaemonThread)

            async def _getmany(self, active_partitions: set[TP], timeout: float) -> Any:
                if intake.is_full:
                    await asyncio.sleep(0.02)
                    return {}
                # Messages of facts are large and few; the changelog's are small and many.
                self._thread._consumer._max_poll_records = 48 if ready.is_set() else 50_000
                return sift(await super()._getmany(active_partitions, timeout))

        return Consumer


class _DaemonThread(WorkerThread):  # type: ignore[misc]
    """A consumer that waits for a broker must not keep the process from ending."""

    def start(self) -> None:
        self.daemon = True
        super().start()


def _credentials(settings: KafkaSettings) -> Any:
    options = security_options(settings)
    if settings.user:
        return faust.SASLCredentials(
            username=settings.user,
            password=options["sasl_plain_password"],
            ssl_context=options["ssl_context"],
            mechanism=settings.sasl_mechanism,
        )
    return faust.SSLCredentials(options["ssl_context"]) if settings.uses_tls else None
