from decimal import Decimal

import pytest

from jobledger.charging import statements
from jobledger.maintenance import forget
from jobledger.schemas import facts
from jobledger.schemas.errors import LedgerError
from tests.accounting.jobs import HOUR, T0, at, columns, configure, job, report, send

CARD = '[charges]\ncurrency = "EUR"\n[[rate]]\ncore_hour = 0.5\n'


def test_a_closed_month_never_changes_and_corrections_are_listed_by_job(session):
    config, ledger = configure(session, CARD), session.ledger
    send(session, {
        "kept": job(at("2025-02-28T23:00"), 3, account="a"),
        "moved": job(hours=4, account="a"),
        "gone": job(T0 + 48 * HOUR, 6, account="a"),
    })  # fmt: skip
    closed = statements.close(ledger, config, "2025-03")
    billed = statements.show(ledger, closed, ["account"])
    assert billed.rows == report(session, "cost", start="2025-03", end="2025-04").rows
    assert billed.dicts()[-1]["cost"] == Decimal("6.00")
    assert statements.corrections(ledger, config, closed).rows == []

    send(
        session,
        {"late": job(hours=10, account="b"), "moved": [facts.described(T0, 1, account="b")]},
    )
    forget(session, "hpc", T0 + 48 * HOUR, T0 + 49 * HOUR)
    changes = statements.corrections(ledger, config, closed)
    assert columns(changes, "job_id", "account", "hours", "cost") == [
        ("gone", "a", -6, -3), ("late", "b", 10, 5), ("moved", "a", -4, -2), ("moved", "b", 4, 2),
    ]  # fmt: skip
    assert changes.notes == ("Corrections to 2025-03: +2.00 EUR.",)

    config = configure(session, CARD.replace("0.5", "9"))
    assert (
        statements.show(ledger, statements.statement_of(ledger, "2025-03"), ["account"]) == billed
    )
    with pytest.raises(LedgerError, match="statement corrections 2025-03"):
        statements.close(ledger, config, "2025-03")
    assert "statement show 2025-03" in report(session, "cost").notes[-1]


def test_a_changed_time_zone_bills_no_hour_twice(session):
    send(session, {"1": job(at("2025-02-28T12:00"), 24)})
    statements.close(session.ledger, configure(session, CARD), "2025-02")
    config = configure(session, 'timezone = "Asia/Tokyo"\n' + CARD)
    statements.close(session.ledger, config, "2025-03")
    assert columns(statements.listing(session.ledger), "month", "cost") == [
        ("2025-02", 6), ("2025-03", 6),
    ]  # fmt: skip


def test_a_closing_that_is_cut_short_leaves_the_month_open(session, monkeypatch):
    config = configure(session, CARD)
    send(session, {"1": job(hours=2)})
    with monkeypatch.context() as patched:
        patched.setattr(session.ledger.engine, "insert", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            statements.close(session.ledger, config, "2025-03")
    statements.close(session.ledger, config, "2025-03")
    assert columns(statements.listing(session.ledger), "cost") == [(1,)]


def test_months_that_cannot_be_closed(session):
    config = configure(session, CARD)
    for month, message in [
        ("March", "type it like 2027-01"),
        ("2025-13", "type it like 2027-01"),
        ("2299-01", "is not over"),
        ("2025-03", "has no usage to bill"),
    ]:
        with pytest.raises(LedgerError, match=message):
            statements.close(session.ledger, config, month)


def test_the_command(session, cli):
    cli.configure(CARD)
    send(session, {"1": job(hours=3, user="ann")})
    assert "statement close 2025-03" in cli("statement", "show", "2025-03", status=2).stderr
    closed = cli("statement", "close", "2025-03", "--by", "user", "--format", "csv")
    assert closed.stdout.splitlines()[-1] == "2025-03-01,ann,total,,,1.50,EUR"
    send(session, {"2": job()})
    assert [row["job_id"] for row in cli.rows("statement", "corrections", "2025-03")] == ["2"]
