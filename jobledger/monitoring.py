"""The listener for Prometheus and health probes, and the figures that come from the ledger."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Final

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobledger.config import Config
from jobledger.config.listen import host_and_port
from jobledger.metrics import REGISTRY, problems
from jobledger.retention import EXPIRED
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.records import FOREVER
from jobledger.store.ledger import Ledger

# Name, meaning, and a query for a value per source.
_GAUGES: Final = (
    (
        "source_covered_timestamp_seconds",
        "Up to when the ledger holds all that the source did.",
        "SELECT source, max(covered_to) / 1000 FROM raw_coverage GROUP BY source",
    ),
    ("rejects", "Records not understood.", "SELECT source, count() FROM rejects GROUP BY source"),
    (
        "gaps",
        "Stretches of input known to be missing.",
        f"SELECT source, countIf(stream != '{EXPIRED}') FROM gaps GROUP BY source",
    ),
    (
        "open_jobs",
        "Jobs that have not ended.",
        f"""SELECT source, count() FROM ledger FINAL
        WHERE kind = 'job' AND last_at = {FOREVER} GROUP BY source""",
    ),
)


def has_ledger(config: Config) -> bool:
    """False on a host that only sends facts to Kafka."""
    return bool(config.clickhouse or not config.kafka or (config.data / "clickhouse").is_dir())


class LedgerGauges(Collector):
    """A scrape gets the latest reading, so that it is quick also while ClickHouse is away."""

    def __init__(self, ledger: Ledger, configured: list[str]) -> None:
        self._ledger, self._configured = ledger, configured
        self._families: list[GaugeMetricFamily] = []

    def refresh(self) -> None:
        readings = [dict(self._ledger.rows(sql)) for _, _, sql in _GAUGES]
        # A series that starts at its first reject would show no increase.
        sources = sorted(set(self._configured).union(*readings))
        families = []
        for (name, meaning, _), values in zip(_GAUGES, readings, strict=True):
            families.append(GaugeMetricFamily(f"jobledger_{name}", meaning, labels=["source"]))
            for source in sources:
                if source in values or not name.endswith("timestamp_seconds"):
                    families[-1].add_metric([source], values.get(source, 0))
        self._families = families

    def collect(self) -> list[GaugeMetricFamily]:
        return self._families


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._answer(200, generate_latest(REGISTRY), CONTENT_TYPE_LATEST)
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
        server = Server((host, port), _Handler)
    except OSError as error:
        raise LedgerError(f"[metrics]: cannot listen on {listen}: {error.strerror}") from None
    REGISTRY.register(gauges)
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        REGISTRY.unregister(gauges)
