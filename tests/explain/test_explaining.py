"""`job`, `reconcile` and `forget`."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from jobledger.explain.drawing import drawn
from jobledger.explain.reconcile import reconcile
from jobledger.explain.story import stories
from jobledger.operations import forgetting
from jobledger.reports.question import parse_question
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.records import FOREVER
from tests.support.condor_ads import (
    POOLS,
    REPORTED,
    T0,
    UNIVERSES,
    captured_ads,
    completed,
    history,
)
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event
from tests.support.loading import load, view

POOL = POOLS / "text-default"


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_reconcile_explains_the_whole_difference(session):
    load(session, POOL / "EventLog", POOL / "history.json.gz", source="ap1")
    load(session, UNIVERSES / "history.gz", source="other")
    question = parse_question(session.config)

    rows = reconcile(session.ledger, question, "ap1").dicts()
    each = reconcile(session.ledger, question, by_job=True).dicts()

    assert {(row["source"], row["job_id"]): row["cause"] for row in each} == {
        ("ap1", "45.0"): "schedd_restart",
        ("ap1", "46.0"): "removed_no_wall_time",
        ("ap1", "47.0"): "schedd_restart",
        ("ap1", "48.0"): "earlier_attempts",
        ("ap1", "16.0"): "lost_contact",
        ("ap1", "49.0"): "lost_contact",
        ("ap1", "50.0"): "still_open",
        ("ap1", "51.0"): "still_open",
        ("other", "1.0"): "routed",
        **{("other", job_id): "size" for job_id in ("2.0", "3.0", "4.0")},
    }
    totals = {row["account"]: row for row in rows if row["cause"] == "total"}
    assert len(totals) == 4
    for account, total in totals.items():
        ads = [ad for ad in captured_ads(POOL).values() if ad.get("AcctGroup") == account]
        causes = [row for row in rows if row["account"] == account and row is not total]
        booked = sum(ad["CumulativeSlotTime"] for ad in ads) / 3600
        assert total["scheduler_core_hours"] == pytest.approx(booked)
        difference = sum(row["difference_core_hours"] for row in causes)
        assert total["ledger_core_hours"] - booked == pytest.approx(difference)
    (restart,) = (row for row in rows if row["largest_jobs"] == "47.0")
    assert restart["difference_core_hours"] * 3600 == pytest.approx(80 - 10, abs=3)


def test_reconcile_slurm_and_missing_records(session, tmp_path):
    def completion(job, state, submit, start, end):
        return (
            f"JobId={job} UserId=bob(1) GroupId=users(1) Name=x JobState={state} Partition=p"
            f" TimeLimit=60 StartTime=2026-01-01T{start}:00 EndTime=2026-01-01T{end}:00 NodeList=n1"
            " NodeCnt=1 ProcCnt=2 WorkDir=/ ReservationName= Tres=cpu=2,node=1 Account=lab"
            f" QOS=normal WcKey= Cluster=c SubmitTime=2026-01-01T{submit}:00"
            f" EligibleTime=2026-01-01T{submit}:00 DerivedExitCode=0:0 ExitCode=0:0 \n"
        )

    feed = completion(1, "PREEMPTED", "00:00", "00:00", "01:00")
    feed += completion(2, "COMPLETED", "00:00", "00:00", "00:30")
    sacct = (
        "JobID|Cluster|User|Account|State|Submit|Start|End|Suspended|AllocTRES\n"
        "1|c|bob|lab|COMPLETED|2026-01-01T01:00:00|2026-01-01T02:00:00|2026-01-01T05:00:00"
        "|00:00:00|cpu=2\n"
    )
    load(session, written(tmp_path, "jobcomp", feed), zone=UTC)
    load(session, written(tmp_path, "sacct", sacct), zone=UTC)

    rows = reconcile(session.ledger, parse_question(session.config)).rows
    late = reconcile(session.ledger, parse_question(session.config, start="2026-01-01T04:00")).rows

    assert [row[1:6] for row in rows] == [
        ["total", 2, 6, 9, 3],
        ["earlier_attempts", 1, 6, 8, 2],
        ["missing_from_scheduler", 1, 0, 1, 1],
    ]
    assert [row[1:3] for row in late] == [["total", 1], ["earlier_attempts", 1]]


def test_reconcile_names_a_suspension_that_the_scheduler_left_out(session):
    start = T0 * 1000
    said = [
        facts.executing(start, cores=2),
        facts.suspended(start + 600_000),
        facts.resumed(start + 2_400_000),
        facts.finished(start + 3_600_000, "completed", 0, ends_run=True),
        facts.totals(start + 3_600_000, runs=1, wall=1_800_000, core_time=3_600_000),
    ]
    session.send([Batch("ap1", "htcondor", {"1.0": said})])

    rows = reconcile(session.ledger, parse_question(session.config)).rows

    assert [row[1:6] for row in rows] == [["total", 1, 1, 2, 1], ["suspension", 1, 1, 2, 1]]


def test_job_says_what_each_attempt_did_and_what_is_proven(session, tmp_path):
    ads = REPORTED | {"JobBatchName": "x"}, completed(7, Owner="bob")
    load(
        session, written(tmp_path, "history", history(*ads).replace('"x"', '"\x1b[2J"')), source="a"
    )

    old, new = stories(session.ledger, "7", zone=ZoneInfo("Europe/Berlin"))

    first, second = (" ".join(run["sentences"]) for run in old.runs)
    assert "at 2022-01-04 05:34:48. It staged in for 1 s and executed." in first
    assert "1 s is proven" in first
    assert "2 h 6 min 15 s more is unproven" in first
    assert "not known to have executed" in second
    assert "booked no wall time" in old.sentences[-1]
    assert "30% of the CPU" in " ".join(new.sentences)
    picture = drawn(old, UTC)
    assert "\x1b" not in picture
    assert picture.count("?") == 40
    with pytest.raises(LedgerError, match=r"no job 7\.0 in b"):
        stories(session.ledger, "7.0", "b")


def test_forget_removes_what_it_showed(session, tmp_path):
    ads = [completed(1), completed(2, start=T0 + 3550), completed(3, start=T0 + 4000)]
    ads += [completed(1, start=T0 + 5000, AcctGroup="biology"), completed(4, wall=9000)]
    for source in ("a", "b"):
        load(session, written(tmp_path, "history", history(*ads)), source=source)
    start, end = (T0 + 3600) * 1000, (T0 + 7200) * 1000
    session.send([Batch("a", "", rejects=[Reject("f:1", "?"), Reject("f:2", "?", at=start)])])

    doomed = forgetting.preview(session.ledger, "a", start, end)
    forgetting.forget(session, "a", start, end)

    assert [row[:2] for row in doomed.jobs.rows] == [["biology", 1], ["physics", 2]]
    assert (doomed.rejects, doomed.undated_rejects_kept) == (1, 1)
    assert [job["job_id"] for job in view(session, "jobs", "a")] == ["1.0", "4.0"]
    assert [reject["origin"] for reject in view(session, "rejects")] == ["f:1"]
    assert forgetting.preview(session.ledger, "a", 0, FOREVER).job_count == 2
    forgetting.forget(session, "a", 0, FOREVER)
    assert view(session, "jobs", "a") == view(session, "rejects") == []
    assert len(view(session, "jobs", "b")) == 5


def test_a_source_followed_in_the_wrong_zone_can_be_read_again(cli, tmp_path):
    events = [(0, 1, SUBMIT), (1, 1, EXECUTE), (0, 2, SUBMIT), (1, 2, EXECUTE), (5, 1, TERMINATE)]
    text = "".join(
        event(number, job, f"2026-01-01 12:0{minute}:00", body)
        for minute, (number, job, body) in enumerate(events)
    )
    log = written(tmp_path, "EventLog", text)
    config = f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{log}"\nschedd = false\n'
    cli.configure(config + 'timezone = "UTC"')
    cli("run", "--once")

    assert "This removes 2 jobs" in cli("forget", "--source", "ap1", status=1).stderr
    cli("forget", "--source", "ap1", "--from", "2026-01-01", "--to", "2026-01-02", "--yes")
    cli.configure(config + 'timezone = "Europe/Berlin"')
    cli("run", "--once")

    # Coverage left over from the wrong zone would have it run for another hour.
    (job,) = cli.rows("job", "2.0")
    assert (job["started_at"], job["wall_seconds"]) == ("2026-01-01T11:03:00.000Z", 60)
