"""Gathers a reader's small batches into large ones of whole jobs."""

from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from jobledger.schemas.batch import Batch
from jobledger.schemas.facts import FINISHED, Fact

KEYS_PER_BATCH: Final = 20_000
MAX_WAITING_KEYS: Final = 100_000


def whole_jobs(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Holds a job's facts back until it ends, so that most jobs are derived and stored once."""
    ready: Batch | None = None
    waiting: dict[str, list[Fact]] = {}
    for batch in batches:
        if ready and (ready.source, ready.kind) != (batch.source, batch.kind):
            yield replace(ready, facts=_joined(ready.facts, waiting))
            ready, waiting = None, {}
        if ready is None:
            ready = Batch(batch.source, batch.scheduler, kind=batch.kind)
        ended = ready.facts
        for key_id, facts in batch.facts.items():
            if key_id in ended:
                ended[key_id] += facts
                continue
            # Extended in place: copying would fetch all earlier facts from memory again.
            if (known := waiting.setdefault(key_id, facts)) is not facts:
                known += facts
            for fact in facts:
                if fact[2] == FINISHED:
                    ended[key_id] = waiting.pop(key_id)
                    break
        ready.records += batch.records
        ready.identity = ready.identity or batch.identity
        for field in ("coverage", "gaps", "rejects", "notes", "failures"):
            getattr(ready, field).extend(getattr(batch, field))
        # Coverage vouches for all facts before it.
        if len(waiting) > MAX_WAITING_KEYS or batch.coverage:
            ready.facts, waiting = _joined(ended, waiting), {}
        if len(ready.facts) + len(ready.rejects) >= KEYS_PER_BATCH:
            yield ready
            ready = Batch(batch.source, batch.scheduler, kind=batch.kind, identity=ready.identity)
    if ready:
        yield replace(ready, facts=_joined(ready.facts, waiting))


def _joined(ended: dict[str, list[Fact]], waiting: dict[str, list[Fact]]) -> dict[str, list[Fact]]:
    ended.update(waiting)
    return ended
