"""The rule for accounts and projects that near a budget."""

from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any, Final

from dateutil.relativedelta import relativedelta

from jobledger.charging.projects import with_projects
from jobledger.config import Config
from jobledger.config.watchdog import Budget
from jobledger.feeds.stored import Draft
from jobledger.reports import cost
from jobledger.reports.periods import Periods, label
from jobledger.reports.usage import usage
from jobledger.schemas.times import from_ms, to_ms
from jobledger.store.ledger import Ledger
from jobledger.watchdog.alert import alert

_MONTHS: Final = {"month": 1, "quarter": 3, "year": 12}


def budget_alerts(
    ledger: Ledger, config: Config, rules: list[Budget], since: int, now: int
) -> list[Draft]:
    zone = config.zone or UTC

    @cache  # one query serves all budgets of a sort
    def totals(group: str, is_cost: bool, start: int, end: int) -> list[dict[str, Any]]:
        periods = Periods([start, end], [None])
        if is_cost:
            lines = cost.bill(ledger, config, periods, [group]).dicts()
            return [line for line in lines if line["line"] == "total"]
        return usage(with_projects(ledger, config.projects), periods, [group]).dicts()

    alerts = []
    for rule in rules:
        group, wanted = ("project", rule.project) if rule.project else ("account", rule.account)
        for start, end in _periods(rule.period, since, now, zone):
            for row in totals(group, rule.measure == "cost", start, end):
                if row[group] is not None and wanted in (None, row[group]):
                    first_day = label(start, "day", zone)
                    used = float(row[rule.measure] or 0)
                    alerts += _reached(rule, group, row[group], first_day, used, now)
    if not alerts:
        return []
    raised = ledger.rows("SELECT key FROM alerts_feed WHERE startsWith(key, 'budget:')")
    keys = {key for (key,) in raised}
    return [it for it in alerts if it.key not in keys]


def _reached(
    rule: Budget, group: str, name: str, first_day: str, used: float, now: int
) -> list[Draft]:
    """Of the marks that have been passed, only the highest is worth an alert."""
    marks = [round(share * rule.limit, 6) for share in rule.warn_at]
    mark = max((mark for mark in marks if round(used, 6) >= mark), default=None)
    if mark is None:
        return []
    text = (
        f"{group.capitalize()} {name} has used {used / rule.limit:.0%} of its budget for the"
        f" {rule.period} from {first_day}: {used:,.2f} of {rule.limit:,.2f}"
        f" ({rule.measure.replace('_', ' ')})."
    )
    key = f"budget:{rule.name}/{name}/{first_day}/{float(mark)}"
    return [alert(rule, key, text, used, mark, now, {group: name})]


def _periods(period: str, since: int, now: int, zone: tzinfo) -> list[tuple[int, int]]:
    """Those from `since` until now: a period's last usage arrives after it is over."""
    months, day = _MONTHS[period], from_ms(since).astimezone(zone)
    start = datetime(day.year, day.month - (day.month - 1) % months, 1, tzinfo=zone)
    found = []
    while to_ms(start) <= now:
        end = start + relativedelta(months=months)
        found.append((to_ms(start), to_ms(end)))
        start = end
    return found
