"""Turns an attempt into its run record and spans."""

from jobledger.schemas.facts import LOST_OUTCOMES, Amount
from jobledger.schemas.records import Run, Span
from jobledger.streams.timeline.model import SLACK, Attempt


def measure_run(
    observed_at: int,
    attempt: Attempt,
    number: int,
    run: int,
    requested: Amount | None,
    spans: list[Span],
) -> Run:
    is_running = attempt.end is None
    end, latest_end = attempt.end, attempt.latest_end
    if end is None:
        end = attempt.alive if attempt.is_disconnected else observed_at
        latest_end = observed_at
    kept_until = _kept_until(attempt, end) if attempt.outcome in LOST_OUTCOMES else None
    own = _run_spans(attempt, number, run, end, kept_until, is_running)
    executing_spans = []
    gross = suspended = 0
    for span in own:
        if span.phase == "executing":
            executing_spans.append(span)
            gross += span.ended_at - span.started_at
        elif span.phase == "suspended":
            suspended += span.ended_at - span.started_at
    executing = gross
    if attempt.untimed_suspension or attempt.share < 1:
        untimed = min(attempt.untimed_suspension, gross)
        executing = round((gross - untimed) * attempt.share)
        suspended += round(untimed * attempt.share)
        for span in executing_spans if untimed and attempt.suspension_is_free else ():
            span.share *= (gross - untimed) / gross

    held: Amount = 0
    lost: Amount = 0
    for span in own:
        charged = (span.ended_at - span.started_at) * span.share
        held += charged
        if span.is_lost:
            lost += charged

    capacity: Amount | None = None
    cpu = attempt.cpu
    if cpu is not None:
        if len(executing_spans) == 1 or not gross:
            (executing_spans or own)[-1].cpu = cpu
        else:
            for span in executing_spans:
                span.cpu = cpu * (span.ended_at - span.started_at) / gross
        requested = attempt.requested_cores or requested or attempt.cores
        if requested and not attempt.start_is_unknown:
            cpu_at = attempt.cpu_at
            measured = executing if cpu_at is None else _length_until(executing_spans, cpu_at)
            capacity = requested * measured
    unproven = latest_end - end if latest_end > end else 0
    spans += own
    if unproven or (is_running and attempt.is_disconnected):
        spans.append(
            Span(
                number, run, "unproven", end, latest_end, False, attempt.cores, attempt.gpus, 1,
                None, False, attempt.memory_mb, attempt.billing,
            )
        )  # fmt: skip
    return Run(
        number, run, attempt.host, attempt.outcome, attempt.start, attempt.end, attempt.cores,
        attempt.gpus, attempt.memory_mb, attempt.memory_used_mb, attempt.billing, round(held),
        executing, suspended, unproven, round(lost), cpu, attempt.cpu_user,
        attempt.cpu_system, capacity, attempt.evidence, attempt.reconnects,
    )  # fmt: skip


def _kept_until(attempt: Attempt, end: int) -> int:
    """From when a lost run's work was thrown away. A checkpoint saves what came before."""
    saved_at = attempt.output_done_at
    if saved_at is not None and saved_at < end - SLACK and attempt.outcome != "removed":
        return saved_at
    return attempt.start


def _run_spans(
    attempt: Attempt, number: int, run: int, end: int, kept_until: int | None, is_running: bool
) -> list[Span]:
    own: list[Span] = []
    marks = attempt.marks
    count = len(marks)
    # Without one, the last phase is shown even if none of its time is proven.
    has_known_end = not is_running and attempt.latest_end <= end
    for index, (since, phase) in enumerate(marks, 1):
        until = end if index == count or marks[index][0] > end else marks[index][0]
        if until <= since:
            if index < count or (own and has_known_end):
                continue
            since = until
        is_lost = kept_until is not None and since >= kept_until
        if own and own[-1].phase == phase and own[-1].is_lost == is_lost:
            own[-1].ended_at = until
            continue
        share = 0 if phase == "suspended" and attempt.suspension_is_free else attempt.share
        own.append(
            Span(
                number, run, phase, since, until, False, attempt.cores, attempt.gpus,
                share, None, is_lost, attempt.memory_mb, attempt.billing,
            )
        )  # fmt: skip
    return own


def _length_until(spans: list[Span], at: int) -> int:
    return sum(max(0, min(span.ended_at, at) - span.started_at) for span in spans)
