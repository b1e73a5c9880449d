"""Tells cheaply whether anything new was stored, for the publishers and the web page."""

from jobledger.schemas.records import FOREVER
from jobledger.store.ledger import Ledger


def latest_blocks(ledger: Ledger) -> dict[str, int]:
    """By table, a number that every insert and deletion raises. Merges do not."""
    rows = ledger.rows("""
        SELECT table, max(greatest(max_block_number, data_version)) FROM system.parts
        WHERE database = currentDatabase() AND active GROUP BY table""")
    return dict(rows)


def heartbeats_matter(ledger: Ledger) -> bool:
    """A heartbeat changes a figure only by extending an open job."""
    return bool(ledger.rows(f"SELECT 1 FROM ledger FINAL WHERE last_at = {FOREVER} LIMIT 1"))
