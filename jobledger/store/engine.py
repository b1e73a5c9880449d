"""SQL on the ClickHouse engine, in this process or on a server."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, Protocol, TypeAlias
from urllib.parse import urlsplit

from jobledger.config.clickhouse import ClickHouseSettings
from jobledger.schemas.errors import LedgerError, UnavailableError

Parameters: TypeAlias = Mapping[str, Any] | None

SETTINGS: Final = {
    "async_insert": 0,  # an insert must be on disk when it returns
    "date_time_output_format": "iso",
    "input_format_json_named_tuples_as_objects": 0,
    "max_query_size": 1 << 28,
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
}


class QueryError(LedgerError):
    """ClickHouse refused a statement."""


class Engine(Protocol):
    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        """Read only. Values are bound as `{name:Type}`."""

    def execute(self, sql: str, parameters: Parameters = None) -> None: ...

    def insert(self, table: str, rows: bytes) -> None:
        """Durably insert JSON arrays, one per line."""


class ClickHouse:
    """An `Engine` that any number of threads may use at once."""

    def __init__(self, connect: Callable[[dict[str, Any]], Any]) -> None:
        self._connect = connect
        self._idle: dict[bool, list[Any]] = {False: [], True: []}

    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        with self._client(read_only=True) as client:
            return bytes(client.raw_query(sql, parameters=parameters, fmt=fmt))

    def execute(self, sql: str, parameters: Parameters = None) -> None:
        with self._client(read_only=False) as client:
            client.command(sql, parameters=parameters)

    def insert(self, table: str, rows: bytes) -> None:
        with self._client(read_only=False) as client:
            client.raw_insert(table, insert_block=rows, fmt="JSONCompactEachRow")

    def close(self) -> None:
        for clients in self._idle.values():
            while clients:
                clients.pop().close()

    @contextmanager
    def _client(self, *, read_only: bool) -> Iterator[Any]:
        from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

        idle = self._idle[read_only]
        try:
            try:
                client = idle.pop()
            except IndexError:
                client = self._connect({**SETTINGS, "readonly": 2} if read_only else {**SETTINGS})
            try:
                yield client
            finally:
                idle.append(client)
        except OperationalError as error:
            raise UnavailableError(f"ClickHouse did not answer: {_plain(error)}") from None
        except ClickHouseError as error:
            raise QueryError(_plain(error)) from None


def _plain(error: Exception) -> str:
    message = re.sub(r"(?s)^.*?DB::Exception: ", "", str(error))
    return re.sub(r"(?s) \(version \d.*", "", message)[:1000]


def embedded(folder: Path) -> ClickHouse:
    from clickhouse_connect import get_client

    return ClickHouse(
        lambda settings: get_client(interface="chdb", path=str(folder), settings=settings)
    )


def server(config: ClickHouseSettings) -> ClickHouse:
    from clickhouse_connect import get_client
    from clickhouse_connect.driver.binding import quote_identifier

    address = urlsplit(config.url)

    def connect(settings: dict[str, Any]) -> Any:
        client = get_client(
            interface=address.scheme,
            host=address.hostname,
            port=address.port or 0,
            settings=settings,
            autogenerate_session_id=False,
        )
        if "readonly" not in settings:
            client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(config.database)}")
        client.database = config.database
        return client

    return ClickHouse(connect)
