"""Following a global log while it is written, rotated and truncated."""

import json
import shutil
import time
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from jobledger.connectors.base import Context
from jobledger.connectors.htcondor.live import EventLogStream
from jobledger.connectors.htcondor.settings import Settings
from tests.support.cli import DATA, wait_for
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event
from tests.support.loading import load, view

POOLS = DATA / "htcondor"
GENERATIONS = sorted((POOLS / "legacy-newyear-rot1/generations").iterdir())
CHICAGO = ZoneInfo("America/Chicago")


class Tail:
    """Keeps the position as the runner does: through JSON."""

    def __init__(self, log, zone, once=True):
        self.settings = Settings(name="tailed", event_log=log, timezone=str(zone))
        self.once, self.position, self.batches = once, {}, []
        self.restart()

    def restart(self):
        self.stream = EventLogStream(self.settings, Context(self.once, None))

    def poll(self):
        for batch, position in self.stream.poll(self.position):
            self.batches.append(batch)
            self.position = json.loads(json.dumps(position))

    def store(self, session):
        self.restart()  # so that the next heartbeat is due
        self.poll()
        session.send(self.batches)


def append(log, data):
    with log.open("ab") as file:
        file.write(data if isinstance(data, bytes) else data.encode())


def rotate(log):
    if log.exists():
        log.replace(f"{log}.old")
    log.touch()


def assert_same_ledger(session):
    for name in ("jobs", "spans", "gaps", "rejects"):
        assert view(session, name, "tailed") == view(session, name, "whole")


@pytest.mark.parametrize("restarts", [False, True])
def test_half_written_events_and_rotation_lose_nothing(session, tmp_path, restarts):
    log = tmp_path / "EventLog"
    tail = Tail(log, CHICAGO)
    for generation in GENERATIONS:
        rotate(log)
        data = generation.read_bytes()
        for start in range(0, len(data), 97):
            tail.poll()  # the last piece is still unread when the file is rotated
            if restarts:
                tail.restart()
            append(log, data[start : start + 97])
    tail.store(session)
    load(session, *GENERATIONS, source="whole", zone=CHICAGO)

    assert_same_ledger(session)
    assert sum(batch.records for batch in tail.batches) == sum(
        generation.read_text().count("\n...\n") for generation in GENERATIONS
    )


def test_a_first_start_reads_the_rotated_files_in_order(session):
    zone, log = ZoneInfo("Europe/Berlin"), POOLS / "text-dst-rotn/EventLog"
    Tail(log, zone).store(session)
    load(session, *log.parent.glob("EventLog*"), source="whole", zone=zone)

    assert_same_ledger(session)


def test_a_file_that_rotation_deleted_is_finished_through_its_open_handle(session, tmp_path):
    log = tmp_path / "EventLog"
    first = GENERATIONS[0].read_bytes()
    append(log, first[:1000])
    tail = Tail(log, CHICAGO)
    tail.poll()
    append(log, first[1000:])
    for generation in GENERATIONS[1:3]:
        rotate(log)
        append(log, generation.read_bytes())
    tail.poll()
    tail.store(session)
    load(session, *GENERATIONS[:3], source="whole", zone=CHICAGO)

    assert_same_ledger(session)


def test_rotation_that_outruns_the_reader_is_a_gap(session, tmp_path):
    log = tmp_path / "EventLog"
    shutil.copy(GENERATIONS[0], log)
    tail = Tail(log, CHICAGO)
    tail.poll()
    tail.restart()
    for generation in GENERATIONS[1:]:
        rotate(log)
        append(log, generation.read_bytes())
    tail.store(session)

    (gap,) = view(session, "gaps")
    lost = sum(generation.stat().st_size for generation in GENERATIONS[1:3])
    assert f"{lost:,} bytes" in gap["reason"]
    assert (gap["started_at"][:16], gap["ended_at"]) == (
        "2027-01-01T05:59",
        "2027-01-01T06:00:05.000Z",
    )
    # What was open when the gap began does not accrue across it.
    stale = [span for span in view(session, "spans") if span["is_open"]]
    assert all(
        it["ended_at"] <= gap["started_at"] or it["started_at"] >= gap["ended_at"] for it in stale
    )


@pytest.mark.parametrize("keeps_a_copy", [False, True])
def test_a_truncated_log_is_read_from_its_new_beginning(session, tmp_path, keeps_a_copy):
    def job(cluster):
        stamps = [f"2026-06-01 1{cluster}:{minute}:00" for minute in (10, 20, 30)]
        return "".join(
            map(event, (0, 1, 5), [cluster] * 3, stamps, (SUBMIT, EXECUTE, TERMINATE), strict=True)
        )

    log = tmp_path / "EventLog"
    append(log, job(1))
    tail = Tail(log, UTC)
    tail.poll()
    append(log, job(2))
    if keeps_a_copy:
        shutil.copy(log, f"{log}.1")
    log.write_text(job(3) + job(4))
    tail.poll()
    tail.store(session)

    found = [it["job_id"] for it in view(session, "jobs")]
    assert found == (["1.0", "2.0", "3.0", "4.0"] if keeps_a_copy else ["1.0", "3.0", "4.0"])
    assert len(view(session, "gaps")) == (0 if keeps_a_copy else 1)


def running_job(log, seconds_ago):
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() - seconds_ago))
    append(log, event(0, 1, stamp, SUBMIT) + event(1, 1, stamp, EXECUTE))


def test_a_job_left_open_in_an_old_log_does_not_accrue(session, tmp_path):
    running_job(tmp_path / "EventLog", seconds_ago=400 * 86400)
    Tail(tmp_path / "EventLog", UTC, once=False).store(session)

    (job,) = view(session, "jobs")
    assert (job["state"], job["wall_seconds"]) == ("running", 0)


def test_a_running_jobs_usage_grows_and_can_be_queried_during_run(cli, tmp_path):
    def core_seconds():
        return sum(row["core_seconds"] for row in cli.sql("SELECT core_seconds FROM jobs"))

    running_job(tmp_path / "EventLog", seconds_ago=100)
    cli.configure('[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "EventLog"')
    runner = cli.start("run")

    wait_for(lambda: core_seconds() >= 200)
    first = core_seconds()
    wait_for(lambda: core_seconds() > first)
    runner.terminate()
    assert runner.wait(60) == 0


def test_a_second_run_on_one_data_folder_is_refused(cli, tmp_path):
    running_job(tmp_path / "EventLog", seconds_ago=100)
    cli.configure('[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "EventLog"')
    first = cli.start("run")
    wait_for(lambda: cli.sql("SELECT job_id FROM jobs"))

    assert "another jobledger is already reading" in cli("run", "--once", status=1).stderr
    assert first.poll() is None
