"""Uses the scheduler's own totals for what no run accounts for. They only ever add: a scheduler
that has lost time does not take it from the runs that prove it."""

from itertools import pairwise
from typing import Final

from jobledger.schemas.facts import Fact
from jobledger.streams.timeline.model import SLACK, Attempt, Life

MAX_SPREAD_RUNS: Final = 100


def apply_totals(life: Life, totals: Fact) -> None:
    ended_at, _, _, runs, first_started_at, wall, _, suspended, cpu_user, cpu_system = totals
    attempts = life.attempts
    if not attempts:
        if not wall:
            return
        start = ended_at - wall if first_started_at is None else first_started_at
        life.attempts = _spread(life, runs or 1, start, max(start, ended_at), wall)
        life.attempts[-1].outcome = life.finish[3] if life.finish else "unknown"
    elif len(attempts) == 1 == runs and attempts[0].end == attempts[0].latest_end:
        if attempts[0].cpu is not None:
            return
    else:
        _add_wall(life, wall or 0, (runs or 0) - len(attempts), first_started_at)
    if suspended:
        _add_suspension(life.attempts, suspended)
    if cpu_user or cpu_system:
        _add_cpu(life.attempts, cpu_user or 0, cpu_system or 0)


def _add_wall(life: Life, wall: int, missing: int, first_started_at: int | None) -> None:
    attempts = life.attempts
    logged = sum(attempt.evidence != "report" for attempt in attempts)
    # The scheduler books the wait for a lost node too, which proves nothing.
    spare = wall - sum(
        (it.latest_end if it.is_disconnected else it.end or it.alive) - it.start for it in attempts
    )
    doubtful = [
        it for it in attempts if it.end and it.latest_end > it.end and not it.is_disconnected
    ]
    if spare <= SLACK * logged:
        if missing > 0 and not logged:
            life.unlisted_runs = missing
    elif missing > 0 and doubtful and doubtful[0].evidence == "report":
        # Only the start of the first of these runs is known.
        outline = doubtful[0]
        wall = spare + outline.alive - outline.start
        index = attempts.index(outline)
        spread = _spread(life, missing + 1, outline.start, outline.latest_end, wall, outline)
        attempts[index : index + 1] = spread
    elif doubtful:
        room = sum(it.latest_end - it.alive for it in doubtful)
        for attempt in doubtful:
            proven = (attempt.latest_end - attempt.alive) * min(spare, room) // room
            attempt.end = attempt.alive = attempt.alive + proven
    elif missing > 0:
        _fill_longest_pause(life, missing, spare, first_started_at)


def _fill_longest_pause(life: Life, count: int, wall: int, first_started_at: int | None) -> None:
    attempts = life.attempts
    since = life.submitted if first_started_at is None else first_started_at
    pauses = [(attempts[0].start if since is None else since, attempts[0].start)]
    pauses += [(before.latest_end, after.start) for before, after in pairwise(attempts)]
    index = max(range(len(pauses)), key=lambda it: pauses[it][1] - pauses[it][0])
    start, end = pauses[index]
    # What does not fit was booked for something else, such as clearing up after a run.
    is_all_logged = all(it.evidence != "report" for it in attempts) and index > 0
    if wall <= end - start + SLACK and end > start and not is_all_logged:
        attempts[index:index] = _spread(life, count, start, end, wall)


def _spread(
    life: Life, count: int, start: int, end: int, wall: int, like: Attempt | None = None
) -> list[Attempt]:
    """Runs known only by their summed time share the window in which they must have been."""
    window = end - start
    listed = min(count, MAX_SPREAD_RUNS)
    life.unlisted_runs = count - listed
    attempts = []
    for begin, until in pairwise(start + window * index // listed for index in range(listed + 1)):
        attempt = Attempt(begin, begin, [(begin, "executing")], "totals", executed_at=begin)
        attempt.close(until, "requeued")
        attempt.share = min(1, wall / window) if window else 1
        if like is not None:
            attempt.cores, attempt.gpus = like.cores, like.gpus
        attempts.append(attempt)
    return attempts


def _add_suspension(attempts: list[Attempt], suspended: int) -> None:
    """A run told as events shows its own suspensions."""
    for attempt in attempts:
        suspended -= attempt.untimed_suspension + _time_in(attempt, "suspended")
    silent = [it for it in attempts if it.evidence in ("report", "totals")]
    # Where the latest run has its own figure, the rest belongs to the others.
    silent = [it for it in silent if not it.untimed_suspension]
    if len(silent) > 1 and silent[-1].outcome in ("completed", "failed"):
        silent.pop()
    executing = sum(_time_in(it, "executing") * it.share for it in silent)
    if suspended > SLACK * (len(attempts) - len(silent)) and executing:
        for attempt in silent:
            part = _time_in(attempt, "executing") * min(1, suspended / executing)
            attempt.untimed_suspension = round(part)


def _add_cpu(attempts: list[Attempt], user: int, system: int) -> None:
    unknown = []
    for attempt in attempts:
        user -= attempt.cpu_user or 0
        system -= attempt.cpu_system or 0
        if attempt.cpu is None and attempt.executed_at is not None:
            unknown.append(attempt)
    if user + system <= 0:
        return
    lengths = [_time_in(it, "executing") * it.share or 1 for it in unknown]
    whole = sum(lengths)
    for attempt, length in zip(unknown, lengths, strict=True):
        part = length / whole
        attempt.note_cpu(round(max(0, user) * part), round(max(0, system) * part))
        if attempt.outcome == "lost":
            attempt.cpu_at = attempt.start  # over an unknown time, so it gives no utilisation


def _time_in(attempt: Attempt, phase: str) -> int:
    end = attempt.alive if attempt.end is None else attempt.end
    marks = pairwise([*attempt.marks, (end, "")])
    return sum(max(0, min(until, end) - since) for (since, it), (until, _) in marks if it == phase)
