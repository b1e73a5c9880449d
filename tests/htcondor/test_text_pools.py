"""Text event logs of real pools, against what their jobs were seen to do."""

import json
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.cli import DATA
from tests.support.loading import load, view

POOLS = DATA / "htcondor"
TEXT_POOLS = [
    "text-default",
    "text-utc-attrs",
    "text-v23",
    "text-cpu",
    "legacy-newyear-rot1",
    "text-dst-rotn",
    "rare/duplicate-terminate",
    "rare/hold-became-abort",
]
SECONDS_PER_RUN = 2  # the captures' stated tolerance
LOST_A_DAEMON = re.compile("killed|lost|lease_expired")


def global_log(pool):
    folder = POOLS / pool
    return (
        sorted(folder.glob("generations/*"))
        or sorted(folder.glob("EventLog*"))
        or [folder / "job.log"]
    )


def scenarios(pool):
    return json.loads((POOLS / pool / "scenarios.json").read_text())


def expected_state(truth):
    if truth["final_state"] == "completed":
        return "completed" if truth.get("exit_code") == 0 else "failed"
    return {"idle": "waiting"}.get(truth["final_state"], truth["final_state"])


def true_times(truth, until):
    """Seconds executed and suspended up to `until`."""
    lived = suspended = 0
    for process in truth["processes"]:
        lived += max(0, min(process["end"] or until, until) - process["start"])
        for start, end in process["suspensions"]:
            suspended += max(0, min(end or until, until) - start)
    return lived - suspended, suspended


@pytest.mark.parametrize("pool", TEXT_POOLS)
def test_each_job_agrees_with_what_was_observed(session, pool):
    truths = scenarios(pool)
    load(session, *global_log(pool), zone=ZoneInfo(truths["timezone"]))
    jobs = {job["job_id"]: job for job in view(session, "jobs")}
    log_end = max(datetime.fromisoformat(span["ended_at"]) for span in view(session, "spans"))

    assert jobs.keys() == truths["jobs"].keys()
    assert view(session, "rejects") == view(session, "gaps") == []
    for job_id, truth in truths["jobs"].items():
        job = jobs[job_id]
        # Without 028 events, a job submitted on hold logs just what an idle one does.
        is_hold_unlogged = truth["scenario"] == "live_held" and pool != "text-utc-attrs"
        assert job["state"] == ("waiting" if is_hold_unlogged else expected_state(truth)), job_id
        submitted = datetime.fromisoformat(job["submitted_at"]).timestamp()
        if truth["scenario"] not in ("dag_node", "late_materialization"):
            assert submitted == pytest.approx(truth["submitted_at"], abs=3), job_id
        if (pool, job_id) != ("text-v23", "8.0"):  # one of its runs was never logged
            assert job["runs"] == truth["runs"], job_id
        if truth["scenario"] == "dag_manager":
            continue
        executed, suspended = true_times(truth, log_end.timestamp() + 1)
        tolerance = SECONDS_PER_RUN * max(1, truth["runs"])
        assert job["suspended_seconds"] == pytest.approx(suspended, abs=tolerance), job_id
        if LOST_A_DAEMON.search(truth["scenario"]):
            at_most = job["executing_seconds"] + job["unproven_seconds"]
            assert job["executing_seconds"] - 1 <= executed <= at_most + 1, job_id
        else:
            assert job["executing_seconds"] == pytest.approx(executed, abs=tolerance), job_id
            assert job["unproven_seconds"] <= 1, job_id


@pytest.mark.parametrize("pool", TEXT_POOLS[:6])
def test_user_logs_add_nothing_to_the_global_log(session, pool):
    zone = ZoneInfo(scenarios(pool)["timezone"])
    load(session, *global_log(pool), zone=zone, source="global")
    for log in sorted((POOLS / pool / "userlogs").iterdir()):
        first_year = 2027 if b") 01/01" in log.read_bytes()[:30] else 2026
        load(session, log, zone=zone, source="both", year=first_year)
    load(session, *global_log(pool), zone=zone, source="both")

    for name in ("jobs", "runs", "spans"):
        assert view(session, name, "both") == view(session, name, "global")


@pytest.mark.parametrize("pool", ["legacy-newyear-rot1", "text-dst-rotn"])
def test_headers_supply_the_zone(session, pool):
    load(session, *global_log(pool), zone=ZoneInfo(scenarios(pool)["timezone"]), source="told")
    load(session, *global_log(pool), usual_zone=UTC, source="inferred")

    assert view(session, "jobs", "inferred") == view(session, "jobs", "told")


def test_utilization_counts_the_cpu_of_every_run(session):
    load(session, *global_log("text-cpu"), zone=UTC)
    jobs = {job["job_id"]: job for job in view(session, "jobs")}

    for job_id, truth in scenarios("text-cpu")["jobs"].items():
        job = jobs[job_id]
        assert (job["user"], job["account"]) == (truth["owner"], truth["accounting_group"])
        if job["cpu_seconds"] is not None:
            slack = SECONDS_PER_RUN * truth["process_starts"]
            assert truth["cpu_seconds"] - slack <= job["cpu_seconds"] <= truth["cpu_seconds"] + 1
    # It was 98% busy over all its runs; the last run's CPU over all runs' time gives 18%.
    assert 0.8 < jobs["3.0"]["cpu_utilization"] < 1.05


def test_a_missing_generation_is_a_gap(session):
    files = global_log("legacy-newyear-rot1")
    missing = files.pop(2)
    load(session, *files, zone=ZoneInfo("America/Chicago"))

    (gap,) = view(session, "gaps")
    assert f"{missing.stat().st_size:,} bytes" in gap["reason"]
