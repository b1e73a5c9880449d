"""A small ledger's worth of facts."""

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch

T0 = 1_700_000_000_000
HOUR = 3_600_000


def job(user, at=T0, *, name=None, hours=1):
    """Two cores for `hours`; still running if that is None."""
    told = [
        facts.submitted(at),
        facts.described(at, user=user, account="physics", name=name, cores=2),
        facts.executing(at + 1000),
    ]
    if hours is not None:
        told.append(facts.finished(at + 1000 + hours * HOUR, "completed", 0, ends_run=True))
    return told


def batch(jobs, source="ap1", **notices):
    return Batch(source, "htcondor", jobs, **notices)


def everything(ledger):
    """All that the views show."""
    views = ("jobs", "runs", "spans", "gaps", "rejects", "coverage")
    return {view: ledger.rows(f"SELECT * FROM {view} ORDER BY ALL") for view in views}
