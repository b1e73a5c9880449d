"""What the Azure Batch and HPC Pack stand-ins share: a fake clock, a loopback server and faults.

A stand-in holds a script of what happens when, in seconds after EPOCH, and answers with the state
at `now`. Set `now`, or add to it, from any thread.
"""

import random
import ssl
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import orjson

EPOCH = datetime(2026, 3, 2, 11, 50, tzinfo=UTC)
NEVER = float("inf")


def moment(seconds):
    return EPOCH + timedelta(seconds=seconds)


@dataclass
class Request:
    path: str
    query: dict
    headers: dict  # by lower-case name


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Truth:
    """What the ledger must hold for a source once the script has ended and been polled."""

    jobs: int = 0
    runs: int = 0
    wall_seconds: float = 0
    core_seconds: float = 0
    cpu_seconds: float = 0
    states: Counter = field(default_factory=Counter)


class StandIn:
    def __init__(self, seed=0):
        self.now = 0
        self.failure_rate = 0  # the share of requests that are throttled, fail or are cut off
        self.intercept = lambda request: None  # may return a Reply, or change the script
        self.requests = []
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def use_tls(self, certificate, key):
        """Before it is entered."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request, now):
        raise NotImplementedError

    def failures(self):
        """The replies that this service gives when it is in trouble."""
        raise NotImplementedError

    def _respond(self, request):
        """The reply, the time of its contents, and whether to cut it off."""
        with self._lock:
            self.requests.append(request)
            reply, now = self.intercept(request), self.now
            fails = self._random.random() < self.failure_rate
            if fails:
                reply = self._random.choice([*self.failures(), None])
            return reply or self.answer(request, now), now, fails and reply is None


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a killed poller hangs up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(url.path, dict(parse_qsl(url.query)), headers)
        reply, now, is_cut_off = self.server.stand_in._respond(request)
        body = reply.body if isinstance(reply.body, bytes) else orjson.dumps(reply.body)
        self.send_response_only(reply.status)
        for name, value in {
            "Date": format_datetime(moment(now), usegmt=True),
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if is_cut_off else body)
        self.close_connection = is_cut_off

    def log_message(self, *arguments):
        pass
