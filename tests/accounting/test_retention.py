import pytest

from jobledger.charging import statements
from jobledger.exports import apel, focus
from jobledger.operations.retention import expire
from jobledger.reports.question import parse_question
from jobledger.schemas.errors import LedgerError
from tests.accounting.feeds import read
from tests.accounting.jobs import HOUR, T0, columns, configure, job, send


def test_jobs_deleted_by_age_are_not_taken_for_corrections(session):
    text = (
        '[charges]\ncurrency = "EUR"\n[[rate]]\ncore_hour = 1\n[apel]\nsite = "S"\noutgoing = "o"'
    )
    config, ledger = configure(session, text), session.ledger
    send(session, {"old": job(), "kept": job(T0 + 99 * HOUR)})
    published, cursor = read(session, "usage")
    assert len(published) == 2
    closed = statements.close(ledger, config, "2025-03")
    assert expire(session, T0 + 50 * HOUR) == 1

    assert read(session, "usage", cursor)[0] == []
    assert columns(focus.export(ledger, parse_question(config)), "BilledCost") == [(2,)]
    assert apel.export(ledger, parse_question(config)).rows == []
    with pytest.raises(LedgerError, match="deleted by keep_days"):
        statements.corrections(ledger, config, closed)
