"""SQL on the ClickHouse engine, in this process or on a server."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Final, Protocol
from urllib.parse import urlsplit

from jobledger.config.clickhouse import ClickHouseSettings
from jobledger.schemas.errors import LedgerError, UnavailableError, UsageError
from jobledger.schemas.secrets import read_secret
from jobledger.store.damage import PartGuard
from jobledger.store.failures import QueryError as QueryError
from jobledger.store.failures import explain
from jobledger.store.parts import LONGEST_LIFETIME, sweep

type Parameters = Mapping[str, Any] | None

JSON_LINES: Final = "JSONCompactEachRow"
SETTINGS: Final = {
    "async_insert": 0,  # an insert must be on disk when it returns
    # Compiling a query that comes again takes longer than running it.
    "compile_aggregate_expressions": 0,
    "compile_expressions": 0,
    "compile_sort_description": 0,
    "date_time_output_format": "iso",
    "input_format_json_named_tuples_as_objects": 0,
    "input_format_parallel_parsing": 0,  # costs more CPU than it saves time
    "max_query_size": 1 << 28,
    "optimize_on_insert": 0,  # a block holds each key once
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
}
_FAILED_WRITE: Final = "ClickHouse cannot do this just now: a write failed. Is its disk full?"
# New facts are merged with the stored ones, so a read must see every insert that has returned.
REPLICA_SETTINGS: Final = {
    "insert_quorum": "auto",
    "insert_quorum_parallel": 0,
    "select_sequential_consistency": 1,
}


class Engine(Protocol):
    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        """Read only. Values are bound as `{name:Type}`."""

    def execute(self, sql: str, parameters: Parameters = None) -> None: ...

    def insert(self, table: str, rows: bytes, fmt: str = JSON_LINES) -> None:
        """Durably insert rows: by default JSON arrays, one per line."""


class ClickHouse:
    """An `Engine` that any number of threads may use at once."""

    def __init__(self) -> None:
        self._idle: dict[bool, list[Any]] = {False: [], True: []}

    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        with self._client(read_only=True) as client:
            return bytes(client.raw_query(sql, parameters=parameters, fmt=fmt))

    def execute(self, sql: str, parameters: Parameters = None) -> None:
        with self._client(read_only=False) as client:
            client.command(self._adapted(sql), parameters=parameters)

    def insert(self, table: str, rows: bytes, fmt: str = JSON_LINES) -> None:
        with self._client(read_only=False) as client:
            client.raw_insert(table, insert_block=rows, fmt=fmt)

    def close(self) -> None:
        for clients in self._idle.values():
            while clients:
                clients.pop().close()

    def _connect(self, settings: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _adapted(self, sql: str) -> str:
        return sql

    @contextmanager
    def _client(self, *, read_only: bool) -> Iterator[Any]:
        from clickhouse_connect.driver.exceptions import ClickHouseError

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
        except ClickHouseError as error:
            raise explain(error) from None
        except OSError as error:  # in process, an insert passes through a temporary file
            raise UnavailableError(f"ClickHouse cannot do this just now: {error}") from None


class Embedded(ClickHouse):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder.absolute()
        self._guard = PartGuard(self._folder, super().query, super().execute)

    def query(self, sql: str, parameters: Parameters = None, fmt: str = "JSONCompact") -> bytes:
        for _ in range(5):
            repairs = self._guard.repairs
            try:
                return super().query(sql, parameters, fmt)
            except LedgerError:
                self._guard.look()
                if self._guard.repairs == repairs:
                    raise
        raise UnavailableError(_FAILED_WRITE)

    def execute(self, sql: str, parameters: Parameters = None) -> None:
        if sql.startswith("SYSTEM"):
            self._guard.look()  # it may remove what a damaged part has replaced
            super().execute(sql, parameters)
            return
        _check_writable(self._folder)  # a table's definition would be left empty too
        with self._verified():
            super().execute(sql, parameters)

    def insert(self, table: str, rows: bytes, fmt: str = JSON_LINES) -> None:
        with self._verified():
            super().insert(table, rows, fmt)

    @contextmanager
    def _verified(self) -> Iterator[None]:
        repairs = self._guard.repairs
        try:
            yield
        finally:
            self._guard.look()
            if self._guard.repairs != repairs:
                raise UnavailableError(_FAILED_WRITE)

    def _connect(self, settings: dict[str, Any]) -> Any:
        from clickhouse_connect import get_client

        options = {"config-file": str(Path(__file__).with_name("embedded.xml"))}
        with _usable_working_folder():
            return get_client(
                interface="chdb", path=str(self._folder), settings=settings, chdb_options=options
            )

    def close(self) -> None:
        self._guard.stop()
        # A short command ends before the engine's own cleanup wakes, so the folder would only grow.
        if self._idle[False]:
            with suppress(LedgerError):
                sweep(self, older_than=LONGEST_LIFETIME, patience=3)
        super().close()


class Server(ClickHouse):
    def __init__(self, config: ClickHouseSettings) -> None:
        super().__init__()
        self._config = config
        self._is_replicated = False

    def _connect(self, settings: dict[str, Any]) -> Any:
        client, database = self._log_in(settings), self._config.database
        try:
            engine = self._database_engine(client)
            if not engine and "readonly" not in settings:
                client.command(f"CREATE DATABASE IF NOT EXISTS `{database}`")
        except BaseException:
            client.close()
            raise
        self._is_replicated = engine == "Replicated"
        if engine in ("Replicated", "Shared"):
            for name, value in REPLICA_SETTINGS.items():
                client.set_client_setting(name, value)
        client.database = database
        return client

    def _database_engine(self, client: Any) -> str:
        sql = "SELECT engine FROM system.databases WHERE name = {name:String}"
        return str(
            client.raw_query(sql, {"name": self._config.database}, fmt="TSV").decode().strip()
        )

    def _log_in(self, settings: dict[str, Any]) -> Any:
        import logging

        from clickhouse_connect import get_client

        # They warn at every failed try; the caller says why, once.
        for library in ("clickhouse_connect", "urllib3.connectionpool"):
            logging.getLogger(library).setLevel(logging.ERROR)
        config, address = self._config, urlsplit(self._config.url)
        for file in (config.ca_file, config.cert_file, config.key_file):
            if file and not file.is_file():
                raise UsageError(f"[clickhouse]: there is no file {file}")
        return get_client(
            interface=address.scheme,
            host=address.hostname,
            port=address.port or 0,
            proxy_path=address.path.rstrip("/"),
            username=config.user,
            password=read_secret("password", config.password_file, config.password_env) or "",
            ca_cert=str(config.ca_file or "") or None,
            client_cert=str(config.cert_file or "") or None,
            client_cert_key=str(config.key_file or "") or None,
            send_receive_timeout=config.timeout,
            settings=settings,
            autogenerate_session_id=False,
        )

    def _adapted(self, sql: str) -> str:
        return replicated(sql) if self._is_replicated else sql

    @contextmanager
    def _client(self, *, read_only: bool) -> Iterator[Any]:
        from jobledger.metrics import server_answers

        try:
            with super()._client(read_only=read_only) as client:
                yield client
        except UnavailableError:
            server_answers("clickhouse", False)
            raise
        server_answers("clickhouse", True)


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(1 << 16))
    except OSError as error:
        raise UnavailableError(f"ClickHouse cannot do this just now: {error}") from None


@contextmanager
def _usable_working_folder() -> Iterator[None]:
    """chDB does not start in a folder that it cannot reach by name, as after `sudo -u` in /root."""
    with ExitStack() as undo:
        if not os.access(os.path.realpath("/proc/self/cwd"), os.X_OK):
            with suppress(OSError):  # relative paths lead nowhere then
                here = os.open(".", os.O_PATH)
                undo.callback(os.close, here)
                undo.callback(os.fchdir, here)
            os.chdir("/")
        yield


def replicated(statement: str) -> str:
    """A migration's statement as a `Replicated` database needs it: there is one schema."""
    pattern = r"(?s)\A(\s*CREATE TABLE .*ENGINE = )(\w*MergeTree.*\sSETTINGS )"
    # A replicated table drops an insert that equals an earlier one, also after `forget`.
    return re.sub(pattern, r"\1Replicated\2replicated_deduplication_window = 0, ", statement)


embedded: Final = Embedded
server: Final = Server
