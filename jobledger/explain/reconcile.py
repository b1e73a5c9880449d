"""The scheduler's own core time beside the ledger's, and the difference by cause."""

from typing import Final

from jobledger.explain.causes import CAUSES, LEDGER_CORE_TIME, jobs_with_cause
from jobledger.reports.completeness import missing_input, unknown_size
from jobledger.reports.question import Question
from jobledger.schemas.times import HOUR
from jobledger.store.ledger import Ledger, Table

JOBS_NAMED: Final = 5
_FIGURES: Final = f"""
    ifNull(reported_core_time, 0) / {HOUR} AS theirs,
    ifNull({LEDGER_CORE_TIME}, 0) / {HOUR} AS ours,
    ifNull(unproven_core_time, 0) / {HOUR} AS doubtful"""


def reconcile(
    ledger: Ledger, question: Question, source: str | None = None, *, by_job: bool = False
) -> Table:
    """The scheduler's figure is for a whole job, so a job counts where it ends."""
    start, end = question.bounds
    keys = f"first_at < {end} AND last_at >= {start}"
    keys += " AND source = {source:String}" if source else ""
    jobs = f"""(
        SELECT *, {_FIGURES} FROM {jobs_with_cause(keys)}
        WHERE observed_at + growth >= {start} AND observed_at + growth < {end})"""
    parameters = {"source": source} if source else None
    table = ledger.table(_each_job(jobs) if by_job else _by_cause(jobs), parameters)
    ((count, unsized, uncompared),) = ledger.rows(
        f"""SELECT sum(jobs), sum(unsized), arraySort(groupArrayIf(source, NOT compared)) FROM (
            SELECT source, count() AS jobs, countIf(core_time IS NULL AND wall > 0) AS unsized,
                count(reported_wall) > 0 AS compared
            FROM {jobs} GROUP BY source)""",
        parameters,
    )
    shown = {row[table.columns.index("cause")] for row in table.rows}
    notes = [f"{name}: {meaning}." for name, meaning in CAUSES.items() if name in shown]
    notes += [
        f"{name} has no totals of the scheduler's own: read its history, or its sacct output."
        for name in uncompared
    ]
    if not table.rows:
        notes.append("The two agree on every job." if count else "No job matches.")
    return table._replace(notes=(*notes, *missing_input(ledger, question), *unknown_size(unsized)))


def _by_cause(jobs: str) -> str:
    """Each account's total, and then the causes that add up to its difference."""
    return f"""
        SELECT account, label AS cause, jobs, scheduler_core_hours, ledger_core_hours,
            difference_core_hours, unproven_core_hours, largest_jobs
        FROM (
            SELECT account, label, count() AS jobs, sum(theirs) AS scheduler_core_hours,
                sum(ours) AS ledger_core_hours, sum(ours - theirs) AS difference_core_hours,
                sum(doubtful) AS unproven_core_hours,
                nullIf(arrayStringConcat(arrayMap(it -> it.2, groupArraySortedIf({JOBS_NAMED})(
                    (-abs(ours - theirs), job_id), label != 'total')), ' '), '') AS largest_jobs
            FROM {jobs} ARRAY JOIN if(cause = '', ['total'], ['total', cause]) AS label
            GROUP BY account, label)
        ORDER BY account, cause != 'total', abs(difference_core_hours) DESC, cause"""


def _each_job(jobs: str) -> str:
    return f"""
        SELECT account, cause, source, job_id, state, runs,
            reported_wall / 1000 AS scheduler_wall_seconds,
            (wall + held_growth) / 1000 AS ledger_wall_seconds,
            theirs AS scheduler_core_hours, ours AS ledger_core_hours,
            ours - theirs AS difference_core_hours, doubtful AS unproven_core_hours
        FROM {jobs} WHERE cause != ''
        ORDER BY account, cause, abs(ours - theirs) DESC, source, job_id"""
