"""The timeline function: a key's facts in, its jobs, runs and spans out.

It has no I/O, no clock and no knowledge of any one scheduler.
"""

from typing import Final

from jobledger.schemas.facts import Fact
from jobledger.schemas.records import Job, Run, Span
from jobledger.streams.timeline.lives import read_lives
from jobledger.streams.timeline.measures import measure
from jobledger.streams.timeline.reports import add_reports
from jobledger.streams.timeline.totals import apply_totals

# Raise it with any change to what the same facts give: stored rows are then derived again.
REVISION: Final = 1


def derive(key_id: str, facts: list[Fact]) -> tuple[list[Job], list[Run], list[Span]]:
    """`facts` are in the order that `merge` leaves them in."""
    jobs: list[Job] = []
    runs: list[Run] = []
    spans: list[Span] = []
    for life in read_lives(facts):
        if life.is_placeholder and not life.reports:
            continue
        if life.reports or life.progress:
            add_reports(life)
        life.close_lost_runs()
        if life.totals:
            apply_totals(life, life.totals)
        jobs.append(measure(key_id, life, len(jobs) + 1, runs, spans))
    return jobs, runs, spans
