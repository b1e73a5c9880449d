"""Turns a job ad into facts: one from the history, from the epoch history, or from the queue."""

import re
from typing import Final

from jobledger.connectors.htcondor import events
from jobledger.connectors.htcondor.history import runs as run_of
from jobledger.connectors.htcondor.history.ads import Ad
from jobledger.connectors.htcondor.history.runs import (
    COMPLETED,
    EPOCH,
    HELD,
    HISTORY,
    IDLE,
    QUEUE,
    REMOVED,
    RUNNING,
    SLACK,
    SUSPENDED,
    TRANSFERRING,
    ms,
)
from jobledger.schemas import facts
from jobledger.schemas.facts import FINISHED, STATED, SUBMITTED, TOTALS, Fact

PARALLEL: Final = 11
_EARLIEST_DATE: Final = 315_532_800  # 1980
_GLOBAL_ID: Final = re.compile(r"#(\d{1,10}\.\d{1,10})(?:#\d*)?$")


def job_id(ad: Ad) -> str:
    if ad.cluster is not None and ad.proc is not None:
        return f"{ad.cluster}.{ad.proc}"
    if match := _GLOBAL_ID.search(ad.global_id):
        return match[1]
    raise ValueError("it has neither ClusterId and ProcId nor GlobalJobId")


def access_point(ad: Ad) -> str:
    name, separator, _ = ad.global_id.partition("#")
    return name if separator else ""


def facts_of(ad: Ad) -> list[Fact]:
    """Raises ValueError."""
    if ad.epoch_type != "EPOCH" or (ad.universe == PARALLEL and ad.proc):
        return []  # a record of a transfer; or more nodes of the job that is proc 0
    if ad.start <= 0 and ad.shadows <= 1 and ad.first_start > 0 and (ad.shadows or not ad.wall):
        ad.start = ad.first_start
    if ad.first_start <= 0 or 0 < ad.start < ad.first_start:
        # In a table with few columns, only the wall time can show that there were earlier runs.
        has_earlier_time = 0 < ad.completed < ad.start + (ad.wall or 0) - SLACK
        ad.first_start = 0 if ad.shadows > 1 or has_earlier_time else ad.start
    if ad.epoch_written > 0:
        return _epoch(ad)
    if ad.listed > 0 or ad.status not in (0, REMOVED, COMPLETED):
        return _queued(ad)
    return _ended(ad, HISTORY)


def _ended(ad: Ad, authority: int) -> list[Fact]:
    if not ad.status and ad.completed > 0:
        ad.status = COMPLETED
    if ad.status == COMPLETED:
        if ad.last_wall == 0 and 0 < ad.previous_start <= ad.executing < ad.start:
            _undo_second_record(ad)
        state, at = run_of.exit_state(ad), ad.completed if ad.completed > 0 else ad.status_since
    else:
        state, at = "removed" if ad.status else "unknown", ad.status_since
    runs, said = _past_runs(ad, authority, state)
    if said and said[-1][4]:
        at = max(at, said[-1][4] // 1000)
    elif at <= 0:
        at = max(ad.queued, ad.start, ad.first_start + round(ad.wall or 0) * (ad.first_start > 0))
        if ad.wall and ad.first_start <= 0:
            raise ValueError("it has wall time, but no date of its start or end")
    if not said and 0 < ad.first_start + (ad.wall or 0) - at <= SLACK:
        at = ad.first_start + round(ad.wall or 0)
    at = max(at, ad.start)
    said[:0] = _identity(ad, authority, at)
    code = ad.exit_code if ad.status == COMPLETED and not ad.was_signalled else None
    said += (at * 1000, 0, FINISHED, state, code, True, False), _totals(ad, at, runs)
    return said


def _undo_second_record(ad: Ad) -> None:
    """A schedd that died just after a job ended starts one more shadow, only to record the end."""
    ad.start, ad.previous_start = ad.previous_start, 0
    ad.completed, ad.last_wall = ad.start + round(ad.committed), None
    ad.shadows, ad.matches = max(1, ad.shadows - 1), max(1, ad.matches - 1)


def _past_runs(ad: Ad, authority: int, state: str) -> tuple[int | None, list[Fact]]:
    """Of a job that is not running now."""
    if ad.start <= 0:
        return ad.matches or ad.shadows or None, []
    runs = run_of.count_runs(ad)
    wall = run_of.own_wall(ad, runs)
    end = run_of.latest_end(ad, runs, wall)
    if end is None:
        outcome = None
    elif run_of.was_vacated(ad) and ad.status != COMPLETED:
        outcome = run_of.vacate_outcome(ad)
    else:
        outcome = state
    over_by = ad.status_since if authority == QUEUE and end is None else 0
    latest = run_of.latest_run(ad, authority, runs, end, outcome, over_by)
    if not 0 < ad.first_start < ad.start:
        return runs, [latest]
    earlier = max(0, (ad.wall or 0) - (wall or 0))
    slot_time = ad.slot_time and ad.slot_time - (wall or 0) * (ad.slot_weight or 0)
    return runs, [run_of.first_run(ad, runs, earlier, slot_time), latest]


def _totals(ad: Ad, at: int, runs: int | None) -> Fact:
    core_time = cores = run_of.size(ad)[0]
    if ad.slot_time and ad.slot_weight == cores:
        core_time = ad.slot_time * 1000
    elif cores is not None:
        core_time = (ad.wall or 0) * cores * 1000
    cpu_user, cpu_system = ad.all_cpu_user, ad.all_cpu_system
    # The sums count some CPU twice after a reconnect.
    if cpu_user is None or ad.shadows > (runs or 1):
        cpu_user, cpu_system = ad.cpu_user, ad.cpu_system
    return (
        at * 1000, 0, TOTALS, runs, ad.first_start * 1000 if ad.first_start > 0 else None,
        ms(0 if ad.wall is None and ad.status == REMOVED else ad.wall), core_time,
        ms(ad.suspension), ms(cpu_user), ms(cpu_system),
    )  # fmt: skip


def _epoch(ad: Ad) -> list[Fact]:
    """Written by the shadow as a run ends, before the schedd adds that run to the sums."""
    if ad.start <= 0:
        return []
    end, runs = max(ad.epoch_written, ad.start), run_of.count_runs(ad)
    said = _identity(ad, EPOCH, end) + _earlier_runs(ad, runs)
    has_exited = ad.executing >= ad.start and (ad.exit_code is not None or ad.was_signalled)
    if run_of.was_vacated(ad) or not has_exited:
        outcome = run_of.vacate_outcome(ad)
    else:
        outcome = run_of.exit_state(ad) if ad.leaves_on_exit else "requeued"
    # A shadow that could not use its claim never held a slot.
    if end > ad.start or ad.executing >= ad.start or outcome == "held":
        said.append(run_of.latest_run(ad, EPOCH, runs, end, outcome))
    if outcome in facts.END_STATES:
        code = None if outcome == "removed" or ad.was_signalled else ad.exit_code
        said.append(facts.finished(end * 1000, outcome, code, final=False))
    return said


def _earlier_runs(ad: Ad, runs: int) -> list[Fact]:
    """Of a job whose sums do not hold its latest run yet."""
    if not 0 < ad.first_start < ad.start:
        return []
    return [run_of.first_run(ad, runs, ad.wall or 0, ad.slot_time)]


def _queued(ad: Ad) -> list[Fact]:
    if ad.status in (REMOVED, COMPLETED) and (ad.shadow_since <= 0 or ad.routed_to):
        return _ended(ad, QUEUE)
    said = _identity(ad, QUEUE, ad.listed)
    if ad.status in (RUNNING, TRANSFERRING, SUSPENDED) and ad.start > 0:
        runs = run_of.count_runs(ad)
        said += [*_earlier_runs(ad, runs), run_of.latest_run(ad, QUEUE, runs, None, None)]
        said += _progress(ad)
        if ad.status == SUSPENDED and ad.suspended_at >= ad.start:
            said.append(facts.suspended(ad.suspended_at * 1000))
    elif ad.status in (IDLE, HELD) and ad.shadow_since <= 0:
        _, past = _past_runs(ad, QUEUE, "requeued")
        since = max(ad.status_since, ad.queued, (past[-1][4] or 0) // 1000 if past else 0)
        if ad.status == HELD or since > ad.queued + SLACK:
            past.append(facts.waiting(since * 1000, "held" if ad.status == HELD else "queued"))
        said += past
    return said


def _progress(ad: Ad) -> list[Fact]:
    """The queue's CPU figure lags, so it is dated when the starter measured it."""
    started = max(ad.start, ad.executing)
    at = started + round(ad.starter_age) if ad.starter_age else ad.renewed if ad.cpu_user else 0
    at = min(at, ad.listed or at)
    if at <= started or ad.cpu_user is None:
        return []
    used_mb = -(-ad.resident_kb // 1024) if ad.resident_kb else None
    return [facts.progress(at * 1000, ad.start * 1000, ms(ad.cpu_user), ms(ad.cpu_system), used_mb)]


def _identity(ad: Ad, authority: int, latest: int) -> list[Fact]:
    started = ad.first_start if ad.first_start > 0 else ad.start
    # A submit time after the start is that of something else, such as a recovery of the queue.
    is_submit_known = 0 < ad.queued <= (started if started > 0 else ad.queued)
    at = ad.queued if is_submit_known else latest
    if at < _EARLIEST_DATE or 0 < started < _EARLIEST_DATE or 0 < latest < _EARLIEST_DATE:
        raise ValueError("its dates are missing, or are not Unix times")
    nodes = None
    if ad.universe == PARALLEL:
        nodes = ad.all_hosts.count(",") + 1 if ad.all_hosts else ad.max_hosts
    gpus = 0.0 if ad.requested_gpus is None and ad.my_type else ad.requested_gpus
    fields = events.description(
        nodes, ad.owner, ad.group, ad.group_user, ad.group_and_user, ad.node_name, ad.batch_name,
        ad.universe, ad.requested_cores, gpus, ad.requested_memory, ad.routed_to,
        ad.routed_to and ad.startd,
    )  # fmt: skip
    description = (at * 1000, 0, facts.DESCRIBED, authority, *fields)
    return [(at * 1000, 0, SUBMITTED, STATED), description] if is_submit_known else [description]
