"""Closed months. Closing copies a month's charges, job by job; nothing changes the copy."""

from datetime import UTC
from time import time_ns
from typing import Final, NamedTuple

import orjson

from jobledger.charging.bills import bill_of, read_charges
from jobledger.charging.money import costs
from jobledger.charging.months import Month
from jobledger.charging.rates import CHARGE, charge_settings, charges
from jobledger.config import Config
from jobledger.reports.completeness import missing_input
from jobledger.reports.periods import Periods
from jobledger.reports.question import Question
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.schemas.times import iso, now_ms
from jobledger.store.expiry import expired_before
from jobledger.store.ledger import Ledger, Table

COLUMNS: Final = [
    "source", "scheduler", "job_id", "jobset_id", "user", "account", "project", "queue", "category",
]  # fmt: skip


class Statement(NamedTuple):
    month: str
    closing: int  # nanoseconds; also names its lines
    start: int
    end: int
    currency: str
    decimals: int
    notes: list[str]

    @property
    def closed_at(self) -> str:
        return iso(self.closing // 1_000_000)

    def charges(self, groups: list[str]) -> str:
        """SQL like that of `rates.charges`."""
        columns = "".join(f"{name}, " for name in groups)
        return f"""
            SELECT toUInt32(1) AS period_number, {columns} is_unproven, resource, price,
                sum(quantity) AS quantity, toUInt64(0) AS unknown
            FROM statement_lines WHERE closing = {self.closing}
            GROUP BY {columns} is_unproven, resource, price"""

    def corrections(self, config: Config, groups: list[str]) -> str:
        """SQL for today's proven charges less the closed ones."""
        if (currency := charge_settings(config).currency) != self.currency:
            raise UsageError(
                f"{self.month} was closed in {self.currency}, and the config has {currency}:"
                f" give a config with the rate card in {self.currency}"
            )
        columns = ", ".join([*groups, "is_unproven", "resource", "price"])
        today = charges(config, Periods([self.start, self.end], [None]), groups)
        return f"""
            SELECT 1 AS period_number, {columns}, sum(change) AS quantity, 0 AS unknown FROM (
                SELECT {columns}, quantity AS change FROM ({today})
                UNION ALL SELECT {columns}, -quantity FROM ({self.charges(groups)}))
            WHERE NOT is_unproven GROUP BY {columns} HAVING quantity != 0"""


def closed_statements(ledger: Ledger) -> list[Statement]:
    rows = ledger.rows("SELECT * FROM statement_rows ORDER BY month, closing LIMIT 1 BY month")
    return [Statement(*row) for row in rows]


def statement_of(ledger: Ledger, month: str) -> Statement:
    name = Month.named(month, UTC).name
    for statement in closed_statements(ledger):
        if statement.month == name:
            return statement
    raise UsageError(f"{name} is not closed: close it with `jobledger statement close {name}`")


def close(ledger: Ledger, config: Config, month: str) -> Statement:
    settings = charge_settings(config)
    name, start, end = Month.named(month, config.zone or UTC)
    if end > now_ms():
        raise UsageError(f"{name} is not over: see it so far with `report cost --from {name}`")
    for other in closed_statements(ledger):
        if other.month == name:
            raise LedgerError(
                f"{name} was closed at {other.closed_at}: see what has changed since with"
                f" `jobledger statement corrections {name}`"
            )
    start, end = beside_closed(ledger, Month(name, start, end))[1:]
    _check_kept(ledger, name, start)
    periods = Periods([start, end], [None])
    found, notes = read_charges(ledger, charges(config, periods, []), [])
    if not found:
        raise UsageError(
            f"{name} has no usage to bill: `jobledger report usage --period month` lists the"
            " months that have"
        )
    notes += missing_input(ledger, Question(config, start=start, end=end))
    closing = time_ns()
    ledger.engine.execute(f"""
        INSERT INTO statement_lines SELECT {closing}, {", ".join(COLUMNS)}, {CHARGE}
        FROM ({charges(config, periods, COLUMNS)}) WHERE quantity > 0""")
    # This row makes the lines count, so a closing that is cut short leaves the month open.
    row = (name, closing, start, end, settings.currency, settings.decimals, notes)
    ledger.engine.insert("statement_rows", orjson.dumps(row))
    return statement_of(ledger, name)


def beside_closed(ledger: Ledger, month: Month) -> Month:
    """Keeps to the edges of closed neighbours: if the config's time zone has changed since,
    no hour is billed twice or missed."""
    utc = Month.named(month.name, UTC)
    for other in closed_statements(ledger):
        neighbour = Month.named(other.month, UTC)
        if neighbour.end == utc.start:
            month = month._replace(start=other.end)
        elif neighbour.start == utc.end:
            month = month._replace(end=other.start)
    return month


def show(ledger: Ledger, statement: Statement, groups: list[str]) -> Table:
    found, _ = read_charges(ledger, statement.charges(groups), groups)
    table = bill_of(found, groups, statement.currency, statement.decimals)
    table = table._replace(notes=(*table.notes, *statement.notes))
    return Periods([statement.start, statement.end], [f"{statement.month}-01"]).labelled(table)


def corrections(ledger: Ledger, config: Config, statement: Statement) -> Table:
    """A job that moved to another account or price has a credit and a charge."""
    _check_kept(ledger, statement.month, statement.start)
    groups = ["source", "job_id", "account", "project"]
    found, _ = read_charges(ledger, statement.corrections(config, groups), groups)
    amounts = costs(found, statement.decimals)
    rows = [
        [*it.group, it.resource, it.hours, it.unit_price, cost if it.price else None]
        for it, cost in zip(found, amounts, strict=True)
    ]
    note = f"Corrections to {statement.month}: {sum(amounts):+,} {statement.currency}."
    return Table(
        [*groups, "line", "hours", "price", "cost", "currency"],
        [[*row, statement.currency] for row in rows],
        (note if rows else f"Nothing has changed since {statement.month} was closed.",),
    )


def listing(ledger: Ledger) -> Table:
    rows = []
    for it in closed_statements(ledger):
        found, _ = read_charges(ledger, it.charges([]), [])
        total = sum(costs([charge for charge in found if not charge.is_unproven], it.decimals))
        rows.append([it.month, it.closed_at, total, it.currency])
    notes = (
        () if rows else ("No month is closed: once one is over, use `statement close YYYY-MM`.",)
    )
    return Table(["month", "closed_at", "cost", "currency"], rows, notes)


def _check_kept(ledger: Ledger, month: str, start: int) -> None:
    if start < expired_before(ledger):
        raise LedgerError(
            f"jobs of {month} were deleted by keep_days, so it cannot be priced again"
        )
