"""Kafka and a ClickHouse server for the benchmarks that need them, as the tests start them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import Bench
from jobledger.local_kafka import LocalKafka
from tests.support.clickhouse import ClickHouseFront, Database
from tests.support.kafka import Topics


@dataclass
class Servers:
    broker: LocalKafka
    clickhouse: ClickHouseFront

    def sections(self) -> str:
        """For a config: new topics with the default settings, and a new database."""
        topics = Topics(self.broker, partitions=12, session_timeout=15)
        return topics.section() + Database(self.clickhouse.url).section()


@contextmanager
def servers(bench: Bench) -> Iterator[Servers]:
    with (
        LocalKafka(bench.folder("broker")) as broker,
        ClickHouseFront(bench.folder("clickhouse")) as clickhouse,
    ):
        yield Servers(broker, clickhouse)


def event_log_source(log: Path) -> str:
    return f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{log}"\ntimezone = "UTC"\n'
