"""How long jobs waited for their first start, and why."""

from typing import Any, Final

from jobledger.charging.projects import project_of
from jobledger.reports.completeness import missing_input
from jobledger.reports.periods import periods_of
from jobledger.reports.question import Question
from jobledger.store.ledger import Ledger, Table

# Columns of `raw_waits`. All but the first two are causes, and add up to the first.
ALWAYS_SHOWN: Final = ("from_submit", "from_eligible", "unattributed")
WAITS: Final = (
    "from_submit", "from_eligible", "resources", "throttled", "unattributed", "held", "dependency",
    "deferred", "ineligible",
)  # fmt: skip
FIGURES: Final = (
    "jobs", "mean_seconds", "median_seconds", "p90_seconds", "p99_seconds", "max_seconds",
)  # fmt: skip


def report(ledger: Ledger, question: Question) -> Table:
    periods = periods_of(ledger, question)
    groups = question.groups(default=("queue",))
    keys = ", ".join(["period_number", *groups])
    project = project_of(question.config.projects) if "project" in groups else "NULL"
    figures = [f"avg({it}), quantilesExactInclusive(0.5, 0.9, 0.99, 1)({it})" for it in WAITS]
    found = ledger.rows(f"""
        WITH {periods.number_of("started_at")} AS period_number, {project} AS project
        SELECT {keys}, count(), {", ".join(figures)}
        FROM raw_waits
        WHERE {periods.keys_in_range} AND {question.where}
            AND started_at >= {periods.edges[0]} AND started_at < {periods.edges[-1]}
        GROUP BY {keys} ORDER BY {keys} {question.limit_clause}""")
    rows: list[list[Any]] = []
    for row in found:
        key, (jobs, *of_each) = row[: len(groups) + 1], row[len(groups) + 1 :]
        for wait, mean, quantiles in zip(WAITS, of_each[::2], of_each[1::2], strict=True):
            if quantiles[-1] or wait in ALWAYS_SHOWN:
                rows.append([*key, wait, jobs, *(value / 1000 for value in (mean, *quantiles))])
    columns = ["period_number", *groups, "wait", *FIGURES]
    return periods.labelled(Table(columns, rows, missing_input(ledger, question)))
