"""`keep_days`: deletes jobs by age."""

from jobledger.maintenance import batch_for
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Gap
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.facts import Fact
from jobledger.schemas.records import FOREVER
from jobledger.session import Session
from jobledger.store.expiry import EXPIRED
from jobledger.store.ledger import StoredKey, literal
from jobledger.streams.timeline import derive
from jobledger.streams.timeline.lives import facts_by_job


def expire(session: Session, before: int) -> int:
    """Delete the jobs that ended before that time, and return their number."""
    ledger, deleted = session.ledger, 0
    old = f"""first_at > 0 AND first_at < {before:d}
        AND (last_at < {before:d} OR length(job_list) > 1)"""
    sources = [row[0] for row in ledger.rows(f"SELECT DISTINCT source FROM ledger WHERE {old}")]
    # The gap comes first, so that no reader takes the deletion for a correction.
    session.send([Batch(source, "", gaps=[_gap(before)]) for source in sources])
    if not session.settle():
        raise UnavailableError("no worker is running")
    for page in ledger.pages(old):
        if commands := {key.id: found for key in page if (found := _commands(key, before))}:
            batch = batch_for(page, commands)
            batch.forget = (0, 0)  # of jobs only
            session.send([batch])
            deleted += sum(map(len, commands.values())) if batch.kind == "job" else 0
    for source in sources:
        # Coverage that a job which is still open rests on must stay.
        ((open_since,),) = ledger.rows(
            f"""SELECT minOrNull(first_at) FROM ledger FINAL
            WHERE source = {literal(source)} AND last_at = {FOREVER}"""
        )
        session.send([Batch(source, "", forget=(0, min(before, open_since or before)))])
        ledger.engine.execute(
            f"""ALTER TABLE gap_rows DELETE
            WHERE source = {literal(source)} AND stream = '{EXPIRED}' AND end < {before:d}
            SETTINGS mutations_sync = 2"""
        )
    ledger.engine.execute(
        f"""ALTER TABLE alerts_feed DELETE WHERE user IS NOT NULL AND observed_at < {before:d}
        SETTINGS mutations_sync = 2"""
    )
    return deleted


def _gap(before: int) -> Gap:
    return Gap(EXPIRED, 0, before, "jobs that ended by then were deleted, as keep_days says")


def _commands(key: StoredKey, before: int) -> list[Fact]:
    if key.kind != "job":
        return [facts.forget(0, before)]
    jobs, _, _ = derive(key.id, key.facts)
    return [
        facts.forget(its_facts[0][0], its_facts[0][0] + 1)
        for job, its_facts in zip(jobs, facts_by_job(key.facts), strict=True)
        if its_facts and not job.open_phase and job.observed_at < before
    ]
