"""Checks the configured rules, and raises each alert once."""

from jobledger.config import Config
from jobledger.config.watchdog import Budget
from jobledger.feeds.stored import append
from jobledger.schemas.times import HOUR, now_ms
from jobledger.store.ledger import Ledger
from jobledger.watchdog.budgets import budget_alerts
from jobledger.watchdog.jobs import job_alerts


def raise_alerts(ledger: Ledger, config: Config, now: int | None = None) -> None:
    """The alerts feed is also the memory of what has been raised."""
    if config.watchdog is None:
        return
    now = now or now_ms()
    since = now - round(config.watchdog.look_back_hours * HOUR)
    budgets = [rule for rule in config.watchdog.rules if isinstance(rule, Budget)]
    alerts = budget_alerts(ledger, config, budgets, since, now)
    for rule in config.watchdog.rules:
        if not isinstance(rule, Budget):
            alerts += job_alerts(ledger, config, rule, since, now)
    append(ledger, "alerts", alerts)
