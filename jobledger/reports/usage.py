"""Hours used, split at period edges."""

from typing import Final

from jobledger.reports.completeness import missing_input, unknown_size
from jobledger.reports.periods import Periods, periods_of
from jobledger.reports.question import Question
from jobledger.schemas.times import HOUR
from jobledger.store.ledger import Ledger, Table

JOB: Final = "cityHash64(source, id, job)"
# For a row of `Periods.pieces`: the milliseconds that are charged, and those that are not proven.
HELD: Final = "if(run IS NULL OR phase = 'unproven', 0, piece * share)"
UNPROVEN: Final = "if(phase = 'unproven', piece, 0)"


def report(ledger: Ledger, question: Question) -> Table:
    periods = periods_of(ledger, question)
    table = usage(ledger, periods, question.groups(default=("account",)))
    return periods.labelled(table._replace(notes=missing_input(ledger, question) + table.notes))


def usage(ledger: Ledger, periods: Periods, groups: list[str]) -> Table:
    """Rows begin with the period's number."""
    keys = ", ".join(["period_number", *groups])
    # A job that never ran counts in the period in which it first waited.
    pieces = periods.pieces("run IS NOT NULL OR job_runs = 0")
    table = ledger.table(f"""
        SELECT {keys},
            uniqExact({JOB}) AS jobs,
            {_hours(f"{HELD} * cores")} AS core_hours,
            {_hours(f"{HELD} * gpus")} AS gpu_hours,
            sum(if(ended_at > started_at, cpu * piece / (ended_at - started_at), cpu)) / {HOUR}
                AS cpu_hours,
            {_hours(f"is_lost * {HELD} * cores")} AS lost_core_hours,
            {_hours(f"{UNPROVEN} * cores")} AS unproven_core_hours,
            uniqExactIf({JOB}, run IS NOT NULL AND cores IS NULL AND piece > 0) AS unsized
        FROM {pieces}
        WHERE run IS NOT NULL OR (piece_start = started_at AND started_at = job_since)
        GROUP BY {keys} ORDER BY {keys}""")
    notes = unknown_size(sum(row[-1] for row in table.rows))
    return Table(table.columns[:-1], [row[:-1] for row in table.rows], notes)


def _hours(amount: str) -> str:
    """Zero where nothing ran, and NULL where nothing that ran has a known size."""
    return f"if(count(run) = 0, 0, sumIf({amount}, run IS NOT NULL) / {HOUR})"
