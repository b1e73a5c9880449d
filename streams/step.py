"""The step that both modes share: merge new facts into their keys, and derive what changed."""

from collections.abc import Callable, Iterable, Iterator
from time import time_ns

from msgspec.structs import replace

from jobledger.schemas.batch import Batch
from jobledger.schemas.facts import Fact
from jobledger.schemas.records import Entry
from jobledger.store.ledger import Ledger, Stored
from jobledger.streams.entries import changed_entries
from jobledger.streams.erasure import Eraser, read_erasures

# What the caller already knows of a key (source, kind, id), which saves asking the store.
type Recall = Callable[[str, str, str], Stored | None]


class Step:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._sequence = 0

    def changes(self, batches: list[Batch], recall: Recall | None = None) -> list[Entry]:
        return list(self.each_change(batches, recall))

    def each_change(self, batches: list[Batch], recall: Recall | None = None) -> Iterator[Entry]:
        """The new row of each key that the batches change. Nothing is written."""
        has_names = any(batch.facts or batch.rejects for batch in batches)
        erasures = read_erasures(self._ledger) if has_names else []
        groups: dict[tuple[str, str], list[Batch]] = {}
        for batch in batches:
            if erasures and batch.rejects:
                Eraser(erasures, batch.source).clean_rejects(batch)
            if batch.facts:
                groups.setdefault((batch.source, batch.kind), []).append(batch)
        if groups:
            # Microseconds, so that the feed's order also survives a restore from a backup.
            last = self._sequence or self._ledger.rows("SELECT max(sequence) FROM ledger")[0][0]
            self._sequence = max(last, time_ns() // 1000)
        for (source, kind), group in groups.items():
            arrived = _joined(group)
            known = self._known(source, kind, arrived.facts, recall)
            eraser = Eraser(erasures, source) if erasures else None
            for entry in changed_entries(arrived, known, eraser):
                if entry.sequence:
                    entry.sequence = self._sequence = self._sequence + 1
                yield entry

    def store(self, entries: list[Entry], batches: list[Batch]) -> None:
        self._ledger.write_entries(entries)
        self._ledger.write_notices(batches)

    def _known(
        self, source: str, kind: str, ids: Iterable[str], recall: Recall | None
    ) -> dict[str, Stored]:
        if recall is None:
            return self._ledger.stored(source, kind, list(ids))
        known = {key_id: stored for key_id in ids if (stored := recall(source, kind, key_id))}
        if absent := [key_id for key_id in ids if key_id not in known]:
            known.update(self._ledger.stored(source, kind, absent))
        return known


def _joined(batches: list[Batch]) -> Batch:
    """One batch for all the facts. It shares its rejects with the last one."""
    if len(batches) == 1:
        return batches[0]
    arrived: dict[str, list[Fact]] = {}
    for batch in batches:
        for key_id, facts in batch.facts.items():
            earlier = arrived.get(key_id)
            arrived[key_id] = facts if earlier is None else earlier + facts
    forget = next((batch.forget for batch in batches if batch.forget), None)
    return replace(batches[-1], facts=arrived, forget=forget)
