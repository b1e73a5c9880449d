"""Following history, folders and the queue. The real schedd is in tests/live/check_htcondor.py;
here its listings are those captured from it."""

import json
import socket
from datetime import UTC

import pytest

from jobledger.connectors.base import Context
from jobledger.connectors.htcondor.live import streams
from jobledger.connectors.htcondor.schedd import local
from jobledger.connectors.htcondor.schedd.queue import QueueStream, Sightings
from jobledger.connectors.htcondor.settings import Settings
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.times import now_ms
from tests.support.condor_ads import (
    POOLS,
    T0,
    UNIVERSES,
    completed,
    history,
    jobs_of,
    long_form,
    rejects_of,
)
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event
from tests.support.loading import batches_of


@pytest.fixture(autouse=True)
def no_pool_of_the_host(monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")


class Polled:
    def __init__(self):
        self.position, self.batches = {}, []

    def poll(self, stream):
        """Returns the number of records read."""
        new = []
        for batch, position in stream.poll(self.position):
            new.append(batch)
            self.position = json.loads(json.dumps(position))
        self.batches += new
        return sum(batch.records for batch in new)

    def restart_and_poll(self, **settings):
        (stream,) = streams(Settings(name="ap1", **settings), Context(True, UTC))
        return self.poll(stream)


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def test_history_is_tailed_through_half_written_ads_rotation_and_a_gap(tmp_path):
    path, source = tmp_path / "history", Polled()
    second = history(completed(2))
    assert source.restart_and_poll(history=path) == 0
    append(path, history(completed(1)) + second[:-5])
    assert source.restart_and_poll(history=path) == 1
    append(path, second[-5:])
    path.rename(tmp_path / "history.20260101T000500")
    append(path, history(completed(3)))
    assert source.restart_and_poll(history=path) == 2
    assert not any(batch.gaps for batch in source.batches)

    path.write_text(history(completed(5, start=T0 + 900)))
    source.restart_and_poll(history=path)

    assert sorted(jobs_of(source.batches)) == ["1.0", "2.0", "3.0", "5.0"]
    assert {(it.source, it.identity) for it in source.batches[1:]} == {("ap1", "ap1.example.org")}
    (gap,) = source.batches[-1].gaps
    assert (gap.start, gap.end) == ((T0 + 110) * 1000, (T0 + 1000) * 1000)


def test_a_bad_ad_is_one_reject_whether_ingested_or_followed(tmp_path):
    path, source = tmp_path / "history", Polled()
    append(path, history(completed(1), completed(2, QDate="soon")))
    source.restart_and_poll(history=path)

    (followed,) = rejects_of(source.batches)
    (ingested,) = rejects_of(batches_of(path.rename(tmp_path / "history.20260101T000500")))
    assert followed.key == ingested.key != ""


def test_per_job_history_is_read_once_it_is_whole(tmp_path):
    source, settings = Polled(), {"history_folders": [tmp_path]}
    append(tmp_path / "history.1.0", long_form(completed(1)))
    append(tmp_path / ".history.2.0.tmp", long_form(completed(2)))
    assert source.restart_and_poll(**settings) == 1
    (tmp_path / ".history.2.0.tmp").rename(tmp_path / "history.2.0")
    (tmp_path / "history.1.0").unlink()
    assert source.restart_and_poll(**settings) == 1
    assert source.restart_and_poll(**settings) == 0

    assert [job.wall for job in jobs_of(source.batches).values()] == [100_000, 100_000]
    assert list(source.position) == [str(tmp_path / "history.2.0")]


def test_user_logs_are_found_as_they_appear(tmp_path):
    source = Polled()
    settings = {"user_logs": [tmp_path / "home/*/runs/**/*.log", tmp_path / "dag"]}
    log = tmp_path / "home/alice/runs/a/b/job.log"
    assert source.restart_and_poll(**settings) == 0
    append(
        log,
        event(0, 1, "2026-01-01 00:00:00", SUBMIT) + event(1, 1, "2026-01-01 00:00:10", EXECUTE),
    )
    append(tmp_path / "home/bob/runs/program.log", "Step 1\n...\n")
    append(tmp_path / "dag/nodes.log", event(0, 2, "2026-01-01 00:00:05", SUBMIT))
    assert source.restart_and_poll(**settings) == 3
    assert jobs_of(source.batches)["1.0"].state == "running"
    append(log, event(5, 1, "2026-01-01 00:01:10", TERMINATE))
    assert source.restart_and_poll(**settings) == 1

    jobs = jobs_of(source.batches)
    assert (jobs["1.0"].wall, jobs["2.0"].state, rejects_of(source.batches)) == (
        60_000,
        "waiting",
        [],
    )


class Queue:
    def __init__(self, ads):
        self.ads = {ad["ClusterId"] + ad["ProcId"] / 10: ad for ad in ads}

    def stream(self, log=None, once=False):
        def listing():
            return [json.dumps(ad).encode() for ad in self.ads.values()]

        return QueueStream("ap1", listing, 1, log, once=once)


def running(cluster, start, **changes):
    ad = completed(cluster, start=start, JobStatus=2, RemoteWallClockTime=0.0, RemoteUserCpu=0.0)
    return ad | {"CompletionDate": 0, "EnteredCurrentStatus": start, "ShadowBday": start} | changes


def test_the_queue_gives_owners_and_live_cpu_dated_when_it_was_measured():
    start, source = now_ms() // 1000 - 1000, Polled()
    queue = Queue([running(1, start)])
    stream = queue.stream()
    assert (source.poll(stream), source.poll(stream)) == (1, 0)
    job = jobs_of(source.batches)["1.0"]
    assert (job.state, job.user, job.account, job.cpu) == ("running", "alice", "physics", None)
    assert job.wall >= 1_000_000

    queue.ads[1] |= {"RemoteUserCpu": 900.0, "StatsLifetimeStarter": 600}
    source.poll(stream)

    job = jobs_of(source.batches)["1.0"]
    assert job.cpu_counted / job.cpu_capacity == 0.75


def test_the_other_procs_of_a_parallel_job_are_not_jobs():
    source = Polled()
    source.poll(Queue(json.loads((UNIVERSES / "queue.json").read_text())).stream())

    jobs = jobs_of(source.batches)
    assert sorted(jobs) == ["1.0", "2.0", "3.0", "4.0", "5.0"]
    assert (jobs["1.0"].core_time, jobs["2.0"].cores, jobs["4.0"].state) == (0, 6, "waiting")


def test_a_job_that_left_during_a_gap_is_closed_once_the_log_is_read():
    start, source = now_ms() // 1000 - 1000, Polled()
    queue = Queue([running(1, start), running(2, start)])
    source.poll(queue.stream())
    del queue.ads[1]
    log = Sightings()
    stream = queue.stream(log)  # after a restart

    source.poll(stream)
    assert jobs_of(source.batches)["1.0"].state == "running"
    log.read_until = now_ms() + 60_000
    source.poll(stream)

    jobs = jobs_of(source.batches)
    assert (jobs["1.0"].state, jobs["2.0"].state) == ("unknown", "running")
    assert source.position == {"2": [0]}


def test_only_jobs_that_the_log_left_open_are_closed():
    source, log = Polled(), Sightings()
    source.batches = batches_of(POOLS / "text-default/EventLog")
    for batch in source.batches:
        log.note(batch.facts)
    log.has_paused.set()
    logged = len(source.batches)

    source.poll(Queue([]).stream(log, once=True))

    closed = {job for batch in source.batches[logged:] for job in batch.facts}
    assert closed == {"50.0", "51.0", "52.0", "53.0"}


def test_a_run_that_nothing_ended_stops_when_the_queue_shows_the_job_idle():
    start, source = now_ms() // 1000 - 1000, Polled()
    idle = {"JobStatus": 1, "ShadowBday": 0, "EnteredCurrentStatus": start + 400}
    source.poll(Queue([running(1, start, **idle)]).stream())

    job = jobs_of(source.batches)["1.0"]
    assert (job.state, job.wall, job.unproven) == ("waiting", 0, 400_000)


def test_condor_q_lists_the_queue_where_the_package_cannot_authenticate(tmp_path, monkeypatch):
    def refused(*_):
        raise UnavailableError("AUTHENTICATE:1004:Failed to authenticate using FS")

    address_file, tool = tmp_path / "address", tmp_path / "condor_q"
    address_file.write_text("<127.0.0.1:1>\n$CondorVersion: 23.9.6 $\n")
    is_that_schedd = f'[ "$_CONDOR_SCHEDD_ADDRESS_FILE" = "{address_file}" ]'
    tool.write_text(f'#!/bin/sh\n{is_that_schedd} && /bin/cat "{UNIVERSES}/queue.json"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(local, "_ask", refused)
    source = Polled()

    source.poll(QueueStream("ap1", lambda: local.list_queue(address_file), 1, None, once=True))

    assert jobs_of(source.batches)["5.0"].user == "alice"


@pytest.fixture
def host_config(tmp_path, monkeypatch):
    config = tmp_path / "condor_config"
    config.write_text(f"LOG = {tmp_path}\nSPOOL = {tmp_path}\nEVENT_LOG = $(LOG)/EventLog\n")
    monkeypatch.setenv("CONDOR_CONFIG", str(config))


@pytest.mark.usefixtures("host_config")
def test_the_local_schedd_is_used_only_for_its_own_log(tmp_path):
    def names(log, **settings):
        source = Settings(name="ap1", event_log=tmp_path / log, **settings)
        return [stream.name for stream in streams(source, Context(True, UTC))]

    assert names("EventLog") == ["event-log", "history", "epoch-history", "schedd"]
    assert names("copy/EventLog") == names("EventLog", schedd=False) == ["event-log"]


@pytest.mark.usefixtures("host_config")
def test_with_no_schedd_reachable_all_else_works(cli, tmp_path):
    append(tmp_path / "EventLog", event(0, 1, "2026-01-01 00:00:00Z", SUBMIT))
    append(tmp_path / "history", history(completed()))
    cli.configure(f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{tmp_path}/EventLog"')
    with socket.socket() as refusing:  # the test's own port, on which nothing listens
        refusing.bind(("127.0.0.1", 0))
        address = f"<127.0.0.1:{refusing.getsockname()[1]}>\n$CondorVersion: 23.9.6 2024-08-08 $\n"
        (tmp_path / ".schedd_address").write_text(address)

        assert "the schedd does not answer" in cli("run", "--once").stderr

    assert cli.sql("SELECT user, wall_seconds FROM jobs") == [
        {"user": "alice", "wall_seconds": 100}
    ]
