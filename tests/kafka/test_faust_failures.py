"""Each way in which stock Faust loses or stalls input, and what the worker does about it."""

import pytest
from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec.structs import replace

from jobledger.maintenance import forget
from jobledger.schemas.records import FOREVER
from jobledger.session import Session
from jobledger.streams.kafka import StuckError, intake, watchdog
from jobledger.streams.kafka.cycle import Cycle
from tests.support.cli import wait_for
from tests.support.workers import (
    admin,
    batch,
    begin,
    completed,
    completed_on_feed,
    end,
    expected,
    running_worker,
)


@pytest.fixture(autouse=True)
def quick_watchdog(monkeypatch):
    monkeypatch.setattr(watchdog, "INTERVAL", 0.2)
    monkeypatch.setattr(watchdog, "MAX_STALLED_ROUNDS", 500)
    monkeypatch.setattr(watchdog, "MAX_UNREADY_ROUNDS", 500)


def committed(site):
    return sum(commit.offset for commit in site.kafka.commits().values())


@pytest.mark.parametrize("suffix", ["jobs", "open-jobs"])
def test_input_is_not_committed_while_the_broker_refuses_output(site, kafka, caplog, suffix):
    def limit(size):
        name = f"{kafka.settings.prefix}.{suffix}"
        topic = ConfigResource(ConfigResourceType.TOPIC, name, {"max.message.bytes": str(size)})
        admin(site, lambda it: it.alter_configs([topic]))

    limit(70)
    with running_worker(site):
        site.send([batch(range(10)), batch(range(10, 20), begin)])
        wait_for(lambda: "refused a request" in caplog.text)
        assert site.kafka.backlog()[0] > 0
        limit(1 << 20)
        assert site.settle()
    assert completed(site) == completed_on_feed(site) == expected(range(10))


def test_an_exception_does_not_acknowledge_its_message(site, monkeypatch):
    site.send([batch(range(10))])
    with monkeypatch.context() as patch:
        patch.setattr(Cycle, "run", lambda *_: 1 / 0)
        with running_worker(site) as worker:
            wait_for(lambda: worker.errors)
            assert isinstance(worker.errors.pop(), ZeroDivisionError)
    assert committed(site) == 0
    with running_worker(site):
        assert site.settle()
    assert completed(site) == expected(range(10))


def test_a_backlog_is_whole_after_table_recovery(site, monkeypatch):
    with running_worker(site):
        site.send([batch(range(600), begin)])
        assert site.settle()
    site.send([batch([number], end) for number in range(600)])
    monkeypatch.setattr(intake, "MAX_WAITING_BYTES", 10_000)
    with running_worker(site) as worker:
        assert site.settle()
        assert worker._app.restored == 600
        assert not worker._table.rows  # jobs that have ended leave the table
    assert completed(site) == completed_on_feed(site) == expected(range(600))


def test_messages_that_faust_skips_are_fetched_again(site, monkeypatch):
    offer, skips = intake.Intake.offer, {(0, 1), (1, 9)}  # in the middle, and the very last

    def skipping(self, item, offset):
        if (item.partition, offset) in skips:
            skips.remove((item.partition, offset))
        else:
            offer(self, item, offset)

    monkeypatch.setattr(intake.Intake, "offer", skipping)
    site.send([batch(range(first, first + 20)) for first in range(0, 200, 20)])
    with running_worker(site):
        assert site.settle()
    assert not skips
    assert completed(site) == expected(range(200))


def test_a_group_error_is_noticed(site):
    with running_worker(site) as worker:
        worker._app._consumer._coordinator._pending_exception = errors.KafkaError("SyncGroup")
        wait_for(lambda: worker.errors)
        assert isinstance(worker.errors.pop(), StuckError)


def test_lag_without_progress_is_noticed(site, monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_STALLED_ROUNDS", 3)
    monkeypatch.setattr(intake.Intake, "offer", lambda *_: None)
    with running_worker(site) as worker:
        site.send([batch([1])])
        wait_for(lambda: worker.errors)
        assert "delivers nothing" in str(worker.errors.pop())


def test_a_worker_that_gets_partitions_back_does_not_trust_its_table(site):
    with running_worker(site) as first:
        site.send([batch(range(30), lambda n: begin(n)[:2])])
        assert site.settle()
        with running_worker(site) as second:
            wait_for(lambda: len(site.kafka.workers()) == 2 and first._app.ready.is_set())
            assert first.leads() != second.leads()
            site.send([batch(range(30), lambda n: begin(n)[2:])])
            assert site.settle()
        site.send([batch(range(30), end)])
        assert site.settle()
    assert completed(site) == completed_on_feed(site) == expected(range(30))


def test_a_stale_changelog_does_no_harm(site):
    with running_worker(site):
        site.send([batch(range(10), lambda n: begin(n)[:2]), batch([10], begin)])
        assert site.settle()
        stale = site.kafka.fetch("open-jobs", dict(enumerate(site.kafka.extents("open-jobs"))), 99)
        forget(site, "ap", 0, FOREVER)
        site.send([batch(range(10), begin)])
        assert site.settle()
    for record in stale:
        site.kafka.write("open-jobs", {record.partition: [(record.key, record.value)]})
    site.kafka.write("open-jobs", {0: [(b'["ap","11"]', b"rubbish")]})
    with running_worker(site):
        site.send([batch(range(11), end), batch([11])])
        assert site.settle()
    assert len(stale) == 11
    assert completed(site) == expected([*range(10), 11]) | {"10": 0}


def test_workers_of_one_group_must_share_a_ledger(site, clickhouse, kafka, tmp_path):
    other_store = replace(clickhouse.settings, database=f"{clickhouse.settings.database}_other")
    impatient = replace(kafka.settings, session_timeout=1)
    with Session(replace(site.config, data=tmp_path / "other", clickhouse=other_store)) as other:
        with running_worker(site):
            site.send([batch(range(10))])
            assert site.settle()
            with (
                Session(replace(other.config, kafka=impatient)) as it,
                running_worker(it) as second,
            ):
                assert "store into another ledger" in str(second.errors.pop())
        with running_worker(other):  # alone it may, and it starts from the beginning
            assert other.settle()
        assert completed(other) == expected(range(10))
        other.ledger.engine.execute(f"DROP DATABASE {other_store.database}")
