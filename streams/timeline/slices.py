"""Joins the parts of a run that a scheduler's accounts cut at the edges of a query's window."""

from jobledger.streams.timeline.model import Attempt, Life


def join_slices(reported: list[Attempt], life: Life) -> list[Attempt]:
    joined = reported[:1]
    for later in reported[1:]:
        if _continues(joined[-1], later, life):
            _extend(joined[-1], later)
        else:
            joined.append(later)
    return joined


def _continues(run: Attempt, later: Attempt, life: Life) -> bool:
    if not (later.suspension_is_free and run.start < later.start <= run.alive):
        return False
    if run.cores != later.cores or any(run.start < at <= later.start for at, _ in life.changes):
        return False  # it was resized, or waited again
    return run.outcome in ("running", later.outcome) or later.alive <= run.alive


def _extend(run: Attempt, later: Attempt) -> None:
    if later.start == run.alive:
        run.untimed_suspension += later.untimed_suspension
    else:
        run.untimed_suspension = max(run.untimed_suspension, later.untimed_suspension)
    if later.alive > run.alive or run.end is None:
        run.end, run.latest_end, run.outcome = later.end, later.latest_end, later.outcome
        run.alive = max(run.alive, later.alive)
    run.suspension_is_free = True
    run.note_memory(later.memory_used_mb)
    if later.cpu is not None and later.cpu >= (run.cpu or 0):
        run.cpu, run.cpu_user, run.cpu_system = later.cpu, later.cpu_user, later.cpu_system
