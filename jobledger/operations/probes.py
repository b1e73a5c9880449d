"""The `[metrics]` listener, for Prometheus and health probes."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST

from jobledger.config.listen import host_and_port
from jobledger.metrics import problems
from jobledger.operations.gauges import LedgerGauges, metrics_page
from jobledger.schemas.errors import LedgerError


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, gauges: LedgerGauges, *connection: Any) -> None:
        self._gauges = gauges  # first, as the base class answers the request in its __init__
        super().__init__(*connection)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._answer(200, metrics_page(self._gauges), CONTENT_TYPE_LATEST)
        elif path == "/readyz" and (found := problems()):
            self._answer(503, "".join(f"{problem}\n" for problem in found).encode())
        elif path in ("/healthz", "/readyz"):
            self._answer(200, b"ok\n")
        else:
            self._answer(404, b"there are /metrics, /healthz and /readyz\n")

    def _answer(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would fill the log."""


@contextmanager
def listening(listen: str, gauges: LedgerGauges) -> Iterator[None]:
    host, port = host_and_port(listen)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A probe that hangs up is no news."""

    try:
        server = Server((host, port), partial(_Handler, gauges))
    except OSError as error:
        raise LedgerError(f"[metrics]: cannot listen on {listen}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
