"""How far each source's data reaches."""

from typing import Final

from jobledger.reports.periods import covered_by_source, reach_by_source
from jobledger.schemas.times import iso
from jobledger.session import Session
from jobledger.store.ledger import Ledger, Table

_COLUMNS: Final = ["source", "first_at", "last_at", "covered_to", "gaps", "rejects", "configured"]


def sources(session: Session) -> Table:
    """`last_at` is the latest that a job was seen, and `covered_to` the latest heartbeat. A
    configured source has a row even if nothing has come from it."""
    ledger = session.ledger
    reach = {source: map(iso, times) for source, times in reach_by_source(ledger).items()}
    covered = covered_to(ledger)
    gaps = dict(ledger.rows("SELECT source, count() FROM gaps GROUP BY source"))
    rejects = dict(ledger.rows("SELECT source, count() FROM rejects GROUP BY source"))
    configured = {source.name for source in session.config.sources}
    rows = [
        [
            name,
            *reach.get(name, (None, None)),
            covered.get(name),
            gaps.get(name, 0),
            rejects.get(name, 0),
            name in configured,
        ]
        for name in sorted(configured.union(reach, covered, gaps, rejects))
    ]
    return Table(_COLUMNS, rows)


def covered_to(ledger: Ledger) -> dict[str, str]:
    return {source: iso(until) for source, until in covered_by_source(ledger).items()}
