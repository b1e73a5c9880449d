"""aiokafka's clients, for threads that block. After any failure they are opened anew."""

import asyncio
import logging
import ssl
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Final, TypeVar

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn

from jobledger import metrics
from jobledger.config.kafka import KafkaSettings
from jobledger.schemas.errors import LedgerError, UnavailableError, UsageError
from jobledger.schemas.secrets import read_secret
from jobledger.streams.kafka.topics import ensure_topics

TIMEOUT: Final = 20  # seconds without an answer

_Result = TypeVar("_Result")
_LOGIN_REFUSED: Final = (
    errors.AuthenticationFailedError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    protocol = "SSL" if settings.uses_tls else "PLAINTEXT"
    options = {"security_protocol": protocol, "ssl_context": _tls_context(settings)}
    if not settings.user:
        return options
    return options | {
        "security_protocol": f"SASL_{protocol}",
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.user,
        "sasl_plain_password": read_secret(
            "password", settings.password_file, settings.password_env
        ),
    }


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext | None:
    if not settings.uses_tls:
        return None
    key = "ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            key = "cert_file` and `key_file"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UsageError(f"[kafka]: cannot use `{key}`: {error.strerror}") from None
    return context


class Clients:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._security = security_options(settings)
        self.options = self._security | {
            "bootstrap_servers": [
                f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                for host, port in settings.brokers
            ],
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
        # `producer.stop()` would go on trying to deliver what has been reported as failed.
        closers = (self.producer._sender.close, self.producer.client.close)
        self.producer._closed = True
        for close in (*closers, self.offsets.stop, self.admin.close):
            with suppress(Exception, asyncio.CancelledError):
                await asyncio.wait_for(close(), 2)

    async def _try_brokers(self) -> None:
        """The clients themselves do not tell why they cannot connect."""
        for count, (host, port) in enumerate(self._settings.brokers, 1):
            try:
                opening = create_conn(host, port, request_timeout_ms=10_000, **self._security)
                (await opening).close()
                return
            except (OSError, errors.KafkaError):
                if count == len(self._settings.brokers):
                    raise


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

    def call(self, work: Callable[[Clients], Awaitable[_Result]]) -> _Result:
        return asyncio.run_coroutine_threadsafe(self._call(work), self._loop).result()

    def close(self) -> None:
        if self._clients:
            asyncio.run_coroutine_threadsafe(self._clients.close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _call(self, work: Callable[[Clients], Awaitable[_Result]]) -> _Result:
        clients = None
        try:
            clients = await self._open()
            result = await work(clients)
        except (errors.KafkaError, OSError) as error:
            metrics.server_answers("kafka", False)
            if clients is not None and clients is self._clients:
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
        if isinstance(error, errors.BrokerResponseError) and not error.retriable:
            return UnavailableError(f"{kafka} refused a request: {error}")
        return UnavailableError(f"{kafka} did not answer: {str(error) or 'timed out'}")
