"""Works out the attempts that a task no longer shows.

A task gives the start of its latest attempt only. But it also gives its last two changes of
state, and a *stay* in the running state is one slot held without a break, retries included.
"""

from typing import Final

from msgspec import Struct

from jobledger.connectors.azure_batch import wire
from jobledger.connectors.watching import Attempt, Watch
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import to_ms

# The service's and a node's times for one moment differ by less than this.
SLACK: Final = 1000


class Sighting(Struct, gc=False):
    """A task's figures, in milliseconds."""

    changed: int
    restarts: int
    start: int | None = None  # of the attempt that is running, or that ended the task
    end: int | None = None  # of the task
    measured_at: int | None = None
    wall: int | None = None
    cpu_user: int | None = None
    cpu_system: int | None = None
    has_earlier_time: bool = False  # the statistics include earlier attempts


def earlier_runs(
    watch: Watch, key: str, task: wire.Task, info: wire.Execution, seen: Sighting, now: int
) -> list[Fact]:
    """Reports of the attempts that this sighting shows to be over. Updates the watch."""
    attempts = watch.attempts.pop(key, [])
    stay = _stay_start(task, seen)
    new = []
    if (
        (last := attempts[-1] if attempts else None)
        and not last.is_over
        and last.start != seen.start
    ):
        last.alive = max(last.alive, min(watch.seen_at, seen.start or seen.changed))
        new.append(_interruption(last, task, info, seen, stay))

    if stay is not None:
        in_stay = [attempt.start for attempt in attempts if attempt.start >= stay - SLACK]
        until = min([*in_stay, seen.start or seen.changed])
        was_requeued = seen.start is None and not in_stay and seen.end is None
        # Statistics tell the retries' time more exactly than the stay does.
        was_retried = info.retry_count and seen.wall is None and until > stay + SLACK
        if was_requeued or was_retried:
            missed = Attempt(stay, stay, max(seen.restarts - 1, int(_has_more(seen, stay, until))))
            new.append(missed.interrupted(until))
            attempts = sorted([*attempts, missed], key=lambda attempt: attempt.start)

    if seen.start is not None:
        if not attempts or attempts[-1].start < seen.start:
            attempts.append(Attempt(seen.start, 0, max(seen.restarts, int(seen.has_earlier_time))))
        if attempts[-1].start == seen.start:
            attempts[-1].alive = max(seen.start, seen.end or now)
            attempts[-1].is_over = seen.end is not None
    # The attempt that ended the task is in every later listing, so alone it need not be kept.
    if len(attempts) > (seen.start is not None and seen.end is not None):
        watch.attempts[key] = attempts
    return new


def totals_of(attempts: list[Attempt], task: wire.Task, seen: Sighting, end: int) -> Fact:
    """The service's own figures, which stand in for attempts that no poll saw."""
    own = 0 if seen.start is None else end - seen.start
    known = sum(attempt.alive - attempt.start for attempt in attempts) or own
    runs = seen.restarts + (seen.start is not None)
    if (seen.wall or 0) > known + SLACK:  # no counter is known to show a pre-emption
        runs = max(runs, (len(attempts) or seen.start is not None) + 1 - _lost(attempts))
    first = None
    if attempts and not attempts[0].restarts:
        first = attempts[0].start
    elif (stay := _stay_start(task, seen)) and seen.wall and not _has_more(seen, stay, end):
        first = stay
    if not seen.has_earlier_time:
        return facts.totals(end, runs=runs, first_started_at=first)
    return facts.totals(
        end, runs=runs, first_started_at=first, wall=seen.wall, cpu_user=seen.cpu_user,
        cpu_system=seen.cpu_system,
    )  # fmt: skip


def _lost(attempts: list[Attempt]) -> bool:
    """Whether time that is not accounted for can belong to an attempt whose end was missed."""
    return any(attempt.is_lost for attempt in attempts)


def _has_more(seen: Sighting, start: int, end: int) -> bool:
    return (seen.wall or 0) > end - start + SLACK


def _stay_start(task: wire.Task, seen: Sighting) -> int | None:
    """Of the stay that the task is in, or has just left."""
    if task.state == "running":
        return max(seen.changed, to_ms(task.creation_time))
    if task.previous_state == "running" and task.previous_state_transition_time:
        return to_ms(max(task.previous_state_transition_time, task.creation_time))
    return None


def _interruption(
    attempt: Attempt, task: wire.Task, info: wire.Execution, seen: Sighting, stay: int | None
) -> Fact:
    if stay is not None and stay - SLACK <= attempt.start:
        return attempt.interrupted(seen.start or seen.changed)
    restarts = seen.restarts - attempt.restarts
    if restarts == 1 and info.last_requeue_time and to_ms(info.last_requeue_time) > attempt.start:
        return attempt.interrupted(to_ms(info.last_requeue_time))
    left = task.previous_state_transition_time and to_ms(task.previous_state_transition_time)
    if left and left > attempt.start:
        if task.previous_state == "completed":  # and then reactivated
            return attempt.interrupted(left, "failed")
        # Without a count, the task may have completed earlier, and been reactivated at this time.
        if task.previous_state == "active" and restarts == 1:
            return attempt.interrupted(left)
    if seen.start is None and seen.end is None and stay is None:
        return attempt.interrupted(attempt.alive, "lost")  # nothing later would close it
    return attempt.interrupted(None)
