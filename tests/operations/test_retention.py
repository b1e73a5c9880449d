import threading

from jobledger.operations.retention import expire
from jobledger.reports.completeness import missing_input
from jobledger.reports.question import Question
from jobledger.schemas.batch import Coverage, Reject
from jobledger.services import retention
from jobledger.store.expiry import expired_before
from tests.operations.sample import HOUR, T0, batch, job


def test_only_jobs_that_ended_before_the_day_are_deleted_and_reports_say_so(session):
    cutoff = T0 + 10 * HOUR
    jobs = {
        "old": job("ann"),
        "across": job("ann", hours=20),
        "running": job("ann", T0 + 4 * HOUR, hours=None),
        "reused": job("ann") + job("bob", T0 + 12 * HOUR),
    }
    rejects = [Reject("old", "torn", at=T0), Reject("new", "torn", at=cutoff)]
    coverage = [Coverage("log", T0 + 4 * HOUR, T0 + 6 * HOUR + 1000)]
    session.send([batch(jobs, rejects=rejects, coverage=coverage)])

    assert expire(session, cutoff - HOUR) == 2
    session.send([batch({"later": job("ann", T0 + 8 * HOUR)})])
    assert expire(session, cutoff) == 1

    ledger = session.ledger
    assert ledger.rows("SELECT job_id, user, wall_seconds FROM jobs ORDER BY job_id") == [
        ["across", "ann", 72000],
        ["reused", "bob", 3600],
        ["running", "ann", 7200],
    ]
    assert ledger.rows("SELECT origin FROM rejects") == [["new"]]
    assert expired_before(ledger) == cutoff
    notes = missing_input(ledger, Question(session.config))
    assert sum("keep_days" in note for note in notes) == 1


def test_nothing_is_deleted_by_age_unless_configured(session):
    session.send([batch({"1.0": job("ann")})])
    for keep_days, left in ((None, 1), (36_500, 1), (30, 0)):
        session.config.keep_days = keep_days
        retention.run(session, threading.Event(), True)
        assert session.ledger.rows("SELECT count() FROM jobs") == [[left]]
