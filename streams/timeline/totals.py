"""Uses the scheduler's own totals for what no run accounts for. They only ever add: a scheduler
that has lost time does not take it from the runs that prove it."""

from itertools import pairwise
from typing import Final

from jobledger.schemas.facts import Fact
from jobledger.streams.timeline.model import SLACK, Attempt, Life

MAX_SPREAD_RUNS: Final = 100
# A scheduler that has given up on a node books up to this much more.
CLEARING_UP: Final = 30_000


def apply_totals(life: Life, totals: Fact) -> None:
    ended_at, _, _, runs, first_started_at, wall, _, suspended, cpu_user, cpu_system = totals
    attempts = life.attempts
    if not attempts:
        if not wall:
            return
        start = ended_at - wall if first_started_at is None else first_started_at
        life.attempts = _spread(life, runs or 1, [(start, max(start, ended_at))], wall)
        life.attempts[-1].outcome = life.finish[3] if life.finish else "unknown"
    elif len(attempts) == 1 == runs and attempts[0].end == attempts[0].latest_end:
        if attempts[0].cpu is not None and not attempts[0].cpu_at:
            return
    else:
        since = life.submitted if first_started_at is None else first_started_at
        _add_wall(life, wall, (runs or 0) - len(attempts), since)
    if suspended:
        _add_suspension(life.attempts, suspended)
    if cpu_user is not None or cpu_system is not None:
        _add_cpu(life.attempts, cpu_user or 0, cpu_system or 0)


def _add_wall(life: Life, wall: int | None, missing: int, since: int | None) -> None:
    attempts = life.attempts
    spare, tolerance = wall or 0, 0
    doubtful = []
    for attempt in attempts:
        tolerance += SLACK * (attempt.evidence != "report")
        end = attempt.alive if attempt.end is None else attempt.end
        if attempt.is_disconnected:
            # The scheduler books the wait for a lost node too, which proves nothing.
            end, tolerance = max(end, attempt.latest_end), tolerance + CLEARING_UP
        elif attempt.latest_end > end:
            doubtful.append(attempt)
        spare -= end - attempt.start
    if spare <= tolerance:
        # Events would have shown any run that held something, unless they are incomplete.
        if missing > 0 and (wall is None or not tolerance):
            life.unlisted_runs = missing
    elif missing > 0 and doubtful and doubtful[0] is attempts[0] and _is_outline(attempts[0]):
        first = attempts[0]
        spare += first.alive - first.start
        attempts[:1] = _spread(life, missing + 1, [(first.start, first.latest_end)], spare, first)
    elif missing > 0 and not any(attempt.evidence != "report" for attempt in doubtful):
        _prove(doubtful, _fill_pauses(life, missing, spare, since))
    elif (spare := _prove(doubtful, spare)) > tolerance and missing > 0:
        _fill_pauses(life, missing, spare, since)


def _is_outline(attempt: Attempt) -> bool:
    """Whether only its start is known."""
    return attempt.evidence == "report" and attempt.alive in (attempt.start, attempt.executed_at)


def _prove(doubtful: list[Attempt], wall: int) -> int:
    """Lengthen runs whose end is unknown. Returns what does not fit."""
    room = sum(attempt.latest_end - attempt.alive for attempt in doubtful)
    for attempt in doubtful:
        length = attempt.latest_end - attempt.alive
        proven = length * min(wall, room) // room
        attempt.end = attempt.alive = attempt.alive + proven
        wall, room = wall - proven, room - length
    return wall


def _fill_pauses(life: Life, count: int, wall: int, since: int | None) -> int:
    """Put runs that nothing else shows into the longest pauses. Returns what does not fit."""
    attempts = life.attempts
    pauses = [(before.latest_end, after.start) for before, after in pairwise(attempts)]
    if since is not None or not pauses:
        pauses.append((attempts[0].start - wall if since is None else since, attempts[0].start))
    windows = sorted((it for it in pauses if it[0] < it[1]), key=lambda it: it[0] - it[1])
    windows = windows[: min(count, MAX_SPREAD_RUNS)]
    life.unlisted_runs = count
    if windows:
        attempts += _spread(life, count, windows, wall)
        attempts.sort(key=lambda attempt: attempt.start)
    return max(0, wall - sum(end - start for start, end in windows))


def _spread(
    life: Life, count: int, windows: list[tuple[int, int]], wall: int, like: Attempt | None = None
) -> list[Attempt]:
    """Runs known only by their summed time share the windows in which they must have been."""
    room = sum(end - start for start, end in windows)
    listed = min(count, MAX_SPREAD_RUNS)
    life.unlisted_runs = count - listed
    attempts = []
    for index, (start, end) in enumerate(windows):
        pieces = 1 if index else listed - len(windows) + 1
        edges = (start + (end - start) * piece // pieces for piece in range(pieces + 1))
        for begin, until in pairwise(edges):
            attempt = Attempt(begin, "executing", "totals")
            attempt.executed_at = begin
            attempt.close(until, "requeued")
            if until > begin:
                # In whole milliseconds of what is left, so that the parts add up to the total.
                part = (until - begin) * min(wall, room) // room
                attempt.share = part / (until - begin)
                wall, room = wall - part, room - (until - begin)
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
    """What the runs with a final figure leave of the total is shared by the others, by length."""
    unmeasured = []
    for attempt in attempts:
        if attempt.cpu is not None and not attempt.cpu_at:
            user, system = user - (attempt.cpu_user or 0), system - (attempt.cpu_system or 0)
        elif attempt.executed_at is not None:
            unmeasured.append(attempt)
    # A total that says no more than the samples has lost these runs' CPU.
    if user + system <= sum(attempt.cpu or 0 for attempt in unmeasured):
        return
    user, system = max(0, user), max(0, system)
    lengths = [_time_in(it, "executing") * it.share or 1 for it in unmeasured]
    left = sum(lengths)
    for attempt, length in zip(unmeasured, lengths, strict=True):
        part, left = length / max(left, length), left - length
        attempt.cpu_user, attempt.cpu_system = round(user * part), round(system * part)
        attempt.cpu = attempt.cpu_user + attempt.cpu_system
        user, system = user - attempt.cpu_user, system - attempt.cpu_system
        # Over an unknown time, it gives no utilisation.
        attempt.cpu_at = attempt.start if attempt.latest_end > attempt.alive else None


def _time_in(attempt: Attempt, phase: str) -> int:
    end = attempt.alive if attempt.end is None else attempt.end
    marks = pairwise([*attempt.marks, (end, "")])
    return sum(max(0, min(until, end) - since) for (since, it), (until, _) in marks if it == phase)
