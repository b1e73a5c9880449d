"""How far each source's data reaches."""

from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import iso
from jobledger.session import Session
from jobledger.store.ledger import Ledger, Table

_COLUMNS = ["source", "scheduler", "first_at", "last_at", "covered_to", "gaps", "rejects"]


def sources(session: Session) -> Table:
    """`last_at` is the latest that a job was seen, and `covered_to` the latest heartbeat. A
    configured source has a row even if nothing has come from it."""
    ledger = session.ledger
    stored = {
        source: (scheduler, iso(first), iso(last))
        for source, scheduler, first, last in ledger.rows(f"""
            SELECT source, any(scheduler), min(first_at),
                max(if(last_at = {FOREVER}, job_list.observed_at[-1], last_at))
            FROM ledger FINAL WHERE kind = 'job' AND last_at > 0 GROUP BY source""")
    }
    covered = covered_to(ledger)
    gaps = dict(ledger.rows("SELECT source, count() FROM gaps GROUP BY source"))
    rejects = dict(ledger.rows("SELECT source, count() FROM rejects GROUP BY source"))
    names = {*stored, *covered, *gaps, *rejects, *(it.name for it in session.config.sources)}
    rows = [
        [
            name,
            *stored.get(name, (None, None, None)),
            covered.get(name),
            gaps.get(name, 0),
            rejects.get(name, 0),
        ]
        for name in sorted(names)
    ]
    return Table(_COLUMNS, rows)


def covered_to(ledger: Ledger) -> dict[str, str]:
    rows = ledger.rows("SELECT source, max(covered_to) FROM raw_coverage GROUP BY source")
    return {source: iso(until) for source, until in rows}
