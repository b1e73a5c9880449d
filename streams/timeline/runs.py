"""Turns an attempt into its run record and spans."""

from jobledger.schemas.facts import LOST_OUTCOMES
from jobledger.schemas.records import Run, Span
from jobledger.streams.timeline.model import SLACK, Attempt


def measure_run(
    observed_at: int,
    attempt: Attempt,
    number: int,
    run: int,
    requested: float | None,
    spans: list[Span],
) -> Run:
    is_running = attempt.end is None
    end, latest_end = attempt.end, attempt.latest_end
    if end is None:
        end = attempt.alive if attempt.is_disconnected else observed_at
        latest_end = observed_at
    kept_until = _kept_until(attempt, end)
    own = _run_spans(attempt, number, run, end, kept_until, is_running)
    executing_spans = [span for span in own if span.phase == "executing"]
    gross = 0
    for span in executing_spans:
        gross += span.ended_at - span.started_at
    untimed = min(attempt.untimed_suspension, gross)
    if untimed and attempt.suspension_is_free:
        for span in executing_spans:
            span.share *= (gross - untimed) / gross

    held = lost = 0.0
    suspended = round(untimed * attempt.share)
    for span in own:
        length = span.ended_at - span.started_at
        held += length * span.share
        if span.is_lost:
            lost += length * span.share
        if span.phase == "suspended":
            suspended += length
    executing = round((gross - untimed) * attempt.share)

    capacity = None
    if attempt.cpu is not None:
        for span in executing_spans if gross else own[-1:]:
            span.cpu = (
                attempt.cpu * (span.ended_at - span.started_at) / gross if gross else attempt.cpu
            )
        requested = attempt.requested_cores or requested or attempt.cores
        if requested and not attempt.start_is_unknown:
            cpu_at = attempt.cpu_at
            measured = executing if cpu_at is None else _length_until(executing_spans, cpu_at)
            capacity = requested * measured
    spans += own
    if latest_end > end or (is_running and attempt.is_disconnected):
        spans.append(
            Span(
                number, run, "unproven", end, latest_end, False, attempt.cores, attempt.gpus, 1,
                None, False, attempt.memory_mb, attempt.billing,
            )
        )  # fmt: skip
    return Run(
        number, run, attempt.host, attempt.outcome, attempt.start, attempt.end, attempt.cores,
        attempt.gpus, attempt.memory_mb, attempt.memory_used_mb, attempt.billing, round(held),
        executing, suspended, max(latest_end - end, 0), round(lost), attempt.cpu, attempt.cpu_user,
        attempt.cpu_system, capacity, attempt.evidence, attempt.reconnects,
    )  # fmt: skip


def _kept_until(attempt: Attempt, end: int) -> int | None:
    """From when the run's work was thrown away, if it was. A checkpoint saves what came before."""
    if attempt.outcome not in LOST_OUTCOMES:
        return None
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
        until = end if index == count else min(marks[index][0], end)
        if until <= since and (index < count or (own and has_known_end)):
            continue
        is_lost = kept_until is not None and since >= kept_until
        if own and own[-1].phase == phase and own[-1].is_lost == is_lost:
            own[-1].ended_at = until
            continue
        share = 0 if phase == "suspended" and attempt.suspension_is_free else attempt.share
        own.append(
            Span(
                number, run, phase, min(since, until), until, False, attempt.cores, attempt.gpus,
                share, None, is_lost, attempt.memory_mb, attempt.billing,
            )
        )  # fmt: skip
    return own


def _length_until(spans: list[Span], at: int) -> int:
    return sum(max(0, min(span.ended_at, at) - span.started_at) for span in spans)
