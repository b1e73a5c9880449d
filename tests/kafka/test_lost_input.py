"""Messages that cannot be used, and messages that are gone."""

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from jobledger.reports.question import answer, parse_question
from jobledger.schemas import facts
from jobledger.schemas.batch import Coverage
from jobledger.schemas.times import now_ms
from tests.support.cli import wait_for
from tests.support.workers import T0, admin, batch, begin, completed, end, expected, running_worker


def test_poison_goes_to_rejects_and_stops_nothing(site, kafka):
    envelope = b'{"format":1,"batch":{"source":"ap","scheduler":"x","shards":%d,"facts":%b}}'
    poison = [
        b"\xff\xfe password=hunter2",
        None,
        b'{"format":1}',
        envelope % (7, b"{}"),
        envelope % (3, b'{"x":[[]]}'),
        envelope % (3, b'{"y":[[{},[1],10]]}'),
    ]
    site.send([batch(range(10))])
    site.kafka.write("facts", {0: [(b"key", value) for value in poison]})
    site.send([batch([99], lambda _: [facts.finished(T0, "failed", "not a number")])])
    site.send([batch(range(10, 20))])
    with running_worker(site):
        assert site.settle()
    assert completed(site) == expected(range(20))
    rejects = site.ledger.rows("SELECT origin, reason, excerpt FROM rejects")
    assert len(rejects) == len(poison) + 1
    origin = f"{kafka.settings.prefix}.facts partition 0 offset 1"
    assert [origin, "it is not a batch of facts", None] in rejects
    assert "hunter2" not in str(rejects)


def test_a_newer_message_stops_the_worker_and_is_kept(site):
    site.kafka.write("facts", {0: [(None, b'{"format":2,"batch":{}}')]})
    with running_worker(site) as worker:
        wait_for(lambda: worker.errors)
        assert "upgrade the workers" in str(worker.errors.pop())
    assert site.kafka.backlog()[0] == 1


@pytest.mark.parametrize("more_follows", [True, False])
def test_what_retention_removed_unread_is_a_gap(site, kafka, more_follows):
    with running_worker(site):
        site.send([batch([5], begin, coverage=[Coverage("log", T0, T0 + 3000)])])
        assert site.settle()
    site.send([batch([5], end, coverage=[Coverage("log", T0, T0 + 9000)])])
    topic = f"{kafka.settings.prefix}.facts"
    ends = enumerate(site.kafka.extents("facts"))
    removal = {TopicPartition(topic, number): RecordsToDelete(it.stop) for number, it in ends}
    admin(site, lambda it: it.delete_records(removal))
    later = batch([6], coverage=[Coverage("log", T0, now_ms())])
    if more_follows:
        site.send([later])
    with running_worker(site):
        assert site.settle()
        site.send([later])
        assert site.settle()
    assert completed(site) == expected([6])
    # The job whose end was lost is charged as far as it was seen, not until today.
    assert site.ledger.rows("SELECT wall_seconds FROM jobs WHERE job_id = '5'") == [[2]]
    notes = answer("usage", site.ledger, parse_question(site.config)).notes
    assert any("retention removed 1 unread messages" in note for note in notes)


def test_transaction_markers_are_no_gap(site, kafka):
    async def write_in_transaction(clients):
        producer = AIOKafkaProducer(**clients.options, transactional_id=kafka.settings.prefix)
        async with producer, producer.transaction():
            await producer.send(f"{kafka.settings.prefix}.facts", b"foreign", partition=0)

    site.kafka._connection.call(write_in_transaction)
    wait_for(lambda: site.kafka.extents("facts")[0].stop == 2)
    site.send([batch(range(10))])
    with running_worker(site):
        assert site.settle()
    assert completed(site) == expected(range(10))
    assert site.ledger.rows("SELECT * FROM gaps") == []
