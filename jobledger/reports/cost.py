"""What usage costs, by the config's rate card."""

from jobledger.charging.bills import bill_of, read_charges
from jobledger.charging.rates import charge_settings, charges
from jobledger.charging.statements import closed_statements
from jobledger.config import Config
from jobledger.reports.completeness import missing_input
from jobledger.reports.periods import Periods, periods_of
from jobledger.reports.question import Question
from jobledger.store.ledger import Ledger, Table


def report(ledger: Ledger, question: Question) -> Table:
    periods = periods_of(ledger, question)
    table = bill(ledger, question.config, periods, question.groups(default=("account",)))
    start, end = question.bounds
    notes = table.notes + missing_input(ledger, question) + _stray_rates(ledger, question.config)
    if closed := [
        it.month for it in closed_statements(ledger) if it.start < end and it.end > start
    ]:
        notes += (
            "These are today's figures. What was billed for a closed month is in its statement:"
            f" `jobledger statement show {closed[-1]}`.",
        )
    return periods.labelled(table._replace(notes=notes))


def bill(ledger: Ledger, config: Config, periods: Periods, groups: list[str]) -> Table:
    """Rows begin with the period's number."""
    settings = charge_settings(config)
    found, notes = read_charges(ledger, charges(config, periods, groups), groups)
    table = bill_of(found, groups, settings.currency, settings.decimals)
    return table._replace(notes=table.notes + notes)


def _stray_rates(ledger: Ledger, config: Config) -> tuple[str, ...]:
    """A misspelled source would quietly be billed at the general rate."""
    named = {it.source for it in (*config.rates, *config.benchmarks) if it.source}
    if not named:
        return ()
    stored = sorted(source for (source,) in ledger.rows("SELECT DISTINCT source FROM ledger"))
    return tuple(
        f"The rate card names source {source!r}, but the ledger has: {', '.join(stored) or 'none'}."
        for source in sorted(named.difference(stored))
    )
