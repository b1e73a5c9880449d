"""The workers' table: each open job's facts, so that its next event needs no query.

The stored row is the truth. What the changelog restored, or an earlier assignment left behind, is
merged with that row when its job is next touched, so a stale value does no harm.
"""

from collections import defaultdict
from collections.abc import Iterable, MutableMapping
from typing import Final

import msgspec
from aiokafka import ConsumerRecord

from jobledger.schemas.batch import Batch, shard_of
from jobledger.schemas.records import FOREVER, Entry
from jobledger.store.ledger import Ledger, Stored
from jobledger.streams.factset import generation_of, merge, version_of
from jobledger.streams.kafka.messages import USUAL_MAX_BYTES
from jobledger.streams.kafka.sink import KafkaSink, Record
from jobledger.streams.kafka.topics import OPEN_JOBS
from jobledger.streams.step import Recall

# By key: its partition, the assignment under which it is known to be current, and its facts.
# They stay encoded, which takes a fifth of the memory.
type Rows = MutableMapping[bytes, tuple[int, int, bytes]]

_RESTORED: Final = -1
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Stored).decode


def _key(source: str, key_id: str) -> bytes:
    return _encode((source, key_id))


class OpenJobs:
    def __init__(self, ledger: Ledger, sink: KafkaSink) -> None:
        self.rows: Rows = {}  # the Faust table's store
        self._ledger, self._sink = ledger, sink

    def restore(self, records: Iterable[ConsumerRecord]) -> None:
        rows = self.rows
        for record in records:
            if record.value is None:
                rows.pop(record.key, None)
            else:
                rows[record.key] = record.partition, _RESTORED, record.value

    def keep_only(self, partitions: set[int]) -> None:
        for key, (partition, _, _) in dict(self.rows).items():
            if partition not in partitions:
                self.rows.pop(key, None)

    def recall_for(self, batches: list[Batch], assignment: int) -> Recall:
        known: dict[str, dict[str, Stored]] = defaultdict(dict)
        doubtful: dict[str, dict[str, bytes]] = defaultdict(dict)
        for batch in batches:
            of_source = known[batch.source]
            for key_id in batch.facts if batch.kind == "job" else ():
                if key_id not in of_source and (row := self.rows.get(_key(batch.source, key_id))):
                    if row[1] == assignment:
                        of_source[key_id] = _decode(row[2])
                    else:
                        doubtful[batch.source][key_id] = row[2]
        for source, values in doubtful.items():
            stored = self._ledger.stored(source, "job", list(values))
            for key_id, value in values.items():
                known[source][key_id] = _joined(stored.get(key_id, Stored(0, [])), value)
        return lambda source, kind, key_id: known[source].get(key_id) if kind == "job" else None

    def update(self, entries: list[Entry], assignment: int) -> None:
        """A job that has ended leaves the table at once."""
        changelog: dict[int, list[Record]] = defaultdict(list)
        for entry in entries:
            if entry.kind == "job":
                key = _key(entry.source, entry.id)
                partition = shard_of(entry.id, self._sink.settings.partitions)
                value = _encode((entry.version, entry.facts)) if entry.last_at == FOREVER else None
                if value and len(value) < USUAL_MAX_BYTES:
                    self.rows[key] = partition, assignment, value
                    changelog[partition].append((key, value))
                elif self.rows.pop(key, None):
                    changelog[partition].append((key, None))
        self._sink.write(OPEN_JOBS, changelog)


def _joined(stored: Stored, value: bytes) -> Stored:
    """Its version has no weight, so the step writes the key again, and the table follows."""
    generation, facts = generation_of(stored.version), stored.facts
    try:
        remembered = _decode(value)
        if generation_of(remembered.version) == generation:
            facts, _ = merge(facts, remembered.facts)
    except msgspec.DecodeError, TypeError, IndexError:
        pass  # not of our writing; the stored row is enough
    return Stored(version_of(generation, 0, 1), facts)
