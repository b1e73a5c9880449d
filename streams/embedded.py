"""Runs the shared step in this process, with no broker. The feed is the rows' own `sequence`."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from jobledger.schemas.batch import Batch
from jobledger.store.ledger import Ledger, encode_rows
from jobledger.streams.step import Step


class EmbeddedProcessor:
    """Derives one cycle while the one before is being inserted."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._step = Step(ledger)
        self._deriving = threading.Lock()
        self._writer = ThreadPoolExecutor(1)
        self._insert: Future[None] | None = None
        self._being_inserted: list[Batch] = []

    def begin(self, batches: list[Batch]) -> Future[None]:
        """The future is done once the result is durable."""
        with self._deriving:
            earlier = self._insert if self._insert and not self._insert.done() else None
            repeated = []
            if earlier and any(batch.forget for batch in self._being_inserted + batches):
                wait([earlier])  # only facts can be merged twice
            elif earlier:
                repeated = _on_same_keys(self._being_inserted, batches)
            try:
                # Each row is encoded as soon as it is derived, while it is in the CPU's cache.
                rows = encode_rows(self._step.each_change(repeated + batches))
            finally:
                self._insert, self._being_inserted = None, batches
                if earlier:
                    earlier.result()
            self._insert = self._writer.submit(self._store, rows, batches)
            return self._insert

    def close(self) -> None:
        self._writer.shutdown()

    def _store(self, rows: bytes, batches: list[Batch]) -> None:
        self._ledger.write_rows("ledger", rows)
        self._ledger.write_notices(batches)


def _on_same_keys(earlier: list[Batch], later: list[Batch]) -> list[Batch]:
    """The earlier facts of the later keys. Merged again, they need not be stored yet."""
    ids: dict[tuple[str, str], set[str]] = {}
    for batch in later:
        ids.setdefault((batch.source, batch.kind), set()).update(batch.facts)
    return [
        Batch(it.source, it.scheduler, {key: it.facts[key] for key in shared}, it.kind)
        for it in earlier
        if (shared := it.facts.keys() & ids.get((it.source, it.kind), ()))
    ]
