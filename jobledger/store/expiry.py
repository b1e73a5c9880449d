"""How far deleting by age has got."""

from typing import Final

from jobledger.store.ledger import Ledger

EXPIRED: Final = "keep_days"  # the stream of the gap that tells reports about it


def expired_before(ledger: Ledger) -> int:
    """Totals for earlier times are no longer whole. 0 if nothing was deleted by age."""
    return int(ledger.rows(f"SELECT max(end) FROM gap_rows WHERE stream = '{EXPIRED}'")[0][0])
