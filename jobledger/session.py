"""A command's way to the ledger, whichever servers are configured."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, cast

import msgspec

from jobledger.config import Config
from jobledger.ownership import become_owner
from jobledger.schemas.batch import Batch
from jobledger.store import engine
from jobledger.store.engine import JSON_LINES, ClickHouse, Parameters
from jobledger.store.ledger import Ledger
from jobledger.store.migrations import migrate
from jobledger.store.sharing import SharedFolder

if TYPE_CHECKING:
    from jobledger.streams.embedded import EmbeddedProcessor
    from jobledger.streams.kafka.sink import KafkaSink


class Session:
    """Opens each part on first use. Any thread may use it."""

    def __init__(self, config: Config) -> None:
        config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        become_owner(config.data)
        self.config = config
        self._folder = SharedFolder(config.data, self._perform)
        self.ledger = Ledger(_Forwarder(self._perform if config.clickhouse else self._folder.call))
        self._opening = threading.RLock()
        self._clickhouse: ClickHouse | None = None
        self._processor: EmbeddedProcessor | None = None
        self._kafka: KafkaSink | None = None

    def send(self, batches: list[Batch]) -> None:
        """Returns once the batches are durable: in Kafka if that is configured, else stored."""
        if self.config.kafka:
            self.kafka.send(batches)
        else:
            self._folder.call("process", batches)

    def begin_sending(self, batches: list[Batch]) -> Callable[[], object]:
        """For bulk loads. The batches are durable once the returned function has returned."""
        if not self.config.kafka and self._folder.hold():
            return self._embedded().begin(batches).result
        self.send(batches)
        return lambda: None

    def settle(self) -> bool:
        """Wait until all that was sent is stored. False if no worker is there to store it."""
        return self.kafka.settle() if self.config.kafka else True

    @property
    def kafka(self) -> KafkaSink:
        from jobledger.streams.kafka.sink import KafkaSink

        with self._opening:
            if self._kafka is None:
                assert self.config.kafka
                self._kafka = KafkaSink(self.config.kafka)
            return self._kafka

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._kafka is not None:
            self._kafka.close()
        self._folder.close(self._close_store)

    def _close_store(self) -> None:
        for part in (self._processor, self._clickhouse):
            if part is not None:
                part.close()

    def _perform(self, operation: str, *arguments: Any) -> Any:
        if operation != "process":
            return getattr(self._engine(), operation)(*arguments)
        (batches,) = arguments
        if batches and not isinstance(batches[0], Batch):  # from another process
            batches = msgspec.convert(batches, list[Batch])
        return self._embedded().begin(batches).result()

    def _engine(self) -> ClickHouse:
        with self._opening:
            if self._clickhouse is None:
                server = self.config.clickhouse
                folder = self.config.embedded_ledger
                opened = engine.server(server) if server else engine.embedded(folder)
                try:
                    migrate(opened)
                except BaseException:
                    opened.close()
                    raise
                self._clickhouse = opened
            return self._clickhouse

    def _embedded(self) -> EmbeddedProcessor:
        from jobledger.streams.embedded import EmbeddedProcessor

        with self._opening:
            if self._processor is None:
                self._processor = EmbeddedProcessor(Ledger(self._engine()))
            return self._processor


class _Forwarder:
    """An `Engine` that passes each call on by name."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        return cast(bytes, self._call("query", sql, parameters, fmt))

    def execute(self, sql: str, parameters: Parameters = None) -> None:
        self._call("execute", sql, parameters)

    def insert(self, table: str, rows: bytes, fmt: str = JSON_LINES) -> None:
        self._call("insert", table, rows, fmt)
