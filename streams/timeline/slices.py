"""Joins the parts of a run that a scheduler's accounts cut at the edges of a query's window."""

from typing import Final

from jobledger.schemas.facts import INTERRUPTIONS, Fact
from jobledger.streams.factset import in_order
from jobledger.streams.timeline.model import Life

# Places in a report.
_END, _OUTCOME, _EXECUTING_AT, _ALIVE, _CORES, _SUSPENDED, _IS_OWN_ACCOUNT = 4, 5, 6, 7, 9, 17, 18
_USE: Final = range(13, 17)  # CPU and memory, which each slice gives for the whole run
# One window can end a second before the next begins.
_SEAM: Final = 1000


def join_slices(life: Life) -> list[Fact]:
    """The life's reports, with each slice of a run widened to all that is known of that run."""
    if not any(it[_IS_OWN_ACCOUNT] and it[0] > life.reports[0][0] for it in life.reports):
        return life.reports
    reports = [(report, _reach(report, life)) for report in life.reports]
    runs: list[list[tuple[Fact, int]]] = []
    for report, reach in sorted(reports, key=lambda it: (it[0][:2], -it[1])):
        if runs and (runs[-1][0][0][:2] == report[:2] or _continues(runs[-1], report, reach, life)):
            runs[-1].append((report, reach))
        else:
            runs.append([(report, reach)])
    return [report for run in runs for report in _widened(run)]


def _reach(report: Fact, life: Life) -> int:
    if report[_END]:
        return int(report[_END])
    sightings = [it[0] for it in life.progress if it[3] == report[0]]
    return int(max(report[0], report[_ALIVE] or 0, *sightings))


def _furthest(run: list[tuple[Fact, int]]) -> tuple[Fact, int]:
    return max(run, key=lambda it: (it[1], it[0][_END] is not None))


def _continues(run: list[tuple[Fact, int]], later: Fact, later_reach: int, life: Life) -> bool:
    if not later[_IS_OWN_ACCOUNT]:
        return False
    start, (last, reach) = run[0][0][0], _furthest(run)
    if not start < later[0] <= reach + _SEAM:
        return False
    if last[_CORES] != later[_CORES] or any(start < at <= later[0] for at, _ in life.changes):
        return False  # it was resized, or waited again
    if last[_END] is None or (later[0] < reach and later_reach <= reach):
        return True
    # Only a new submit time would tell a second attempt from a second slice.
    is_undecidable = life.last_submit is None and last[_OUTCOME] in INTERRUPTIONS
    return last[_OUTCOME] == later[_OUTCOME] and not is_undecidable


def _widened(run: list[tuple[Fact, int]]) -> list[Fact]:
    reports = [report for report, _ in run]
    first, (last, reach) = reports[0], _furthest(run)
    if first[0] == reports[-1][0]:
        return in_order(reports)
    shared = {0: first[0], 1: first[1], _EXECUTING_AT: first[_EXECUTING_AT], _ALIVE: reach}
    shared |= {_END: last[_END], _OUTCOME: last[_OUTCOME], _SUSPENDED: _suspension(run)}
    for place in _USE:
        shared[place] = max((it[place] for it in reports if it[place] is not None), default=None)
    return [tuple(shared.get(place, part) for place, part in enumerate(it)) for it in reports]


def _suspension(run: list[tuple[Fact, int]]) -> int | None:
    """Each slice gives its own share. Of two that overlap, only the larger share is certain."""
    total, covered = None, 0
    for report, reach in run:
        if (share := report[_SUSPENDED]) is not None:
            total = (total or 0) + share if report[0] >= covered else max(total or 0, share)
            covered = max(covered, reach)
    return total
