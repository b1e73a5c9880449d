import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from msgspec.structs import replace

from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.session import Session
from tests.support.cli import wait_for
from tests.support.workers import admin, batch, running_worker


def test_settle_says_when_no_worker_is_there(site):
    assert site.settle()
    site.send([batch(range(20))])
    assert not site.settle()
    assert site.kafka.backlog() == (3, 0)


def test_a_cursor_resumes_after_its_message(site):
    site.kafka.publish("jobs", [(f"key {n}", b"%d" % n) for n in range(30)])
    first, _ = site.kafka.read("jobs", limit=7)
    values, cursor = [value for value, _ in first[:4]], first[3][1]
    while (page := site.kafka.read("jobs", cursor))[0]:
        values, cursor = values + [value for value, _ in page[0]], page[1]
    assert sorted(map(int, values)) == list(range(30))
    assert cursor == site.kafka.end_cursor("jobs")


def test_an_expired_or_malformed_cursor_is_an_error(site, kafka):
    _, cursor = site.kafka.read("alerts")
    site.kafka.publish("alerts", [("a", b"1"), ("a", b"2")])
    partition = TopicPartition(f"{kafka.settings.prefix}.alerts", 0)
    admin(site, lambda it: it.delete_records({partition: RecordsToDelete(1)}))
    with pytest.raises(LedgerError, match="expired"):
        site.kafka.read("alerts", cursor)
    with pytest.raises(UsageError, match="not a cursor"):
        site.kafka.read("alerts", "k1-2")
    assert [value for value, _ in site.kafka.read("alerts")[0]] == [b"2"]


def test_a_changed_partition_count_is_refused(site, kafka):
    with running_worker(site):
        pass
    changed = replace(site.config, kafka=replace(kafka.settings, partitions=5))
    with Session(changed) as session:
        with pytest.raises(UsageError, match="has 3 partitions, but this config needs 5"):
            session.send([batch([1])])
        names = [f"{kafka.settings.prefix}.{it}" for it in ("facts", "jobs", "open-jobs")]
        admin(site, lambda it: it.create_partitions(dict.fromkeys(names, NewPartitions(5))))
        wait_for(lambda: all(len(t["partitions"]) == 5 for t in admin(site, describe(names))))
        with running_worker(session) as worker:
            assert "had 3 partitions" in str(worker.errors.pop())


def describe(names):
    return lambda it: it.describe_topics(names)
