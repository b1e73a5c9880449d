"""Runs the shared step in this process, with no broker. The feed is the rows' own `sequence`."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

from jobledger.schemas.batch import Batch
from jobledger.schemas.facts import Fact
from jobledger.schemas.records import Entry
from jobledger.store.ledger import Ledger, Stored, encode_rows
from jobledger.streams.step import Step

_Rows: TypeAlias = dict[tuple[str, str, str], tuple[int, list[Fact]]]


def _recall(rows: _Rows, source: str, kind: str, key_id: str) -> Stored | None:
    row = rows.get((source, kind, key_id))
    return None if row is None else Stored(*row)


class EmbeddedProcessor:
    """Derives one cycle while the one before is being inserted."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._step = Step(ledger)
        self._deriving = threading.Lock()
        self._writer = ThreadPoolExecutor(1)
        self._insert: Future[None] | None = None
        self._being_inserted: _Rows = {}

    def begin(self, batches: list[Batch]) -> Future[None]:
        """The future is done once the result is durable."""
        with self._deriving:
            earlier = self._insert if self._insert and not self._insert.done() else None
            unstored = self._being_inserted
            recall = partial(_recall, unstored) if earlier else None
            self._being_inserted = {}
            try:
                # Each row is encoded as soon as it is derived, while it is in the CPU's cache.
                rows = encode_rows(self._noting(self._step.each_change(batches, recall)))
            finally:
                self._insert = None
                if earlier:
                    earlier.result()  # these rows build on those
            self._insert = self._writer.submit(self._store, rows, batches)
            return self._insert

    def close(self) -> None:
        self._writer.shutdown()

    def _noting(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        noted = self._being_inserted
        for entry in entries:
            noted[entry.source, entry.kind, entry.id] = entry.version, entry.facts
            yield entry

    def _store(self, rows: bytes, batches: list[Batch]) -> None:
        self._ledger.write_rows("ledger", rows)
        self._ledger.write_notices(batches)
