"""As much of ClickHouse's HTTP interface as clickhouse-connect uses, on chDB. For tests only."""

import base64
import json
import os
import re
import ssl
import sys
import tempfile
import threading
from collections import defaultdict
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

OPTIONS = json.loads(sys.argv[1])
NOT_SETTINGS = re.compile(
    "query$|query_id|database|param_|session_id|wait_end_of_query|client_protocol_version"
)
INSERT = re.compile(rb"\s*(INSERT INTO [^\n]*?) FORMAT (\w+)\n", re.IGNORECASE)
DISK_FULL = (
    "Code: 243. DB::Exception: Cannot reserve 1.00 MiB, not enough space. (NOT_ENOUGH_SPACE)"
)
BAD_LOGIN = "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"

idle = defaultdict(list)  # connections, by their database and settings
failures = []  # what is to happen to the next inserts into the ledger table


def run(statement, fmt, parameters, database, settings):
    pool = idle[database, tuple(settings.items())]
    try:
        connection = pool.pop()
    except IndexError:
        connection = chdb.connect(OPTIONS["folder"])
        connection.query(f"USE `{database}`")
        for name in sorted(settings, key="readonly".__eq__):
            connection.query(f"SET {name} = '{settings[name]}'")
    try:
        return connection.query(statement, fmt, params=parameters).bytes()
    finally:
        pool.append(connection)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        address, body = urlsplit(self.path), self.body()
        fields = dict(parse_qsl(address.query, keep_blank_values=True))
        if address.path == "/ping":
            return self.reply(200, b"Ok.\n")
        if address.path == "/fail":
            how, count = json.loads(body)
            failures[:] = [how] * count
            return self.reply(200, b"")
        if (kind := self.headers.get("Content-Type", "")).startswith("multipart/"):
            for part in message_from_bytes(
                f"Content-Type: {kind}\n\n".encode() + body
            ).get_payload():
                name = part.get_param("name", header="content-disposition")
                fields[name] = part.get_payload(decode=True).decode()
            body = b""
        try:
            self.answer(f"{fields.get('query', '')}\n".encode() + body, fields)
        except RuntimeError as error:
            code = re.search(r"Code: (\d+)", str(error))
            status = 403 if str(error) == BAD_LOGIN else 500
            self.reply(status, str(error).encode(), code[1] if code else "1000")

    do_GET = do_POST

    def answer(self, request, fields):
        settings = {name: it for name, it in fields.items() if not NOT_SETTINGS.match(name)}
        settings |= self.profile()
        parameters = {name[6:]: it for name, it in fields.items() if name.startswith("param_")}
        context = parameters, fields.get("database", "default"), settings
        if not (insert := INSERT.match(request)):
            fmt = re.search(rb"\sFORMAT (\w+)\s*$", request[-100:])
            return self.reply(
                200, run(request.decode(), fmt[1].decode() if fmt else "TSV", *context)
            )
        failure = None
        if failures and b"ledger" in insert[1]:
            failure = failures.pop()
        if failure == "disk full":
            raise RuntimeError(DISK_FULL)
        with tempfile.NamedTemporaryFile(dir=OPTIONS["folder"]) as rows:
            rows.write(request[insert.end() :])
            rows.flush()
            into, fmt = insert[1].decode(), insert[2].decode()
            run(f"{into} FROM INFILE '{rows.name}' FORMAT {fmt}", "TSV", *context)
        if failure == "lose the reply":
            self.close_connection = True
        else:
            self.reply(200, b"")

    def profile(self):
        if not OPTIONS["users"]:
            return {}
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        user, _, given = login.decode().partition(":")
        password, readonly = OPTIONS["users"].get(user, (None, 0))
        if given != password:
            raise RuntimeError(BAD_LOGIN)
        return {"readonly": "2"} if readonly else {}

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"x", 16):
            chunks.append(self.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def read(self, size):
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError("the client died in the middle of its request")
        return data

    def reply(self, status, body, error_code=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if error_code:
            self.send_header("X-ClickHouse-Exception-Code", error_code)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # tests kill clients
            super().handle_error(request, client_address)


def main():
    os.makedirs(OPTIONS["folder"], exist_ok=True)
    run("SELECT 1", "TSV", {}, "default", {})
    server = Server(("127.0.0.1", OPTIONS["port"]), Handler)
    if OPTIONS["certificate"]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*OPTIONS["certificate"])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()  # ends with the process that started this one
    os._exit(0)


if __name__ == "__main__":
    main()
