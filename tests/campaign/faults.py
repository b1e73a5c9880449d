"""Each fault is a generator: it strikes, yields while the fault lasts, and repairs what a person
would. Faults of one round overlap, but no two have the same target."""

import resource
import signal
import time

from jobledger.streams.kafka.topics import FACTS


def kill(site, service, condor, rng):
    service.kill()
    yield
    service.start()


def terminate(site, service, condor, rng):
    service.terminate()
    yield
    service.start()


def freeze(site, service, condor, rng):
    """A worker stays frozen until the others have taken its partitions."""
    service.process.send_signal(signal.SIGSTOP)
    until = time.monotonic()
    if service in site.workers:
        until += site.session.config.kafka.session_timeout + 2
    yield
    time.sleep(max(0, until - time.monotonic()))
    service.process.send_signal(signal.SIGCONT)


def fill_disk(site, service, condor, rng):
    """Every write to a file fails, by a limit that needs no privileges."""
    pid, unlimited = service.process.pid, resource.RLIM_INFINITY
    wait_until_started(service)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))


def wait_until_started(service):
    while not (service.cli.data / "positions").is_dir():
        service.check()
        time.sleep(0.1)


def delete_positions(site, service, condor, rng):
    service.kill()
    service.delete("positions")
    if service is site.readers[0]:
        condor.delete_old_files()
    yield
    service.start()


def delete_local_state(site, service, condor, rng):
    service.kill()
    service.delete()
    yield
    service.start()


def rotate_while_down(site, service, condor, rng):
    service.kill()
    yield
    condor.rotate()
    service.start()


def add_or_remove_worker(site, service, condor, rng):
    service.terminate() if service.process else service.start()
    yield


def ingest_old_input(site, _, condor, rng):
    yield
    if arguments := condor.old_input(rng):
        site.cli("ingest", *arguments, status=None)  # another fault may make it give up


def resend_old_messages(site, _, condor, rng):
    kafka = site.session.kafka
    wanted = {n: it[rng.randrange(len(it)) :] for n, it in enumerate(kafka.extents(FACTS)) if it}
    for record in kafka.fetch(FACTS, wanted, limit=50):
        kafka.write(FACTS, {record.partition: [(None, record.value)]})
    yield


def restart_broker(site, _, condor, rng):
    site.broker.kill()
    yield
    site.broker.start()


def take_clickhouse_away(site, _, condor, rng):
    site.clickhouse.kill()
    yield
    site.clickhouse.start()


def lose_insert_replies(site, _, condor, rng):
    site.clickhouse.fail_inserts("lose the reply", 6)
    yield


def fill_clickhouse_disk(site, _, condor, rng):
    site.clickhouse.fail_inserts("disk full", 10)
    yield


def faults_of(site):
    """Each kind, with the targets that it can have."""
    readers, workers = site.readers, site.workers[:3]
    faults = [
        (kill, readers), (terminate, readers), (freeze, readers), (fill_disk, readers),
        (delete_positions, readers), (rotate_while_down, readers[:1]),
        (ingest_old_input, ["ingest"]),
    ]  # fmt: skip
    if workers:
        faults += [
            (kill, workers), (terminate, workers), (freeze, workers),
            (delete_local_state, workers), (add_or_remove_worker, site.workers[3:]),
            (resend_old_messages, ["kafka"]), (restart_broker, ["kafka"]),
            (take_clickhouse_away, ["clickhouse"]), (lose_insert_replies, ["clickhouse"]),
            (fill_clickhouse_disk, ["clickhouse"]),
        ]  # fmt: skip
    return faults
