"""Changes to what is already stored. They travel as batches, so each key keeps its one owner."""

import logging
from typing import cast

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage, Gap, KeyKind, Reject
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.facts import Fact
from jobledger.schemas.records import FOREVER
from jobledger.session import Session
from jobledger.store.ledger import StoredKey
from jobledger.store.migrations import read_state, write_state
from jobledger.streams.factset import REVISIONS
from jobledger.streams.timeline import REVISION

log = logging.getLogger(__name__)


def batch_for(page: list[StoredKey], new_facts: dict[str, list[Fact]]) -> Batch:
    return Batch(page[0].source, page[0].scheduler, new_facts, cast(KeyKind, page[0].kind))


def forget(session: Session, source: str, start: int, end: int) -> None:
    """Drop the source's jobs that have a fact in the range, and its gaps and rejects there."""
    where = "source = {source:String} AND first_at < {end:Int64} AND last_at >= {start:Int64}"
    for page in session.ledger.pages(where, {"source": source, "start": start, "end": end}):
        batch = batch_for(page, {key.id: [facts.forget(start, end)] for key in page})
        batch.forget = (start, end)
        session.send([batch])
    session.send([Batch(source, "", forget=(start, end))])


def rename_source(session: Session, old: str, new: str) -> bool:
    """Merge all of `old` into `new`. False if Kafka still holds facts that no worker has read."""
    if not session.settle():
        return False
    ledger, of_old = session.ledger, {"old": old}
    for page in ledger.pages("source = {old:String}", of_old):
        batch = batch_for(page, {key.id: key.facts for key in page})
        batch.source = new
        session.send([batch])

    def rows(columns: str, table: str) -> list[list[object]]:
        return ledger.rows(f"SELECT {columns} FROM {table} WHERE source = {{old:String}}", of_old)

    notices = {
        "coverage": (Coverage, rows("'renamed', covered_from, covered_to", "raw_coverage")),
        "gaps": (Gap, rows("stream, start, end, reason", "gap_rows FINAL")),
        "rejects": (Reject, rows("origin, reason, excerpt, at, key", "reject_rows FINAL")),
    }
    moved = Batch(new, "")
    for field, (record, found) in notices.items():
        setattr(moved, field, [record(*row) for row in found])
    session.send([moved])
    forget(session, old, 0, FOREVER)
    return True


def rederive_if_revised(session: Session) -> None:
    """After an upgrade that changed the rules, derive every stored row again from its facts."""
    ledger = session.ledger
    stored = int(read_state(ledger.engine).get("revision", 0))
    if stored > REVISION:
        raise LedgerError("this store was written by a newer jobledger: upgrade to write to it")
    if stored == REVISION:
        return
    for page in ledger.pages(f"version % {REVISIONS} < {REVISION}"):
        log.info("Applying revised rules to %d keys of %s", len(page), page[0].source)
        session.send([batch_for(page, {key.id: [] for key in page})])
    write_state(ledger.engine, {"revision": str(REVISION)})
