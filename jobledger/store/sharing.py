"""Lets several processes use a data folder that only one can have open.

The first to need the folder locks it and answers the others on an owner-only Unix socket. When it
exits, the next one takes over. Every operation is idempotent, so a lost reply is asked for again.
"""

import fcntl
import os
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import msgspec

from jobledger.schemas.errors import LedgerError, UnavailableError, UsageError
from jobledger.store.engine import QueryError

_PATIENCE: Final = 60
_ERRORS: Final = {
    error.__name__: error for error in (LedgerError, UsageError, UnavailableError, QueryError)
}


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


class SharedFolder:
    def __init__(self, folder: Path, perform: Callable[..., Any]) -> None:
        """`perform(operation, *arguments)` runs only in the process that has the folder."""
        self._folder = folder
        self._perform = perform
        self._directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        # A socket's path may have 107 bytes at most; this one is short wherever the folder is.
        self._address = f"/proc/self/fd/{self._directory}/ledger.sock"
        self._taking = threading.Lock()
        self._lock: int | None = None
        self._server: socketserver.ThreadingUnixStreamServer | None = None

    def call(self, operation: str, *arguments: Any) -> Any:
        deadline = None
        while not self.hold():
            try:
                return self._ask(operation, arguments)
            except ConnectionError, FileNotFoundError, msgspec.DecodeError:
                deadline = deadline or time.monotonic() + _PATIENCE
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"another process has {self._folder} open and does not answer"
                    ) from None
                time.sleep(0.05)
        return self._perform(operation, *arguments)

    def close(self, close_store: Callable[[], None]) -> None:
        if self._server is not None:
            os.unlink(self._address)
            self._server.socket.shutdown(socket.SHUT_RDWR)  # wakes the accepting thread
            self._server.shutdown()
            self._server.server_close()  # waits for requests under way
        close_store()
        if self._lock is not None:
            os.close(self._lock)
        os.close(self._directory)

    def hold(self) -> bool:
        """Whether this process has the folder, taking it if it is free."""
        with self._taking:
            if self._lock is None:
                self._lock = try_lock(self._folder / "ledger.lock")
                if self._lock is not None:
                    self._listen()
            return self._lock is not None

    def _listen(self) -> None:
        answer = self._answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                with suppress(ConnectionError, msgspec.DecodeError):  # the asker has gone
                    self.wfile.write(answer(self.rfile.read()))

        with suppress(FileNotFoundError):
            os.unlink(self._address)
        self._server = socketserver.ThreadingUnixStreamServer(self._address, Handler, False)
        self._server.server_bind()
        os.chmod(self._address, 0o600)
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=(5,), daemon=True).start()

    def _answer(self, request: bytes) -> bytes:
        operation, arguments = msgspec.msgpack.decode(request)
        try:
            return msgspec.msgpack.encode((None, self._perform(operation, *arguments)))
        except (LedgerError, OSError) as error:
            return msgspec.msgpack.encode((type(error).__name__, str(error)))

    def _ask(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._address)
            connection.sendall(msgspec.msgpack.encode((operation, arguments)))
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as reply:
                error, result = msgspec.msgpack.decode(reply.read())
        if error:
            raise _ERRORS.get(error, LedgerError)(result)
        return result
