import re

import pytest
import requests

from jobledger.config.web import WebSettings
from jobledger.web.server import listening
from tests.support.cli import wait_for


class Site(requests.Session):
    """A client of one server, with its token."""

    def __init__(self, url, token):
        super().__init__()
        self.url, self.token = url, token
        self.trust_env = False
        self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, url, **options):
        return super().request(method, self.url + url, **{"timeout": 60, **options})


def start_run(cli, servers=""):
    """`jobledger run` on an empty event log: the process, its site and that log."""
    log = cli.data.with_name("EventLog")
    log.touch()
    cli.configure(f"""{servers}
        [web]
        listen = "127.0.0.1:0"
        [[source]]
        name = "ap1"
        kind = "htcondor"
        event_log = "EventLog"
        timezone = "UTC"
    """)
    process = cli.start("run")
    url = wait_for(lambda: re.search(r"page is at (\S+) ", process.log.read_text()))[1]
    return process, Site(url, (cli.data / "web.token").read_text().strip()), log


@pytest.fixture
def site(session):
    with listening(session, WebSettings("127.0.0.1:0")) as url:
        token = (session.config.data / "web.token").read_text().strip()
        with Site(url, token) as client:
            yield client
