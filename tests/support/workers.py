"""Small jobs with known figures, and a Kafka worker inside the test's process."""

import threading
from contextlib import contextmanager

import orjson

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.streams.kafka.worker import Worker

T0 = 1_767_225_600_000


def begin(number):
    """Job `number` starts on two cores."""
    return [
        facts.submitted(T0),
        facts.described(T0, user="ana", cores=2),
        facts.executing(T0 + 1000, "node1", 2),
    ]


def end(number):
    """It has run for `number` + 1 seconds."""
    return [facts.finished(T0 + 2000 + number * 1000, "completed", 0, ends_run=True)]


def batch(numbers, *parts, **fields):
    by_key = {str(n): [fact for part in parts or (begin, end) for fact in part(n)] for n in numbers}
    return Batch("ap", "test", by_key, **fields)


def expected(numbers):
    return {str(number): 2 * (number + 1) for number in numbers}


def completed(session):
    """Core seconds by job."""
    rows = session.ledger.rows("SELECT job_id, core_seconds FROM jobs WHERE state = 'completed'")
    assert len(rows) == len(dict(rows))
    return dict(rows)


def completed_on_feed(session):
    messages, cursor = [], None
    while (page := session.kafka.read("jobs", cursor))[0]:
        messages += [orjson.loads(value) for value, _ in page[0]]
        cursor = page[1]
    return {job["job_id"]: job["core_seconds"] for job in latest_jobs(messages)}


def latest_jobs(messages):
    """The feed's rule: for each key, the highest version replaces all others."""
    latest = {it["key"]: it for it in sorted(messages, key=lambda it: it["version"])}
    return [job | {"source": it["source"]} for it in latest.values() for job in it["jobs"]]


@contextmanager
def running_worker(session):
    """What its threads raise is in its `errors`."""
    stop = threading.Event()
    worker = Worker(session.ledger, session.kafka, stop, once=False)
    worker.errors = []

    def guarded(part):
        try:
            part()
        except Exception as error:
            worker.errors.append(error)
            stop.set()

    threads = [threading.Thread(target=guarded, args=(it,)) for it in (worker.run, worker.watch)]
    for thread in threads:
        thread.start()
    try:
        worker.wait_until_ready()
        yield worker
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not worker.errors


def admin(session, request):
    """`request` gets aiokafka's admin client."""
    return session.kafka._connection.call(lambda clients: request(clients.admin))
