"""The `clickhouse` fixture: ClickHouse over HTTP.

By default that is the real engine behind the thin front in `clickhouse_front.py`. Set
JOBLEDGER_TEST_CLICKHOUSE to the URL of a real server to use that instead.
"""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from urllib.request import urlopen

import pytest

from jobledger.config.clickhouse import ClickHouseSettings
from jobledger.local_kafka import free_port


class ClickHouseFront:
    """A process of its own, since one process can open only one folder, and tests kill it."""

    def __init__(self, folder, certificate=None, users=None):
        """`certificate` is (cert file, key file); `users` is {name: (password, readonly)}."""
        port = free_port()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        self.process = None
        self._options = {"folder": folder, "port": port, "certificate": certificate, "users": users}

    def start(self):
        script = Path(__file__).with_name("clickhouse_front.py")
        self.process = subprocess.Popen(
            [sys.executable, "-P", script, json.dumps(self._options, default=str)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout.readline() == b"ready\n"

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def fail_inserts(self, how, count):
        """The next inserts of jobs "lose the reply" once stored, or find the "disk full"."""
        urlopen(f"{self.url}/fail", json.dumps([how, count]).encode()).close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Database:
    """A database of the test's own."""

    def __init__(self, url):
        self.url = url
        self.settings = ClickHouseSettings(url, database=f"test_{uuid.uuid4().hex[:12]}")

    def section(self):
        """For a config file."""
        return f'[clickhouse]\nurl = "{self.url}"\ndatabase = "{self.settings.database}"\n'


@pytest.fixture(scope="session")
def clickhouse_url(tmp_path_factory):
    if url := os.environ.get("JOBLEDGER_TEST_CLICKHOUSE"):
        yield url
    else:
        with ClickHouseFront(tmp_path_factory.mktemp("clickhouse")) as front:
            yield front.url


@pytest.fixture
def clickhouse(clickhouse_url):
    database = Database(clickhouse_url)
    yield database
    urlopen(
        clickhouse_url, f"DROP DATABASE IF EXISTS {database.settings.database}".encode()
    ).close()
