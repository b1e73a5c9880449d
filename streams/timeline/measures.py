"""Turns a life into its job record, with the waiting between its runs."""

import re
from typing import Final

from msgspec.structs import replace

from jobledger.schemas import facts
from jobledger.schemas.facts import ERASURE, Fact
from jobledger.schemas.records import Job, Run, Span
from jobledger.streams.timeline.model import Attempt, Life
from jobledger.streams.timeline.reports import overlay
from jobledger.streams.timeline.runs import measure_run
from jobledger.streams.timeline.waiting import eligible_since, waiting_phases

UNDESCRIBED: Final = facts.described(0)
_jobset_of = re.compile(r"[._+/]").split


def measure(key_id: str, life: Life, number: int, runs: list[Run], spans: list[Span]) -> Job:
    """Append the job's runs and spans, and return the job."""
    (
        _, _, _, _, user, account, queue, name, cores, gpus, memory_mb, category, job_id,
        jobset_id, jobset_key, nodes, charged_to,
    ) = _description(life.descriptions) if life.descriptions else UNDESCRIBED  # fmt: skip
    job = Job(
        job_id or key_id, jobset_id or _jobset_of(key_id, 1)[0], jobset_key, name, user, account,
        queue, category, charged_to, "unknown", None, life.submitted, None, None, None,
        life.observed, "", 1, 0, cores, gpus, memory_mb, None, None, 0, 0, 0, 0, 0, 0, 0, 0,
        None, None, None, None, None, None, None,
    )  # fmt: skip
    attempts = [] if charged_to else life.attempts
    if attempts:
        _fill_sizes(job, attempts, nodes)
        last = attempts[-1]
        if last.alive > life.observed or last.latest_end > life.observed:
            job.observed_at = max(last.alive, last.latest_end)
        job.runs = len(attempts) + life.unlisted_runs
    if life.finish is not None:
        ended_at, _, _, job.state, job.exit_code, _, _ = life.finish
        if attempts and last.latest_end > ended_at:
            ended_at = last.latest_end
        job.observed_at = job.ended_at = ended_at
    if life.totals is not None:
        job.reported_wall, job.reported_core_time = life.totals[5:7]
    else:
        job.reported_wall, job.reported_core_time = life.reported_wall, life.reported_core_time

    first_span = len(spans)
    idle_since = life.submitted
    if idle_since is None and life.changes:
        idle_since = life.changes[0][0]
    for index, attempt in enumerate(attempts):
        if idle_since is not None and idle_since <= attempt.start and not attempt.start_is_unknown:
            _add_waiting(job, life, number, idle_since, attempt.start, spans, is_first=not index)
        runs.append(measure_run(job.observed_at, attempt, number, index + 1, cores, spans))
        _add_to_job(job, runs[-1])
        idle_since = None if attempt.end is None else attempt.latest_end
    if attempts and not attempts[0].start_is_unknown:
        job.started_at = attempts[0].start
        since = job.submitted_at if job.eligible_at is None else job.eligible_at
        # Earlier runs that are known only by their sum or number leave the first start unknown.
        is_undated = life.totals is not None and life.totals[4] is None
        if is_undated and attempts[0].evidence == "totals":
            job.started_at = None
        elif (
            since is not None
            and since <= job.started_at
            and not (is_undated and life.unlisted_runs)
        ):
            job.wait = job.started_at - since

    is_open = life.finish is None and life.superseded_at is None
    if not attempts and idle_since is None:
        idle_since = job.observed_at
    if idle_since is not None and not charged_to and (is_open or idle_since < job.observed_at):
        _add_waiting(
            job, life, number, idle_since, job.observed_at, spans, is_first=not attempts,
            is_open=is_open,
        )  # fmt: skip
    if len(spans) == first_span:
        # Every job has a span, so that reports count it.
        at = job.observed_at
        spans.append(Span(number, None, "queued", at, at, False, cores, gpus))
    if is_open:
        _leave_open(job, spans, life)
    return job


def _description(descriptions: list[Fact]) -> Fact:
    if len(descriptions) == 1:
        return descriptions[0]
    merged = overlay(sorted(descriptions, key=lambda fact: fact[3]))
    return (*merged[:7], None, *merged[8:]) if merged[3] == ERASURE else merged


def _fill_sizes(job: Job, attempts: list[Attempt], nodes: int | None) -> None:
    for attempt in attempts:
        if attempt.cores is None:
            _size_unsized(job, attempts)
            break
    if nodes:
        for attempt in attempts:
            attempt.cores = attempt.cores and attempt.cores * nodes
            attempt.gpus = attempt.gpus and attempt.gpus * nodes
            attempt.memory_mb = attempt.memory_mb and attempt.memory_mb * nodes
            attempt.requested_cores = attempt.cores
    last = attempts[-1]
    if last.cores is not None:
        job.cores = last.cores
    if last.gpus is not None:
        job.gpus = last.gpus
    if last.requested_memory_mb is not None:
        job.memory_requested_mb = last.requested_memory_mb
    elif job.memory_requested_mb is None:
        job.memory_requested_mb = last.memory_mb


def _size_unsized(job: Job, attempts: list[Attempt]) -> None:
    """A run with no recorded allocation is as large as the job's request, or its other runs."""
    nearest = next((attempt for attempt in attempts if attempt.cores is not None), None)
    for attempt in attempts:
        if attempt.cores is not None:
            nearest = attempt
        elif sized := nearest if job.cores is None else job:
            attempt.cores = sized.cores
            attempt.gpus = sized.gpus if attempt.gpus is None else attempt.gpus


def _add_waiting(
    job: Job,
    life: Life,
    number: int,
    start: int,
    end: int,
    spans: list[Span],
    *,
    is_first: bool,
    is_open: bool = False,
) -> None:
    if not life.changes:
        if is_first and life.submitted is not None:
            job.eligible_at = start
        if end > start or is_open:
            spans.append(Span(number, None, "queued", start, end, False, job.cores, job.gpus))
        return
    marks = waiting_phases(life, start, end)
    if is_first and life.submitted is not None:
        job.eligible_at = eligible_since(life, marks, end)
    for index, (since, phase) in enumerate(marks, 1):
        is_last = index == len(marks)
        until = end if is_last else marks[index][0]
        if until > since or (is_last and is_open):
            spans.append(Span(number, None, phase, since, until, False, job.cores, job.gpus))


def _add_to_job(job: Job, run: Run) -> None:
    is_first = run.run == 1
    job.wall += run.wall
    job.executing += run.executing
    job.suspended += run.suspended
    job.unproven += run.unproven
    if run.cores is not None:
        job.core_time = (job.core_time or 0) + run.wall * run.cores
        job.lost_core_time = (job.lost_core_time or 0) + run.lost * run.cores
        job.unproven_core_time = (job.unproven_core_time or 0) + run.unproven * run.cores
    elif is_first:
        job.core_time = job.lost_core_time = job.unproven_core_time = None
    if run.gpus is not None:
        job.gpu_time = (job.gpu_time or 0) + run.wall * run.gpus
    elif is_first:
        job.gpu_time = None
    if run.cpu is not None:
        job.cpu = (job.cpu or 0) + run.cpu
        if run.cpu_user is not None:
            job.cpu_user = (job.cpu_user or 0) + run.cpu_user
        if run.cpu_system is not None:
            job.cpu_system = (job.cpu_system or 0) + run.cpu_system
        if run.cpu_capacity:
            job.cpu_capacity = (job.cpu_capacity or 0) + run.cpu_capacity
            job.cpu_counted = (job.cpu_counted or 0) + run.cpu
    used_mb = run.memory_used_mb
    if used_mb is not None and (job.memory_used_mb is None or used_mb > job.memory_used_mb):
        job.memory_used_mb = used_mb


def _leave_open(job: Job, spans: list[Span], life: Life) -> None:
    if job.charged_to:
        job.state = "running" if life.attempts and life.attempts[-1].end is None else "waiting"
        return
    last = spans[-1]
    if 0 < last.share < 1 or last.cpu:
        # What is spread over the past must not be stretched over what comes after it.
        last = replace(last, started_at=last.ended_at, share=1, cpu=None)
        spans.append(last)
    last.is_open = True
    job.open_share = last.share
    job.open_phase = last.phase
    if last.phase in ("held", "suspended"):
        job.state = last.phase
    else:
        job.state = "waiting" if last.run is None else "running"
