"""Cost rows in FOCUS 1.2, the FinOps Foundation's format for billing data."""

from datetime import UTC
from decimal import Decimal
from typing import Any, Final

import orjson

from jobledger.charging.bills import read_charges
from jobledger.charging.money import Charge, costs
from jobledger.charging.months import Month, months_touching
from jobledger.charging.rates import charge_settings, charges
from jobledger.charging.statements import COLUMNS, beside_closed, closed_statements
from jobledger.reports.completeness import missing_input
from jobledger.reports.periods import Periods, data_range
from jobledger.reports.question import Question
from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import HOUR, iso
from jobledger.store.expiry import expired_before
from jobledger.store.ledger import Ledger, Table

_GROUPS: Final = ("project", "account", "source", "queue")
_UNITS: Final = {
    "cores": "Core-Hours",
    "gpus": "GPU-Hours",
    "memory": "GiB-Hours",
    "billing": "Unit-Hours",
    "benchmark": "Score-Hours",
}
_HEADER: Final = [
    "BillingAccountId", "BillingAccountName", "SubAccountId", "SubAccountName",
    "BillingPeriodStart", "BillingPeriodEnd", "ChargePeriodStart", "ChargePeriodEnd",
    "ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency",
    "BilledCost", "EffectiveCost", "ListCost", "ContractedCost", "BillingCurrency",
    "PricingQuantity", "PricingUnit", "ConsumedQuantity", "ConsumedUnit",
    "ListUnitPrice", "ContractedUnitPrice", "InvoiceId",
    "SkuId", "SkuMeter", "SkuPriceId", "SkuPriceDetails",
    "ProviderName", "PublisherName", "InvoiceIssuerName",
    "ServiceCategory", "ServiceSubcategory", "ServiceName", "Tags",
]  # fmt: skip


def export(ledger: Ledger, question: Question) -> Table:
    """Each month that the range touches, whole. A closed one is its statement, and corrections."""
    config, settings = question.config, charge_settings(question.config)
    if not (len(settings.currency) == 3 and settings.currency.isupper()):
        raise UsageError('FOCUS needs an ISO 4217 `currency` in [charges], such as "EUR"')
    groups = list(dict.fromkeys([*_GROUPS, *question.groups((), COLUMNS)]))
    closed = {statement.month: statement for statement in closed_statements(ledger)}
    first, last = data_range(ledger) or (0, -1)
    zone = config.zone or UTC
    stored = {*months_touching(first, last + 1, zone), *(Month.named(it, zone) for it in closed)}
    start, end = question.bounds
    rows: list[list[Any]] = []
    notes: list[str] = []
    for month in sorted(it for it in stored if it.start < end and it.end > start):
        billed = {"BillingCurrency": settings.currency, "InvoiceId": None, "ChargeClass": None}
        if statement := closed.get(month.name):
            month = Month(month.name, statement.start, statement.end)
            notes += statement.notes
            parts = [(statement.charges(groups), {"InvoiceId": f"statement-{month.name}"})]
            if month.start >= expired_before(ledger):
                parts.append((statement.corrections(config, groups), {"ChargeClass": "Correction"}))
        else:
            month = beside_closed(ledger, month)
            notes += missing_input(ledger, Question(config, start=month.start, end=month.end))
            parts = [(charges(config, Periods([month.start, month.end], [None]), groups), {})]
        for sql, marks in parts:
            found, left_out = read_charges(ledger, sql, groups)
            notes += left_out
            proven = [it for it in found if it.price and not it.is_unproven]
            amounts = costs(proven, (statement or settings).decimals)
            for charge, cost in zip(proven, amounts, strict=True):
                row = _row(month, groups, charge, cost, settings.provider) | billed | marks
                rows.append([row[column] for column in _HEADER])
    if not rows:
        notes.append("Nothing was charged in those months: try without --month, --from or --to.")
    return Table(_HEADER, rows, tuple(dict.fromkeys(notes)))


def _row(
    month: Month, groups: list[str], charge: Charge, cost: Decimal, provider: str
) -> dict[str, Any]:
    about = dict(zip(groups, charge.group, strict=True))
    start, end = (iso(at).replace(".000", "") for at in (month.start, month.end))
    # FOCUS wants list cost to be exactly price times quantity, so only what is billed is rounded.
    hours, price = round(Decimal(charge.quantity) / HOUR, 7), Decimal(charge.price)
    listed = round(hours * price, 12)
    shared = {
        ("BillingAccountId", "BillingAccountName"): about["project"] or about["account"] or "none",
        ("SubAccountId", "SubAccountName"): about["account"] or None,
        ("BillingPeriodStart", "ChargePeriodStart"): start,
        ("BillingPeriodEnd", "ChargePeriodEnd"): end,
        ("BilledCost", "EffectiveCost"): _with_point(cost),
        ("ListCost", "ContractedCost"): listed,
        ("PricingQuantity", "ConsumedQuantity"): hours,
        ("PricingUnit", "ConsumedUnit"): _UNITS[charge.resource],
        ("ListUnitPrice", "ContractedUnitPrice"): _with_point(price),
        ("SkuId", "SkuMeter"): charge.resource,
        ("ProviderName", "PublisherName", "InvoiceIssuerName"): provider,
    }
    return {column: value for columns, value in shared.items() for column in columns} | {
        "ChargeCategory": "Usage",
        "ChargeDescription": f"{_UNITS[charge.resource]} on {about['source']}",
        "ChargeFrequency": "Usage-Based",
        "SkuPriceId": f"{charge.resource}-{charge.price}",
        "SkuPriceDetails": None,
        "ServiceCategory": "Compute",
        "ServiceSubcategory": "Other (Compute)",
        "ServiceName": about["source"],
        "Tags": orjson.dumps({name: it for name, it in about.items() if it}).decode(),
    }


def _with_point(amount: Decimal) -> Decimal:
    """Readers of CSV take a column of whole numbers for integers, which FOCUS forbids."""
    return amount + Decimal("0.00")
