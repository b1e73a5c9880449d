"""How well jobs used what they requested, most waste first."""

from typing import Final

from jobledger.reports.completeness import missing_input, unknown_size
from jobledger.reports.periods import periods_of
from jobledger.reports.question import Question
from jobledger.reports.usage import HELD, JOB
from jobledger.schemas.times import HOUR
from jobledger.store.ledger import Ledger, Table
from jobledger.tables import counted

# A run's CPU and memory have no timestamps, so they are spread over what was observed of it.
_RUNS: Final = """(
    SELECT * REPLACE (
        ifNull(ended_at, observed_at) AS ended_at,
        coalesce(memory_requested_mb, memory_mb) AS memory_requested_mb)
    FROM raw_runs)"""
_PART: Final = "if(ended_at > started_at, piece / (ended_at - started_at), 1)"
_MEASURED: Final = "cpu_capacity > 0"
_WEIGHED: Final = "memory_used_mb IS NOT NULL AND memory_requested_mb > 0"

# The sums over pieces of spans, as in the usage report, and over pieces of runs.
_OF_SPANS: Final = {
    "held": f"{HELD} * cores",
    "thrown_away": f"is_lost * {HELD} * cores",
    "used": "if(ended_at > started_at, cpu * piece / (ended_at - started_at), cpu)",
    "unsized": "cores IS NULL AND piece > 0",
}
_OF_RUNS: Final = {
    "capacity": f"if({_MEASURED}, cpu_capacity * part, NULL)",
    "counted": f"if({_MEASURED}, cpu * part, NULL)",
    "split_capacity": f"if({_MEASURED} AND cpu_user IS NOT NULL, cpu_capacity * part, NULL)",
    "in_user": f"if({_MEASURED}, cpu_user * part, NULL)",
    "in_system": f"if({_MEASURED} AND cpu_user IS NOT NULL, cpu_system * part, NULL)",
    # Lost time is waste already, and must not count again for being idle.
    "idle": f"if({_MEASURED}, greatest(cpu_capacity - cpu, 0) * part * kept, NULL)",
    "unmeasured": "cpu IS NULL AND executing + growth > 0",
    "requested": "memory_requested_mb",
    "peak": "memory_used_mb",
    "requested_time": f"if({_WEIGHED}, memory_requested_mb * weight, NULL)",
    "peak_time": f"if({_WEIGHED}, memory_used_mb * weight, NULL)",
}


def report(ledger: Ledger, question: Question) -> Table:
    groups = question.groups(default=("account",))
    by_job = "job_id" in groups
    if by_job and "source" not in groups:
        groups.insert(0, "source")
    periods = periods_of(ledger, question)
    keys = ", ".join(["period_number", *groups])
    runs = f"""(
        SELECT *, {_PART} AS part, 1 - lost / greatest(wall, 1) AS kept,
            greatest(wall, 1) * part AS weight
        FROM {periods.pieces("1", _RUNS)})"""
    # A set of ids for each of a million rows would take longer than all the rest.
    jobs_if = "max({})" if by_job else "uniqExactIf(job_hash, {})"
    # A job's hash settles its other columns, and is a much smaller key.
    shown = [f"any(it.{name}) AS {name}" if by_job else name for name in groups]
    table = ledger.table(f"""
        SELECT {", ".join(["period_number", *shown])}, {jobs_if.format("1")} AS jobs,
            sum(held) / {HOUR} AS core_hours,
            sum(used) / {HOUR} AS cpu_hours,
            sum(counted) / nullIf(sum(capacity), 0) AS cpu_utilization,
            sum(in_user) / nullIf(sum(split_capacity), 0) AS cpu_user_utilization,
            sum(in_system) / nullIf(sum(split_capacity), 0) AS cpu_system_utilization,
            max(requested) AS memory_requested_mb,
            max(peak) AS memory_used_mb,
            sum(peak_time) / nullIf(sum(requested_time), 0) AS memory_utilization,
            sum(thrown_away) / {HOUR} AS lost_core_hours,
            sum(idle) / {HOUR} AS idle_core_hours,
            coalesce(lost_core_hours + idle_core_hours, lost_core_hours, idle_core_hours)
                AS wasted_core_hours,
            sum({jobs_if.format("ifNull(unsized, 0) > 0")}) OVER () AS unsized_jobs,
            sum({jobs_if.format("ifNull(unmeasured, 0) > 0")}) OVER () AS unmeasured_jobs
        FROM (
            SELECT {keys}, {_terms(_OF_SPANS)} FROM {periods.pieces("run IS NOT NULL")}
            UNION ALL SELECT {keys}, {_terms(_OF_RUNS)} FROM {runs}) AS it
        GROUP BY {"period_number, job_hash" if by_job else keys}
        ORDER BY wasted_core_hours DESC, core_hours DESC, {keys} {question.limit_clause}""")
    unsized, unmeasured = table.rows[0][-2:] if table.rows else (0, 0)
    notes = missing_input(ledger, question) + unknown_size(unsized)
    if unmeasured:
        notes += (
            f"Runs of unknown CPU count as neither used nor idle: {counted(unmeasured, 'job')}.",
        )
    return periods.labelled(Table(table.columns[:-2], [row[:-2] for row in table.rows], notes))


def _terms(own: dict[str, str]) -> str:
    """Both halves of the union have all columns, NULL where they are the other half's."""
    terms = (
        f"CAST({own.get(name, 'NULL')}, 'Nullable(Float64)') AS {name}"
        for name in _OF_SPANS | _OF_RUNS
    )
    return ", ".join([f"{JOB} AS job_hash", *terms])
