"""Progress and timing of each jobset, or their sums by `--by` and `--period`."""

from typing import Final

from jobledger.reports.completeness import missing_input, unknown_size
from jobledger.reports.periods import periods_of
from jobledger.reports.question import Question
from jobledger.store.ledger import Ledger, Table

_GROUPS: Final = ("source", "scheduler", "project", "account", "user", "queue", "jobset_id")
_SUMMED: Final = (
    "jobs", "waiting", "held", "running", "suspended", "completed", "failed", "timeout", "removed",
    "unknown", "span_seconds", "busy_seconds", "overhead_seconds", "wall_seconds", "cpu_seconds",
    "core_seconds",
)  # fmt: skip
_REQUESTS: Final = (
    "requests_incoming", "requests_calculating", "requests_calculated", "requests_faulted",
    "requests_purged",
)  # fmt: skip
_FIRST_SEEN: Final = "toUnixTimestamp64Milli(first_seen_at)"
_IS_UNFINISHED: Final = "ended_at IS NULL AND s.jobs > 0"


def report(ledger: Ledger, question: Question) -> Table:
    start, end = question.bounds
    chosen = f"""FROM jobsets AS s WHERE ({question.where}) AND {_FIRST_SEEN} < {end}
        AND toUnixTimestamp64Milli(last_seen_at) >= {start}"""
    if question.by is None and question.period is None:
        table = _each_set(ledger, question, chosen)
    else:
        table = _sums(ledger, question, chosen)
    notes = missing_input(ledger, question) + unknown_size(sum(row.pop() for row in table.rows))
    return Table(table.columns[:-1], table.rows, notes)


def _each_set(ledger: Ledger, question: Question, chosen: str) -> Table:
    return ledger.table(f"""
        SELECT source, jobset_id, name, user, account, started_at, ended_at, {", ".join(_SUMMED)},
            parallelism, {", ".join(_REQUESTS)}, requests_per_second, unsized
        {chosen}
        ORDER BY {_IS_UNFINISHED} DESC, last_seen_at DESC, source, jobset_id
        {question.limit_clause}""")


def _sums(ledger: Ledger, question: Question, chosen: str) -> Table:
    """A set counts whole, in the period in which it was submitted."""
    periods = periods_of(ledger, question)
    groups = question.groups(default=(), allowed=_GROUPS)
    keys = ", ".join(["period_number", *groups])

    def sums(columns: tuple[str, ...]) -> str:
        return ", ".join(f"sum(s.{column}) AS {column}" for column in columns)

    return periods.labelled(
        ledger.table(f"""
        SELECT {", ".join([f"{periods.number_of(_FIRST_SEEN)} AS period_number", *groups])},
            count() AS jobsets, {sums(_SUMMED)},
            sum(s.wall_seconds) / nullIf(sum(s.busy_seconds), 0) AS parallelism,
            {sums(_REQUESTS)}, sum(unsized)
        {chosen} GROUP BY {keys} ORDER BY {keys} {question.limit_clause}""")
    )
