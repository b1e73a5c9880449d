"""Why a job's core time in the ledger differs from the scheduler's own figure."""

from typing import Final

from jobledger.streams.timeline.model import SLACK

CAUSES: Final = {
    "removed_no_wall_time": "the job was removed, and the scheduler booked no wall time for it",
    "schedd_restart": "the scheduler restarted during a run, and dropped the time before that",
    "earlier_attempts": "the scheduler's figure leaves out earlier attempts",
    "suspension": "one side counts the time that the job was suspended",
    "lost_contact": "the scheduler booked time in which nothing shows that the job ran",
    "routed": "the job only mirrors a routed copy, which is charged instead",
    "size": "the wall time agrees, but not the number of cores or nodes",
    "rounding": "the scheduler and its log take their times up to two seconds a run apart",
    "still_open": "the job has not ended, so the scheduler has no final figure",
    "missing_from_scheduler": "the scheduler's own record of the job has not been read",
    "missing_from_ledger": "the scheduler booked time that no run accounts for",
    "other": "the records show more time than the scheduler booked",
}

# For a row of `raw_jobs`, in milliseconds.
LEDGER_CORE_TIME: Final = "core_time + ifNull(held_growth * cores, 0)"
_WALL_DIFFERENCE: Final = "(wall - reported_wall)"
_TOLERANCE: Final = f"({SLACK} * greatest(runs, 1))"
_CONDITIONS: Final = {
    "still_open": "open_phase != '' AND wall + held_growth > ifNull(reported_wall, 0)",
    "missing_from_scheduler": "reported_wall IS NULL AND wall > 0",
    "": f"""reported_wall IS NULL OR (abs({_WALL_DIFFERENCE}) < 1
        AND ifNull(abs(core_time - reported_core_time), 0) < 1
        AND NOT (state = 'removed' AND wall = 0 AND unproven > 0))""",
    "routed": "ifNull(charged_to, '') != ''",
    "removed_no_wall_time": "state = 'removed' AND reported_wall = 0",
    "size": f"""abs({_WALL_DIFFERENCE}) <= {_TOLERANCE} AND ifNull(
        abs(core_time - reported_core_time) > abs({_WALL_DIFFERENCE}) * cores * runs + 1, 0)""",
    "rounding": f"abs({_WALL_DIFFERENCE}) <= {_TOLERANCE}",
    "suspension": f"abs(abs({_WALL_DIFFERENCE}) - suspended) <= {_TOLERANCE}",
    "lost_contact": f"{_WALL_DIFFERENCE} < 0 AND unproven > 0",
    "missing_from_ledger": f"{_WALL_DIFFERENCE} < 0",
    "schedd_restart": "reconnects > 0 OR runs = 1",
    "earlier_attempts": "runs > 1",
}
# The first that applies; empty where the two agree. It needs the sum of the runs' `reconnects`.
CAUSE: Final = "multiIf({}, 'other')".format(
    ", ".join(f"ifNull({condition}, 0), '{name}'" for name, condition in _CONDITIONS.items())
)


def jobs_with_cause(keys: str) -> str:
    """SQL for the rows of `raw_jobs` whose key matches, with `cause`."""
    return f"""(
        SELECT j.*, {CAUSE} AS cause FROM (SELECT * FROM raw_jobs WHERE {keys}) AS j
        LEFT JOIN (
            SELECT source, id, job, sum(reconnects) AS reconnects
            FROM (SELECT source, id, job, reconnects FROM raw_runs WHERE reconnects > 0 AND {keys})
            GROUP BY source, id, job
        ) AS r USING (source, id, job))"""
