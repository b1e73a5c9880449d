import pytest

from jobledger.schemas import facts
from tests.accounting.jobs import HOUR, T0, columns, job, report, send


def test_jobs_are_ranked_by_waste(session):
    memory = {"memory_mb": 8000, "memory_used_mb": 2000}
    send(session, {
        "good": job(hours=10, cores=4, cpu_hours=40),
        "idle": job(hours=2, cores=8, cpu_hours=4, system_hours=1, **memory),
        "removed": job(hours=5, cores=4, cpu_hours=2, outcome="removed"),
        "greedy": job(hours=1, cores=1, cpu_hours=4),
    })  # fmt: skip
    table = report(session, "efficiency", by="job")
    assert columns(table, "job_id", "cpu_utilization", "lost_core_hours", "idle_core_hours") == [
        ("removed", 0.1, 20, 0),
        ("idle", 0.25, 0, 12),
        ("good", 1, 0, 0),
        ("greedy", 4, 0, 0),
    ]
    idle = table.dicts()[1]
    assert (idle["cpu_user_utilization"], idle["cpu_system_utilization"]) == (3 / 16, 1 / 16)
    assert [idle[f"memory_{it}"] for it in ("used_mb", "requested_mb", "utilization")] == [
        2000, 8000, 0.25,
    ]  # fmt: skip
    # One job's excess does not make up for another's idle cores.
    assert columns(report(session, "efficiency"), "jobs", "wasted_core_hours") == [(4, 32)]


def test_unknown_cpu_is_neither_used_nor_idle(session):
    send(session, {
        "1": job(cores=4, cpu_hours=3, user="ann"),
        "2": job(hours=100, cores=4, user="ann"),
        "3": job(user="bob"),
    })  # fmt: skip
    table = report(session, "efficiency", by="user")
    assert columns(table, "user", "core_hours", "cpu_utilization", "idle_core_hours") == [
        ("ann", 404, 0.75, 1),
        ("bob", 1, None, None),
    ]
    assert "unknown CPU count as neither used nor idle: 2 jobs" in table.notes[0]


def test_a_running_job_is_judged_up_to_its_last_sample(session):
    sample = facts.progress(T0 + 2 * HOUR, T0, HOUR, HOUR)
    send(session, {"1": [*job(hours=None, cores=4), sample]}, covered=(T0, T0 + 3 * HOUR))
    table = report(session, "efficiency")
    assert columns(table, "core_hours", "cpu_utilization", "idle_core_hours") == [(12, 0.25, 6)]


def test_waste_is_split_at_period_edges(session):
    send(session, {"1": job(T0 - HOUR, 4, cores=2, cpu_hours=2)})
    table = report(session, "efficiency", period="day")
    assert columns(table, "period", "core_hours", "cpu_hours", "idle_core_hours") == [
        ("2025-03-10", 6, 1.5, 4.5),
        ("2025-03-09", 2, 0.5, 1.5),
    ]
    assert [row["cpu_utilization"] for row in table.dicts()] == pytest.approx([0.25, 0.25])


def test_equal_ids_stay_apart_and_filters_apply(session):
    send(session, {"1": job(cpu_hours=0) + job(T0 + 99 * HOUR, 2, cpu_hours=0)})
    send(session, {"1": job(hours=3, cpu_hours=0)}, source="other")
    every = columns(report(session, "efficiency", by="job"), "source", "idle_core_hours")
    assert every == [("other", 3), ("hpc", 2), ("hpc", 1)]
    worst = report(session, "efficiency", by="job", source="hpc", limit=1)
    assert columns(worst, "source", "idle_core_hours") == [("hpc", 2)]
