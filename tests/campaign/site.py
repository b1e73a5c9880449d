"""The processes under test, and the servers that they use. Nothing restarts them by itself."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from jobledger.config import load_config
from jobledger.local_kafka import LocalKafka
from jobledger.session import Session
from tests.support.cli import Cli, environment
from tests.support.clickhouse import ClickHouseFront, Database
from tests.support.kafka import Topics


class Service:
    """One command that is kept running, with a data folder and a log of its own."""

    def __init__(self, folder, name, command, config, without=None):
        self.cli = Cli(folder / name)
        self.cli.configure(config)
        self.log = folder / f"{name}.log"
        self.process = None
        self._command_line = self.cli.command_line(command)
        if without:
            self._command_line[2:3] = ["tests.campaign.sabotage", without]

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command_line, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env=environment(),
            )  # fmt: skip

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def terminate(self):
        self.process.terminate()
        # Killed by the signal only if it had not got as far as handling it.
        assert self.process.wait(timeout=200) in (0, -15), self.log.read_text()[-2000:]
        self.process = None

    def check(self):
        assert not self.process or self.process.poll() is None, self.log.read_text()[-2000:]

    def delete(self, part=""):
        shutil.rmtree(self.cli.data / part, ignore_errors=True)


class Site:
    def __init__(self, config, cli, readers, workers=()):
        self.config, self.cli = config, cli
        self.readers, self.workers = readers, list(workers)
        self.broker = self.clickhouse = self.session = None

    @property
    def services(self):
        return [*self.readers, *self.workers]

    def rows(self, query):
        if self.session:
            return self.session.ledger.rows(query)
        return [list(row.values()) for row in self.cli.sql(query)]


@contextmanager
def embedded_site(folder, sources, without=None):
    config = "".join(source.section() for source in sources)
    run = Service(folder, "run", "run", config, without)
    with _running(Site(config, run.cli, [run])) as site:
        yield site


@contextmanager
def kafka_site(folder, sources, partitions, session_timeout, without=None):
    """Three workers, a fourth that comes and goes, and two hosts with connectors."""
    with ExitStack() as stack:
        broker = stack.enter_context(LocalKafka(folder / "kafka"))
        stack.callback(broker.kill)
        front = stack.enter_context(ClickHouseFront(folder / "clickhouse"))
        config = Topics(broker, partitions, session_timeout).section()
        config += Database(front.url).section()
        hosts = {"connect0": sources[:1], "connect1": sources[1:]}
        readers = [
            Service(folder, name, "connect", config + "".join(it.section() for it in own), without)
            for name, own in hosts.items()
            if own
        ]
        workers = [Service(folder, f"worker{n}", "worker", config, without) for n in range(4)]
        cli = Cli(folder / "client")
        cli.configure(config)
        site = Site(config, cli, readers, workers)
        site.broker, site.clickhouse = broker, front
        site.session = stack.enter_context(Session(load_config(cli.config, cli.data)))
        site.rows("SELECT 1 FROM jobs")
        yield stack.enter_context(_running(site))


@contextmanager
def _running(site):
    try:
        for service in [*site.readers, *site.workers[:3]]:
            service.start()
        yield site
    finally:
        for service in site.services:
            service.kill()
