"""Separates the uses of an id, and follows each job's events into attempts."""

from bisect import bisect_right
from itertools import takewhile
from typing import Final

from jobledger.schemas.facts import (
    ALIVE,
    BROKEN,
    DESCRIBED,
    DISCONNECTED,
    EITHER,
    ELIGIBLE,
    EXACT,
    EXECUTING,
    FINISHED,
    IF_EXECUTING,
    INTERRUPTIONS,
    LOGGED,
    PER_ATTEMPT,
    PLACEHOLDER,
    PROGRESS,
    RECONNECTED,
    RELEASED,
    REQUEUED,
    RESUMED,
    RUN,
    RUN_ENDED,
    STAGING_IN,
    STAGING_OUT,
    SUBMITTED,
    SUSPENDED,
    TOTALS,
    TRANSFER_DONE,
    USED,
    WAITING,
    Fact,
)
from jobledger.schemas.times import HOUR
from jobledger.streams.timeline.model import (
    BECAME_ELIGIBLE,
    HOLD_ENDED,
    NOT_YET_ELIGIBLE,
    SLACK,
    Attempt,
    Life,
)
from jobledger.streams.timeline.repeated_hour import settle_repeated_hour

# Events this soon after a run's end still belong to it.
AFTERMATH: Final = 60_000
# A requeued attempt gets its new submit time once the old one's nodes are cleaned up.
REQUEUE_DELAY: Final = HOUR
EXITS: Final = frozenset(("completed", "failed", "requeued"))


def read_lives(facts: list[Fact]) -> list[Life]:
    if not facts:
        return []
    at = facts[0][0]
    life = Life(at)
    lives = [life]
    run: Attempt | None = None  # the open attempt
    for fact in facts:
        at = fact[0]
        kind = fact[2]
        if kind <= EXECUTING:
            if kind == EITHER:
                return read_lives(settle_repeated_hour(facts))
            has_begun = kind == SUBMITTED and (life.last_submit or life.attempts or life.reports)
            if (has_begun or life.finish) and _begins_another_job(life, fact, facts):
                life.superseded_at = at
                life = Life(at)
                lives.append(life)
                run = None
            if kind == STAGING_IN:
                run = _stage_in(life, run, fact)
            elif kind == EXECUTING:
                run = _execute(life, run, fact)
            elif kind == SUBMITTED:
                _submit(life, fact)
                if fact[3] >= PER_ATTEMPT:
                    run = None
            elif kind == DESCRIBED:
                life.descriptions.append(fact)
            elif kind == RUN:
                life.reports.append(fact)
                if life.finish:
                    _reopen(life)
            elif kind == ELIGIBLE:
                life.changes.append((at, BECAME_ELIGIBLE if fact[3] else NOT_YET_ELIGIBLE))
            elif kind == RELEASED:
                life.changes.append((at, HOLD_ENDED))
            elif kind == PLACEHOLDER:
                life.is_placeholder = True
        elif kind <= RUN_ENDED:
            if run is None:
                run = _join_midway(life, fact)
            if run is None:
                pass
            elif kind == ALIVE:
                run.alive = at
                run.note_memory(fact[3])
            elif kind == RUN_ENDED:
                _end_run(run, fact)
                run = None
            else:
                _change_phase(run, fact)
        elif kind == USED:
            if life.attempts:
                _use(life.attempts[-1], fact)
        elif kind == FINISHED:
            _finish(life, fact)
        elif kind == WAITING:
            life.changes.append((at, fact[3]))
            _reopen(life)
        elif kind == TOTALS:
            # A job can have two records, of which one has lost its wall time.
            if life.totals is None or (fact[5] or 0) >= (life.totals[5] or 0):
                life.totals = fact
        elif kind == PROGRESS:
            life.progress += (fact,)
        life.observed = at
    return lives


def facts_by_job(facts: list[Fact]) -> list[list[Fact]]:
    """A key's facts, divided among the jobs that used its id."""
    starts = [life.first_at for life in read_lives(facts)[1:]]
    jobs: list[list[Fact]] = [[] for _ in range(len(starts) + 1)]
    for fact in facts:
        jobs[bisect_right(starts, fact[0])].append(fact)
    return jobs


def _begins_another_job(life: Life, fact: Fact, facts: list[Fact]) -> bool:
    at, kind = fact[0], fact[2]
    finish = life.finish
    if kind != SUBMITTED:
        if kind < RUN or finish is None or at <= finish[0] + SLACK:
            return False
        if life.reports and at <= (life.reports[-1][4] or 0) + SLACK:
            return False  # a later slice of the same run
        return finish[5] or (life.last_submit is None and _has_another_user(life, at, facts))
    basis, previous = fact[3], life.last_submit
    if previous and previous[0] == at:
        return False
    if basis >= PER_ATTEMPT:
        if basis == REQUEUED or _follows_attempt(life, at):
            return False
        return (at, fact[1], SUBMITTED, REQUEUED) not in facts
    if previous is None or previous[3] == basis:
        return True
    has_begun = bool(finish or life.attempts or life.reports)
    # A job can be logged long after the time that its record states.
    return bool(at > previous[0] + SLACK and (basis != LOGGED or has_begun))


def _has_another_user(life: Life, at: int, facts: list[Fact]) -> bool:
    before = {it[4] for it in life.descriptions if it[4]}
    now = {it[4] for it in facts if it[0] == at and it[2] == DESCRIBED and it[4]}
    return bool(before and now) and before.isdisjoint(now)


def _follows_attempt(life: Life, at: int) -> bool:
    if not life.reports:
        return False
    ends = _ends_of_last_run(life)
    if not ends:
        return life.finish is None
    return any(
        at - end <= (REQUEUE_DELAY if outcome in INTERRUPTIONS else SLACK) for end, outcome in ends
    )


def _ends_of_last_run(life: Life) -> list[tuple[int, str | None]]:
    """When and how, by each report that knows."""
    reports = takewhile(lambda it: it[0] == life.reports[-1][0], reversed(life.reports))
    return [(report[4], report[5]) for report in reports if report[4]]


def _submit(life: Life, fact: Fact) -> None:
    at, previous = fact[0], life.last_submit
    if life.submitted is None:
        life.submitted = at
    elif fact[3] >= PER_ATTEMPT and previous and previous[0] != at:
        life.finish = None
        ended = max((end for end, _ in _ends_of_last_run(life)), default=0)
        if 0 < ended < at and (not life.changes or life.changes[-1][0] <= ended):
            life.changes.append((ended, "ineligible"))
        life.changes.append((at, "queued"))
    life.last_submit = fact


def _reopen(life: Life) -> None:
    if life.finish is not None and not life.finish[5]:
        life.finish = None


def _finish(life: Life, fact: Fact) -> None:
    first = life.finish
    if fact[3] == "unknown":
        if first is None:
            life.finish = (*fact[:5], False, False)
    elif (
        first is None
        or first[3] == "unknown"
        or (not first[5] and (fact[0] > first[0] or fact[5]))
        or (first[3] == fact[3] and first[4] is None and fact[0] <= first[0] + SLACK)
    ):
        life.finish = fact


def _begin(life: Life, at: int, phase: str) -> Attempt:
    run = Attempt(at, phase)
    life.attempts.append(run)
    if life.finish is not None:
        _reopen(life)
    return run


def _stage_in(life: Life, run: Attempt | None, fact: Fact) -> Attempt:
    at, _, _, step, host = fact
    if run is not None and at > run.alive and run.input_steps >= step:
        run = None
    elif run is not None and run.executed_at is not None and at > run.executed_at:
        # The end of the input transfer can be logged just after the start of execution.
        is_late_end = step == TRANSFER_DONE and (run.input_steps or at <= run.executed_at + SLACK)
        if not is_late_end or run.input_steps >= TRANSFER_DONE:
            run = None
    if run is None:
        run = _begin(life, at, "staging_in")
    run.input_steps |= step
    run.alive = at
    if run.host is None:
        run.host = host
    return run


def _execute(life: Life, run: Attempt | None, fact: Fact) -> Attempt:
    at, _, _, host, cores, gpus, memory_mb = fact
    if run is None or (run.executed_at is not None and run.executed_at != at):
        run = _begin(life, at, "executing")
    else:
        run.marks.append((at, "executing"))
    run.executed_at = run.alive = at
    if host is not None:
        run.host = host
    if cores is not None:
        run.cores, run.gpus, run.memory_mb = cores, gpus, memory_mb
    return run


def _join_midway(life: Life, fact: Fact) -> Attempt | None:
    """The run that an event speaks of, where its start is not in the input."""
    at = fact[0]
    if fact[2] == RUN_ENDED and fact[4] == IF_EXECUTING:
        return None
    if life.finish is not None and life.finish[5] and at > life.finish[0] + SLACK:
        return None
    if life.attempts and at <= life.attempts[-1].latest_end + AFTERMATH:
        return None
    run = _begin(life, at, "executing")
    run.executed_at = at
    run.start_is_unknown = True
    return run


def _change_phase(run: Attempt, fact: Fact) -> None:
    at, kind = fact[0], fact[2]
    if kind == DISCONNECTED:
        if fact[3] and not run.is_disconnected:
            run.alive = at
        run.is_disconnected = True
        return
    run.alive = at
    if kind == STAGING_OUT:
        if fact[3] == TRANSFER_DONE:
            run.output_done_at = at
            if run.marks[-1][1] == "staging_out" and run.executed_at is not None:
                run.marks.append((at, "executing"))
        else:
            run.marks.append((at, "staging_out"))
    elif kind == SUSPENDED:
        run.suspension_is_free = fact[3]
        run.marks.append((at, "suspended"))
    elif kind == RESUMED:
        run.marks.append((at, "executing"))
    elif kind == RECONNECTED:
        run.is_disconnected = False
        run.reconnects += 1
    elif kind == BROKEN:
        if fact[3] or run.executed_at is None:
            run.marks = [(run.start, "staging_in")]
        else:
            run.marks.append((at, "staging_out"))
            run.output_done_at = None


def _end_run(run: Attempt, fact: Fact) -> None:
    at, _, _, outcome, certainty = fact
    if outcome in EXITS:
        if run.output_done_at == run.alive and at > run.alive:
            run.marks.append((run.alive, "staging_out"))
        run.output_done_at = None
        run.close(at, outcome)
    elif run.is_disconnected:
        run.lose(at)
    elif certainty == EXACT or (certainty == IF_EXECUTING and run.executed_at is not None):
        run.close(at, outcome)
    else:
        run.lose(at)


def _use(run: Attempt, fact: Fact) -> None:
    at, _, _, user, system, used_mb, cores, gpus, memory_mb, asked_cores, asked_mb = fact
    if run.cpu is not None and run.end is not None and at > run.latest_end + SLACK:
        return  # an end that was logged twice
    # After a lost connection, zero only means that no figure had arrived.
    if user or system or run.outcome != "lost":
        run.note_cpu(user, system)
    run.note_memory(used_mb)
    if run.cores is None and cores is not None:
        run.cores, run.gpus, run.memory_mb = cores, gpus, memory_mb
    if asked_cores is not None:
        run.requested_cores, run.requested_memory_mb = asked_cores, asked_mb
