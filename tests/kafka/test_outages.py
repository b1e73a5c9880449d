"""An outage costs only delay."""

import threading

import pytest

from jobledger import polling
from jobledger.config import Config
from jobledger.local_kafka import LocalKafka, free_port
from jobledger.schemas.errors import UnavailableError
from jobledger.session import Session
from jobledger.streams.kafka import connection, intake, sink, watchdog
from tests.support.cli import wait_for
from tests.support.clickhouse import ClickHouseFront, Database
from tests.support.kafka import Topics
from tests.support.workers import batch, completed, completed_on_feed, expected, running_worker


def said(caplog, label):
    return [it.message for it in caplog.records if it.message.startswith(f"{label}: ")]


def test_without_clickhouse_the_backlog_stays_in_kafka(kafka, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(intake, "MAX_WAITING_BYTES", 100_000)
    with ClickHouseFront(tmp_path / "clickhouse") as front:
        config = Config(
            data=tmp_path, kafka=kafka.settings, clickhouse=Database(front.url).settings
        )
        with Session(config) as site, running_worker(site) as worker:
            front.kill()
            site.send([batch([0])])
            wait_for(lambda: said(caplog, "worker"))
            site.send([batch(range(1, 1000))])
            wait_for(lambda: worker._intake.is_full)
            site.send([batch(range(1000, 2000))])
            looks = []
            monkeypatch.setattr(watchdog.metrics, "set_lag", looks.append)
            wait_for(lambda: len(looks) == 2)
            assert sum(worker._intake.expected.values()) < 7
            assert sum(looks[-1].values()) == 7
            front.start()
            assert site.settle()
            assert completed(site) == completed_on_feed(site) == expected(range(2000))
    (reason,) = [it for it in said(caplog, "worker") if "trying again" in it]
    assert "ClickHouse did not answer" in reason


class Counting:
    name, interval = "counting", 0.05

    def __init__(self):
        self.available = 0

    def poll(self, position):
        for number in range(position.get("next", 0), self.available):
            yield batch([number]), {"next": number + 1}


def test_without_kafka_the_input_waits_at_its_source(clickhouse, tmp_path, caplog, monkeypatch):
    for module in (connection, sink):
        monkeypatch.setattr(module, "TIMEOUT", 3)
    stream, stop = Counting(), threading.Event()
    with LocalKafka(tmp_path / "kafka") as broker:
        config = Config(
            data=tmp_path, kafka=Topics(broker).settings, clickhouse=clickhouse.settings
        )
        with Session(config) as site, running_worker(site):
            poller = polling.Poller(site, None, "ap", stream, once=False)
            thread = threading.Thread(target=poller.run, args=(stop,))
            thread.start()
            try:
                stream.available = 5
                wait_for(lambda: len(completed(site)) == 5)
                caplog.clear()
                broker.kill()
                stream.available = 10
                wait_for(lambda: said(caplog, "ap (counting)"))
                with pytest.raises(UnavailableError):
                    site.send([batch([0])])
                assert poller._position == {"next": 5}
                assert len(said(caplog, "ap (counting)")) == 1
                broker.start()
                wait_for(lambda: completed(site) == expected(range(10)))
            finally:
                stop.set()
                thread.join()
    assert f"Kafka at {broker.bootstrap} did not answer" in said(caplog, "ap (counting)")[0]


def test_a_command_that_is_waited_for_gives_up_and_says_why(cli):
    bootstrap = f"127.0.0.1:{free_port()}"
    cli.configure(f'[kafka]\nbootstrap = "{bootstrap}"\n')
    message = cli("run", "--once", status=1).stderr
    assert f"Error: Kafka at {bootstrap} did not answer" in message
    assert "refused" in message
