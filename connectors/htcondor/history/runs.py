"""What an ad shows of a job's runs: the latest in detail, the first in outline, the rest as sums.

Times here are in seconds, as in the ad.
"""

from typing import Final

from jobledger.connectors.htcondor.history.ads import Ad
from jobledger.schemas.facts import RUN, Fact

IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)
# Who is believed, where two tell of the same run. The event log's attributes have 0 as well.
INFERRED, QUEUE, EPOCH, HISTORY = range(4)

SLACK: Final = 2
# A removed job may take this long to shut down, and its wall time runs meanwhile.
_SHUTDOWN: Final = 3600
_FAILED_TO_EXECUTE: Final = 6
_FIRST_VACATE_CODE: Final = 1000  # lower codes are holds
_REMOVAL_CODE: Final = 1023


def ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def count_runs(ad: Ad) -> int:
    """The dates come first, because HTCondor's counters include reconnects."""
    if ad.previous_start > 0:
        least = 2 if ad.previous_start == ad.first_start else 3
    elif ad.first_start == ad.start:
        return 1
    else:
        least = 2
    return least if least == 2 and ad.previous_start > 0 else max(least, ad.matches or ad.shadows)


def exit_state(ad: Ad) -> str:
    return "failed" if ad.was_signalled or ad.exit_code else "completed"


def was_vacated(ad: Ad) -> bool:
    """Of the latest run. Some versions date only a job's first vacate, but give each its code."""
    return ad.vacated >= ad.start or ad.vacate_code > 0


def vacate_outcome(ad: Ad) -> str:
    if 0 < ad.vacate_code < _FIRST_VACATE_CODE:
        return "held"
    if ad.vacate_code == _REMOVAL_CODE or (ad.status == REMOVED and ad.status_since <= ad.vacated):
        return "removed"
    return "evicted"


def own_wall(ad: Ad, runs: int) -> float | None:
    """What the schedd booked for the latest run, once that is over."""
    if runs == 1:
        return ad.wall
    witness = ad.completed if ad.status == COMPLETED else ad.vacated
    if witness >= ad.start:
        return witness - ad.start if ad.last_wall is None else ad.last_wall
    # If the schedd died with the run, the last wall time is still that of the run before.
    last = ad.last_wall or 0
    is_stale = last == ad.wall or abs(ad.previous_start + last - ad.vacated) <= SLACK
    return 0 if is_stale and not ad.vacate_code else last


def latest_end(ad: Ad, runs: int, wall: float | None) -> float | None:
    """When the latest run ended, if anything shows it."""
    start = ad.start
    if ad.status == COMPLETED:
        witness = ad.completed if ad.completed > 0 else ad.status_since
    else:
        witness = ad.vacated
    # After a restart, the schedd has booked only the time since it reconnected.
    if witness >= start and (ad.shadows > runs or not wall):
        return witness
    if not wall or ad.shadows > runs:
        return start if wall == 0 and not ad.status else None
    if witness >= start and ad.status == COMPLETED:
        return start + wall if start + wall <= witness + SLACK else witness
    known = max(witness, ad.status_since)
    return known if start <= known < start + wall - _SHUTDOWN else start + wall


def latest_run(
    ad: Ad, authority: int, runs: int, end: float | None, outcome: str | None, over_by: int = 0
) -> Fact:
    start = ad.start
    executing = output = alive = cpu_user = cpu_system = used_mb = suspended = None
    if ad.executing >= start:
        executing = ad.executing * 1000
    elif ad.status == COMPLETED or (ad.executing <= 0 and ad.executions != 0):
        executing = start * 1000  # the access point's own jobs, and old versions, have no date
    if end is None:
        alive = ad.renewed * 1000 if authority == HISTORY and ad.renewed > start else None
    elif ad.vacate_code == _FAILED_TO_EXECUTE and ad.status != COMPLETED:
        executing = None
    if executing and (end is not None or (authority == HISTORY and ad.cpu_user)):
        cpu_user, cpu_system = ms(ad.cpu_user), ms(ad.cpu_system)
        if ad.resident_kb:
            used_mb = -(-ad.resident_kb // 1024)
        if end is not None and start <= ad.output <= end and not was_vacated(ad):
            output = ad.output * 1000
        if ad.suspension or ad.suspended_at > 0:
            suspended = ms(_suspension(ad, runs, end))
    cores, gpus = size(ad)
    host = ad.host or ad.last_host
    return (
        start * 1000, 0, RUN, authority, ms(end), outcome, executing, alive,
        host and host.rpartition("@")[2], cores, gpus, ad.memory, None, None, cpu_user, cpu_system,
        used_mb, suspended, None, output, over_by * 1000 if over_by >= start else None,
    )  # fmt: skip


def size(ad: Ad) -> tuple[float | None, float | None]:
    """Cores and GPUs of one node."""
    gpus = ad.gpus if ad.gpus is not None else ad.requested_gpus
    if gpus is None and ad.my_type:
        gpus = 0.0
    return ad.cores or ad.slot_cores or ad.requested_cores, gpus


def _suspension(ad: Ad, runs: int, end: float | None) -> float:
    """The latest run's own. Committed figures include earlier runs that left a checkpoint."""
    unfinished = max(0, end - ad.suspended_at) if end and ad.suspended_at >= ad.start else 0
    if runs == 1:
        return ad.suspension + unfinished
    is_own = ad.status == COMPLETED and end is not None and ad.committed <= end - ad.start + SLACK
    return (ad.committed_suspension if is_own else 0) + unfinished


def first_run(ad: Ad, runs: int, wall: float, slot_time: float | None) -> Fact:
    """Of a job with several runs. `wall` and `slot_time` are the sums over the earlier ones."""
    start = ad.first_start
    following = ad.previous_start if ad.previous_start > start else ad.start
    executing: int | None = start
    if start <= ad.executing < following:
        executing = ad.executing
    elif runs == 2 and ad.executions == int(ad.executing >= ad.start) and ad.vacated >= start:
        executing = start if (ad.all_cpu_user or 0) > (ad.cpu_user or 0) else None
    end = _first_end(ad, runs, wall, following)
    outcome = None if end is None else "evicted" if ad.vacated >= start else "requeued"
    cores, gpus = size(ad)
    if wall and slot_time and cores and ad.slot_weight == cores and (slot_time / wall) % 1 == 0:
        cores = slot_time / wall  # the request can be edited between runs
    return (
        start * 1000, 0, RUN, INFERRED, ms(end), outcome, ms(executing), None, None, cores, gpus,
        None, None, None, None, None, None, None, None, None, None,
    )  # fmt: skip


def _first_end(ad: Ad, runs: int, wall: float, following: int) -> float | None:
    """None where the wall time may be another run's, or only what a dying schedd had saved."""
    start, previous = ad.first_start, max(ad.previous_start, ad.first_start)
    is_dated = previous <= ad.vacated <= ad.start
    if ad.shadows > runs:
        return ad.vacated if is_dated and runs == 2 else None
    was_instant = is_dated and ad.vacated <= previous + SLACK
    if runs > 2:
        is_known = was_instant and (runs == 3 or wall <= SLACK * runs)
    elif wall:
        has_exited = ad.exits > (ad.output >= ad.start or ad.status == COMPLETED)
        is_known = is_dated or has_exited or start + wall >= following - SLACK
    else:
        is_known = was_instant
    return min(start + wall, following) if is_known else None
