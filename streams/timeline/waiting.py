"""Spans for the stretches in which a job held nothing."""

from bisect import bisect_left

from jobledger.schemas.facts import ELIGIBLE_PHASES
from jobledger.streams.timeline.model import BECAME_ELIGIBLE, HOLD_ENDED, NOT_YET_ELIGIBLE, Life


def waiting_phases(life: Life, start: int, end: int) -> list[tuple[int, str]]:
    """When each phase began, from `start` up to and including `end`."""
    marks = [(start, "queued")]
    was_held = False
    changes = life.changes
    for index in range(bisect_left(changes, (start,)), len(changes)):
        at, change = changes[index]
        if at > end:
            break
        current = phase = marks[-1][1]
        if change == BECAME_ELIGIBLE:
            phase = current if current in ELIGIBLE_PHASES else "queued"
        elif change == NOT_YET_ELIGIBLE:
            phase = "ineligible" if current == "queued" else current
        elif change == HOLD_ENDED:
            if not was_held and start == life.submitted:
                marks, current = [(start, "held")], "held"
            phase = "queued" if current == "held" else current
            was_held = True
        else:
            phase = change
            was_held = was_held or change == "held"
        if phase != current:
            marks.append((at, phase))
    return marks


def eligible_since(life: Life, marks: list[tuple[int, str]], end: int) -> int | None:
    """When it last became eligible before its first start. The scheduler's word comes first."""
    stated = [at for at, change in life.changes if change == BECAME_ELIGIBLE and at <= end]
    if stated:
        return stated[-1]
    since = None
    for at, phase in marks:
        if phase not in ELIGIBLE_PHASES:
            since = None
        elif since is None:
            since = at
    return since
