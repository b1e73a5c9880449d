"""aiokafka's clients, for threads that block. After any failure they are opened anew."""

import asyncio
import logging
import ssl
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn

from jobledger import metrics
from jobledger.config.kafka import KafkaSettings
from jobledger.schemas.errors import LedgerError, UnavailableError
from jobledger.schemas.kafka_access import security_options
from jobledger.streams.kafka.topics import ensure_topics

TIMEOUT: Final = 20  # seconds without an answer

_HUNG_UP: Final = (errors.KafkaConnectionError, ConnectionResetError, ssl.SSLError)
_LOGIN_REFUSED: Final = (
    errors.AuthenticationFailedError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


class Clients:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._security = security_options(settings)
        self.options = self._security | {
            "bootstrap_servers": settings.bootstrap_servers,
            "client_id": "jobledger",
            "request_timeout_ms": TIMEOUT * 1000,
        }
        self.admin = AIOKafkaAdminClient(**self.options)
        self.producer = AIOKafkaProducer(**self.options, enable_idempotence=True)
        self.offsets = AIOKafkaConsumer(**self.options)  # only asks where partitions begin and end

    async def open(self) -> None:
        await self._try_brokers()
        async with asyncio.timeout(TIMEOUT):
            await self.admin.start()
            await ensure_topics(self.admin, self._settings)
            await self.producer.start()
            await self.offsets.start()

    async def close(self) -> None:
        await _abandon(self.producer)
        await _quietly(self.offsets.stop, self.admin.close)

    async def renew_producer(self) -> None:
        """A refused batch leaves a hole in the producer's sequence numbers."""
        fresh = AIOKafkaProducer(**self.options, enable_idempotence=True)
        try:
            await asyncio.wait_for(fresh.start(), TIMEOUT)
            self.producer, fresh = fresh, self.producer
        finally:
            await _abandon(fresh)

    async def _try_brokers(self) -> None:
        """The clients themselves do not tell why they cannot connect."""
        for count, (host, port) in enumerate(self._settings.brokers, 1):
            try:
                opening = create_conn(host, port, request_timeout_ms=10_000, **self._security)
                (await opening).close()
                return
            except OSError, errors.KafkaError:
                if count == len(self._settings.brokers):
                    raise


async def _abandon(producer: AIOKafkaProducer) -> None:
    """`producer.stop()` would go on trying to deliver what has been reported as failed."""
    producer._closed = True
    producer._message_accumulator.fail_all(errors.KafkaConnectionError("connection given up"))
    await _quietly(producer._sender.close, producer.client.close)


async def _quietly(*closers: Callable[[], Awaitable[None]]) -> None:
    for close in closers:
        with suppress(Exception, asyncio.CancelledError):
            await asyncio.wait_for(close(), 2)


def _is_refusal(error: Exception) -> bool:
    return isinstance(error, errors.BrokerResponseError) and not error.retriable


class Connection:
    def __init__(self, settings: KafkaSettings) -> None:
        # It logs every failed try; the caller says why, once.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        self._settings = settings
        self._clients: Clients | None = None
        self._has_worked = False
        self._opening = asyncio.Lock()
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)  # of requests that nobody awaits any more
        self._thread = threading.Thread(target=self._loop.run_forever, name="kafka", daemon=True)
        self._thread.start()

    def call[Result](self, work: Callable[[Clients], Awaitable[Result]]) -> Result:
        return asyncio.run_coroutine_threadsafe(self._call(work), self._loop).result()

    def close(self) -> None:
        if self._clients:
            asyncio.run_coroutine_threadsafe(self._clients.close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _call[Result](self, work: Callable[[Clients], Awaitable[Result]]) -> Result:
        clients = None
        try:
            clients = await self._open()
            result = await work(clients)
        except (errors.KafkaError, OSError) as error:
            metrics.server_answers("kafka", False)
            if clients is not None and _is_refusal(error):
                with suppress(errors.KafkaError, OSError):
                    await clients.renew_producer()
            elif clients is not None and clients is self._clients:
                self._clients = None
                await clients.close()
            raise self._explain(error) from None
        metrics.server_answers("kafka", True)
        self._has_worked = True
        return result

    async def _open(self) -> Clients:
        async with self._opening:
            if self._clients is None:
                clients = Clients(self._settings)
                try:
                    await clients.open()
                except BaseException:
                    await clients.close()
                    raise
                self._clients = clients
            return self._clients

    def _explain(self, error: Exception) -> LedgerError:
        kafka = f"Kafka at {self._settings.bootstrap}"
        # At the start a refusal is a wrong config. Later it is an outage, which gets repaired.
        refusal = UnavailableError if self._has_worked else LedgerError
        if isinstance(error, _LOGIN_REFUSED):
            return refusal(
                f"{kafka} refused the login: check `user`, its password and `sasl_mechanism`"
            )
        if isinstance(error, ssl.SSLCertVerificationError):
            return refusal(f"{kafka} is not trusted: {error.verify_message}; check `ca_file`")
        if _is_refusal(error):
            return UnavailableError(f"{kafka} refused a request: {error}")
        if not self._has_worked and isinstance(error, _HUNG_UP):
            return UnavailableError(f"{kafka} hung up: does it want TLS, a certificate or a login?")
        return UnavailableError(f"{kafka} did not answer: {str(error) or 'timed out'}")
