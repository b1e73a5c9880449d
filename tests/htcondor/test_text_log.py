"""Text logs as they are found: old, torn, hand-edited, and with no year or zone."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.connectors.htcondor import text_events, text_log
from jobledger.connectors.htcondor.clock import Clock
from jobledger.connectors.htcondor.events import Laps
from jobledger.connectors.htcondor.job_ads import JobAds
from jobledger.schemas.errors import UsageError
from tests.support.cli import DATA
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event, header
from tests.support.loading import batches_of, load, view

BERLIN = ZoneInfo("Europe/Berlin")
REAL_LOG = (DATA / "htcondor/text-default/EventLog").read_bytes()


def written(tmp_path, *events, name="job.log"):
    path = tmp_path / name
    path.write_bytes(b"".join(it if isinstance(it, bytes) else it.encode() for it in events))
    return path


def job(submitted, started, ended, cluster=1):
    return (
        event(0, cluster, submitted, SUBMIT)
        + event(1, cluster, started, EXECUTE)
        + event(5, cluster, ended, TERMINATE)
    )


def test_every_public_event_is_understood_or_rejected(public):
    logs = sorted((public / "htcondor").glob("*/*.log"))
    assert len(logs) == 18
    for log in logs:
        batches = batches_of(log, zone=UTC)
        headings = len(re.findall(rb"(?m)^\d{3} \(", log.read_bytes()))
        assert sum(batch.records for batch in batches) == headings, log
        if "synthetic" not in log.name:
            assert [reject for batch in batches for reject in batch.rejects] == [], log


def test_public_logs_give_their_stated_times(session, public):
    for name in ("gpu_usage", "job_evicted", "aborted_with_errors", "job_disconnected"):
        log = public / f"htcondor/htcanalyze/{name}.log"
        load(session, log, source=name, zone=BERLIN, year=2020)

    (gpu,) = view(session, "jobs", "gpu_usage")
    assert (gpu["wall_seconds"], gpu["gpus"]) == (8 * 3600 + 8 * 60 + 56, 1)
    assert gpu["cpu_seconds"] == 8 * 3600 + 9 * 60 + 6
    evicted = view(session, "runs", "job_evicted")
    assert [run["wall_seconds"] for run in evicted] == [18 * 60 + 3, 5 * 60 + 37]
    (aborted,) = view(session, "jobs", "aborted_with_errors")
    assert (aborted["state"], aborted["wall_seconds"]) == ("removed", 129)
    assert aborted["core_seconds"] is None
    lost, _ = view(session, "runs", "job_disconnected")
    assert (lost["wall_seconds"], lost["unproven_seconds"]) == (57 * 60 + 1, 40 * 60 + 20)


def test_an_abort_after_the_end_changes_nothing(session, public):
    load(session, public / "htcondor/htcondor/abort_after_terminate.log", zone=UTC, year=2010)

    first, _ = view(session, "jobs")
    assert (first["state"], first["wall_seconds"]) == ("failed", 20)


def test_cpu_and_exit_codes_equal_those_of_htcondors_own_reader(session):
    log = DATA / "htcondor/text-cpu/EventLog"
    script = """
import sys, htcondor2
for event in htcondor2.JobEventLog(sys.argv[1]).events(stop_after=0):
    if event.type == htcondor2.JobEventType.JOB_TERMINATED and "Cpus" in event:
        print(f"{event.cluster}.{event.proc}", event["ReturnValue"], event["RunRemoteUsage"])
"""
    environment = {**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}
    theirs = subprocess.check_output(
        [sys.executable, "-c", script, log], env=environment, text=True
    )
    load(session, log, zone=UTC)

    last_runs = {run["job_id"]: run for run in view(session, "runs")}
    jobs = {it["job_id"]: it for it in view(session, "jobs")}
    endings = re.findall(r"(\S+) (\d+) Usr 0 00:00:(\d+), Sys 0 00:00:(\d+)", theirs)
    assert len(endings) >= 5
    for job_id, code, user, system in endings:
        assert jobs[job_id]["exit_code"] == int(code)
        assert last_runs[job_id]["cpu_seconds"] == int(user) + int(system)


@pytest.mark.parametrize(
    ("saved", "year", "first_year"),
    [
        ("2024-01-01T09:00", None, 2023),
        ("2024-12-31T23:00", None, 2023),
        ("2024-01-01", 2019, 2019),
    ],
)
def test_a_log_with_no_year_ends_before_it_was_saved(session, tmp_path, saved, year, first_year):
    log = written(tmp_path, job("12/31 23:00:00", "12/31 23:30:00", "01/01 00:30:00"))
    saved_at = datetime.fromisoformat(saved).replace(tzinfo=UTC).timestamp()
    if saved.startswith("2024-12"):
        saved_at -= 86400
    os.utime(log, (saved_at, saved_at))
    batches = batches_of(log, zone=UTC, year=year)
    session.send(batches)

    (stored,) = view(session, "jobs")
    assert stored["started_at"] == f"{first_year}-12-31T23:30:00.000Z"
    assert stored["wall_seconds"] == 3600
    assert f"beginning in {first_year}" in batches[0].notes[0]


def test_29_february_needs_a_leap_year(session, tmp_path):
    log = written(tmp_path, job("02/28 23:00:00", "02/29 10:00:00", "03/01 10:00:00"))
    os.utime(log, (1_790_000_000, 1_790_000_000))  # in 2026
    load(session, log, zone=UTC)

    assert view(session, "jobs")[0]["started_at"] == "2024-02-29T10:00:00.000Z"


@pytest.mark.parametrize(
    "stamp",
    ["2026-06-01 12:{}:00", "2026-06-01T12:{}:00.250", "2026-06-01 10:{}:00Z", "06/01 12:{}:00",
     "06/01 10:{}:00.999Z", "2026-06-01T15:{}:00+05:00"],
)  # fmt: skip
def test_each_date_style_gives_the_same_times(tmp_path, stamp):
    log = written(tmp_path, job(*(stamp.format(minute) for minute in (10, 20, 30))))
    batch, _ = batches_of(log, zone=BERLIN, year=2026)

    assert sorted({fact[0] for fact in batch.facts["1.0"]}) == [
        datetime(2026, 6, 1, 10, minute, tzinfo=UTC).timestamp() * 1000 for minute in (10, 20, 30)
    ]


def test_a_header_offset_is_not_carried_over_a_clock_change(tmp_path):
    created = int(datetime(2026, 10, 20, 12, tzinfo=BERLIN).timestamp())
    events = job("2026-10-20 12:00:00", "2026-10-20 12:00:05", "2026-10-27 12:00:00")
    log = written(tmp_path, header(created, "2026-10-20 12:00:00"), events)

    with pytest.raises(UsageError, match="--timezone"):
        batches_of(log, usual_zone=UTC)


@pytest.mark.parametrize(
    "damage",
    [
        b"001 (002.000.000) 2026-06-01 10:0",
        b"005 (002.000.000) 2026-06-01 10:00:00 Job terminated.\n\t(1) Normal termin",
        b"006 (002.000.000) 2026-06-01 10:00:00 Image size of job updated: 1\n",
        b"a stray line \xff\n",
        b"005 (002.000.000) 2026-06-01 10:00:00 Job terminated.\n\tnothing more\n...\n",
        b"000 (002.000.000) 2026-13-41 10:00:00 Job submitted from host: <192.0.2.1>\n...\n",
        b"099 (002.000.000) 2026-06-01 10:00:00 From a later release\n...\n",
    ],
)
def test_a_damaged_event_is_one_reject_and_costs_no_other(session, tmp_path, damage):
    before = event(0, 1, "2026-06-01 10:00:00", SUBMIT)
    after = event(1, 1, "2026-06-01 10:00:00", EXECUTE) + event(
        5, 1, "2026-06-01 11:00:00", TERMINATE
    )
    log = written(tmp_path, before, damage, after)
    load(session, log, zone=UTC)
    load(session, log.rename(tmp_path / "job.log.old"), zone=UTC)

    (stored,) = view(session, "jobs")
    assert (stored["job_id"], stored["wall_seconds"]) == ("1.0", 3600)
    (reject,) = view(session, "rejects")
    assert reject["origin"].endswith(f":{len(before)}")


def test_a_users_text_cannot_end_another_job(session, tmp_path):
    imitation = "009 (001.000.000) 2026-06-01 10:10:00 Job was aborted."
    log = written(
        tmp_path,
        event(0, 1, "2026-06-01 10:00:00", SUBMIT),
        event(0, 2, "2026-06-01 10:00:00", f"{SUBMIT}\n    {imitation}"),
        event(12, 2, "2026-06-01 10:00:01", f"Job was held.\n\t{imitation}"),
    )
    load(session, log, zone=UTC)

    assert [it["state"] for it in view(session, "jobs")] == ["waiting", "held"]
    assert view(session, "rejects") == []


@pytest.mark.parametrize(
    "saved",
    [
        REAL_LOG.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + REAL_LOG,
        REAL_LOG.replace(b"...\n", b"...\n\n"),
        REAL_LOG.replace(b"...\n", b"...\n\0\0\0"),
        REAL_LOG.replace(b"\t", b"    "),
        REAL_LOG.rstrip(),
    ],
    ids=["crlf", "bom", "blank lines", "nul bytes", "spaces for tabs", "no last newline"],
)
def test_a_resaved_log_gives_the_same_facts(tmp_path, saved):
    def facts_of(data):
        batches = batches_of(written(tmp_path, data), zone=UTC)
        assert not any(batch.rejects for batch in batches)
        return {
            (it, fact) for batch in batches for it, said in batch.facts.items() for fact in said
        }

    assert facts_of(saved) == facts_of(REAL_LOG)


@given(st.lists(st.tuples(st.integers(0, 6000), st.integers(0, 300), st.binary(max_size=8))))
def test_no_damage_crashes_the_parser(edits):
    data = bytearray(REAL_LOG[:6000])
    for start, length, junk in edits:
        data[start : start + length] = junk
    clock = Clock([BERLIN], "log")
    clock.begin(None, 2026)
    parsed = text_log.parse(bytes(data), clock, Laps(), JobAds(), marks_repeated_hour=True)

    assert parsed.events >= len(parsed.problems)
    assert all(0 <= problem.offset <= len(data) for problem in parsed.problems)


@pytest.mark.parametrize(
    "heading",
    [
        "014 (007.000.001) 2026-12-31 23:59:59",
        "001 (008.000.000) 2026-12-31 23:59:59",
        "001 (008.000.000) 01/01 00:00:01",
    ],
)
@pytest.mark.parametrize("cut", [b"\n", b""], ids=["at a line's end", "in mid-line"])
def test_an_event_that_a_torn_one_runs_into_is_found(heading, cut):
    torn = b"006 (007.000.000) 2026-12-31 23:59:58 Image size of job" + cut
    following = f"{heading} Node 1 executing on host: <node1>\n...\n".encode()
    parsed = text_log.parse(
        torn + following, dated_clock(), Laps(), JobAds(), marks_repeated_hour=False
    )

    assert [(it.offset, it.reason) for it in parsed.problems] == [(0, "the event is cut short")]
    assert list(parsed.facts) == [f"{heading[7]}.0"]


def test_a_torn_event_is_found_next_to_the_end_of_a_month():
    data = (
        b"006 (007.000.000) 2026-01-31 23:59:58 Image size of"
        b"009 (008.000.000) 2026-01-31 23:59:59 Job was aborted.\n...\n"
        b"009 (009.000.000) 2026-02-01 00:00:01 Job was aborted.\n...\n"
    )
    parsed = text_log.parse(data, dated_clock(), Laps(), JobAds(), marks_repeated_hour=False)

    assert (len(parsed.problems), list(parsed.facts)) == (1, ["8.0", "9.0"])


@given(st.integers(0, 6000), st.integers(0, 300))
def test_the_quick_way_to_cut_a_log_agrees_with_the_careful_one(start, length):
    whole = REAL_LOG[: text_events.boundary(REAL_LOG[:7000])]
    data, problems = whole[:start] + whole[start + length :], []
    careful, _ = text_events.salvage(data, problems)

    assert text_events.tidy_events(whole)
    assert text_events.tidy_events(data) in ([None] if problems else [careful, None])


def dated_clock():
    clock = Clock([UTC], "log")
    clock.begin(1_798_761_598_000)
    return clock
