"""Turns reports of whole runs into attempts, or matches them with those told as events."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, Final

from jobledger.schemas.facts import Fact
from jobledger.streams.timeline.model import Attempt, Life
from jobledger.streams.timeline.slices import join_slices

# A run's first event comes within this time of its start, unless the report shows it lasted.
FIRST_EVENT_DELAY: Final = 300_000


def add_reports(life: Life) -> None:
    reports = life.reports
    if len(reports) > 1:
        reports = _one_per_run(join_slices(life))
    reported = list(map(_attempt_of, reports))
    for attempt in reported:
        if attempt.suspension_is_free and attempt.end is not None:
            wall = attempt.end - attempt.start
            if attempt.untimed_suspension:
                wall = max(0, wall - attempt.untimed_suspension)
            life.reported_wall = (life.reported_wall or 0) + wall
            life.reported_core_time = (life.reported_core_time or 0) + wall * (attempt.cores or 0)
    if life.attempts:
        unmatched = _match(life.attempts, reported)
        life.attempts = sorted(life.attempts + unmatched, key=lambda attempt: attempt.start)
    else:
        life.attempts = reported
    if life.progress:
        _add_progress(life)
    for attempt in life.attempts:
        if attempt.end is None and attempt.latest_end:
            attempt.lose(attempt.latest_end)


def overlay(facts: Sequence[Fact]) -> Fact:
    """Each field from the last fact that knows it."""
    merged: Sequence[Any] = facts[0]
    for fact in facts[1:]:
        merged = [old if new is None else new for old, new in zip(merged, fact, strict=True)]
    return tuple(merged)


def _one_per_run(reports: list[Fact]) -> list[Fact]:
    by_run: dict[Fact, list[Fact]] = {}
    for report in reports:
        by_run.setdefault(report[:2], []).append(report)
    return [
        overlay(sorted(same, key=lambda report: (report[4] is not None, report[3])))
        for same in by_run.values()
    ]


def _attempt_of(report: Fact) -> Attempt:
    (
        start, _, _, _, end, outcome, executed_at, alive, host, cores, gpus, memory_mb, billing,
        cpu, cpu_user, cpu_system, memory_used_mb, suspended, is_free, output_at, over_by,
    ) = report  # fmt: skip
    is_staged = executed_at is None or executed_at > start
    attempt = Attempt(start, "staging_in" if is_staged else "executing", "report")
    if is_staged and executed_at is not None:
        attempt.marks.append((executed_at, "executing"))
    if output_at is not None and output_at >= attempt.marks[-1][0]:
        attempt.marks.append((output_at, "staging_out"))
    attempt.executed_at, attempt.host, attempt.billing = executed_at, host, billing
    attempt.cores, attempt.gpus, attempt.memory_mb = cores, gpus, memory_mb
    attempt.cpu, attempt.cpu_user, attempt.cpu_system = cpu, cpu_user, cpu_system
    attempt.memory_used_mb = memory_used_mb
    if suspended is not None:
        attempt.untimed_suspension, attempt.suspension_is_free = suspended, is_free or False
    if cpu is None:
        attempt.note_cpu(cpu_user, cpu_system)
    if end is None:
        attempt.alive, attempt.latest_end = max(start, executed_at or 0, alive or 0), over_by or 0
    else:
        attempt.close(end if end > start else start, outcome or "unknown")
    return attempt


def _match(logged: list[Attempt], reported: list[Attempt]) -> list[Attempt]:
    """Fold each report into the logged attempt that it describes, and return the others."""
    starts = [attempt.start for attempt in logged]
    unmatched = []
    for position, report in enumerate(reported):
        index = bisect_left(starts, report.start)
        earlier = logged[index - 1] if index else None
        later = logged[index] if index < len(logged) else None
        rival = reported[position + 1] if position + 1 < len(reported) else None
        if earlier and report.start < earlier.alive:
            _fold(earlier, report)
        elif later and _leads_to(report, later) and not (rival and rival.start <= later.start):
            _fold(later, report)
        else:
            unmatched.append(report)
    return unmatched


def _leads_to(report: Attempt, logged: Attempt) -> bool:
    if report.end is not None:
        return logged.start <= report.end + 1000
    return logged.start_is_unknown or logged.start <= max(
        report.alive, report.start + FIRST_EVENT_DELAY
    )


def _fold(logged: Attempt, report: Attempt) -> None:
    logged.evidence = "events+report"
    if report.start < logged.start or (report.start == logged.start and logged.start_is_unknown):
        if not logged.start_is_unknown:
            lead_in = [(report.start, "staging_in")]
        elif report.executed_at is None:
            lead_in = [(report.start, "executing")]
        else:
            lead_in = report.marks
        logged.marks = [mark for mark in lead_in if mark[0] < logged.start] + logged.marks
        logged.start, logged.start_is_unknown = report.start, False
    if report.end is None:
        if logged.end is None:
            logged.alive = max(logged.alive, report.alive)
            logged.latest_end = report.latest_end
    elif logged.end is None and logged.is_disconnected and report.outcome in ("evicted", "lost"):
        logged.lose(report.end)  # the scheduler's figure includes the wait for a reconnect
    elif logged.end is None:
        logged.close(max(logged.alive, report.end), report.outcome)
    elif logged.end < logged.latest_end and not logged.is_disconnected:
        logged.close(max(logged.end, min(report.end, logged.latest_end)), report.outcome)
    was_seen_suspended = any(phase == "suspended" for _, phase in logged.marks)
    if report.suspension_is_free and report.end is not None:
        # The scheduler's own sum is exact, where sampled suspensions are not.
        logged.marks = report.marks
        logged.close(report.end, report.outcome)
        was_seen_suspended = False
    if report.untimed_suspension and not was_seen_suspended:
        logged.untimed_suspension = report.untimed_suspension
        logged.suspension_is_free = report.suspension_is_free
    if logged.cores is None:
        logged.cores, logged.gpus = report.cores, report.gpus
    for field in ("host", "gpus", "memory_mb", "billing"):
        if getattr(logged, field) is None:
            setattr(logged, field, getattr(report, field))
    logged.note_memory(report.memory_used_mb)
    if report.cpu is not None and (logged.cpu is None or report.cpu > logged.cpu):
        logged.cpu, logged.cpu_user = report.cpu, report.cpu_user
        logged.cpu_system = report.cpu_system


def _add_progress(life: Life) -> None:
    starts = [attempt.start for attempt in life.attempts]
    for at, _, _, run_started_at, user, system, memory_used_mb in life.progress:
        index = bisect_right(starts, at) - 1
        # A sample taken as one run gave way to the next belongs to the first.
        if index > 0 and starts[index] == at and run_started_at < at:
            index -= 1
        if index < 0:
            continue
        attempt = life.attempts[index]
        attempt.note_memory(memory_used_mb)
        if attempt.end is None and not attempt.is_disconnected:
            attempt.alive = max(attempt.alive, at)
        if (attempt.cpu is None or attempt.cpu_at) and (user is not None or system is not None):
            attempt.note_cpu(user, system)
            attempt.cpu_at = at
