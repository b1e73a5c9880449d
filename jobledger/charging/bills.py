"""Charges as a bill, whether they are live or from a closed statement."""

from collections import Counter
from decimal import Decimal
from itertools import groupby
from typing import Any

from jobledger.charging.money import Charge, costs
from jobledger.charging.rates import CHARGE
from jobledger.store.ledger import Ledger, Table

_AMOUNTS = {
    "cores": "number of cores",
    "gpus": "number of GPUs",
    "memory": "amount of memory",
    "billing": "number of billing units",
    "benchmark": "size or benchmark score",
}


def read_charges(
    ledger: Ledger, sql: str, groups: list[str]
) -> tuple[list[Charge], tuple[str, ...]]:
    """The rows of SQL like that of `rates.charges`, and what they leave out."""
    columns = ", ".join(["period_number", *groups, CHARGE])
    rows = ledger.rows(f"SELECT {columns}, unknown FROM ({sql}) ORDER BY {columns}")
    found = [Charge(row[0], tuple(row[1:-5]), *row[-5:-1]) for row in rows]
    unknown: Counter[str] = Counter()
    for charge, row in zip(found, rows, strict=True):
        if not charge.is_unproven:
            unknown[charge.resource] += row[-1]
    notes = [
        f"Incomplete: {jobs:,} jobs with an unknown {_AMOUNTS[resource]} are not charged for it."
        for resource, jobs in unknown.items()
        if jobs
    ]
    if unpriced := sum(it.hours for it in found if not it.price and not it.is_unproven):
        notes.append(
            f"Incomplete: no rate covers {unpriced:,.2f} core hours."
            " A [[rate]] without source, queue and from covers all that others do not."
        )
    return [charge for charge in found if charge.quantity], tuple(notes)


def bill_of(charges: list[Charge], groups: list[str], currency: str, decimals: int) -> Table:
    """For each period and group: a line per resource and price, `total`, then any `unproven`."""
    rows: list[list[Any]] = []
    zero = Decimal(0).scaleb(-decimals)
    sums = {"total": zero, "unproven": zero}
    priced = zip(charges, costs(charges, decimals), strict=True)
    for (period, group), pairs in groupby(priced, key=lambda pair: pair[0][:2]):
        totals = {"total": zero}
        for charge, cost in pairs:
            line = "unproven" if charge.is_unproven else "total"
            totals[line] = totals.get(line, zero) + cost
            if not charge.is_unproven:
                figures = [charge.hours, charge.unit_price, cost if charge.price else None]
                rows.append([period, *group, charge.resource, *figures, currency])
        for line, cost in totals.items():
            rows.append([period, *group, line, None, None, cost, currency])
            sums[line] += cost
    note = f"Total: {sums['total']:,f} {currency}."
    if sums["unproven"]:
        note += f" Unproven, and not in the total: {sums['unproven']:,f} {currency}."
    columns = ["period_number", *groups, "line", "hours", "price", "cost", "currency"]
    return Table(columns, rows, (note,) if rows else ())
