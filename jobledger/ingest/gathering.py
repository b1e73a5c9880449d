"""Gathers a reader's small batches into large ones of whole jobs."""

from collections.abc import Iterator
from typing import Final

from jobledger.schemas.batch import Batch
from jobledger.schemas.facts import FINISHED, Fact

KEYS_PER_BATCH: Final = 20_000
MAX_WAITING_KEYS: Final = 100_000


def whole_jobs(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Holds a job's facts back until it ends, so that most jobs are derived and stored once.
    Sources can alternate, as in a dump of several clusters."""
    sources: dict[tuple[str, str], _Gathered] = {}
    for batch in batches:
        if (batch.source, batch.kind) not in sources:
            sources[batch.source, batch.kind] = _Gathered(batch)
        sources[batch.source, batch.kind].add(batch)
        every = sources.values()
        if sum(len(it.waiting) for it in every) > MAX_WAITING_KEYS:
            for gathered in every:
                gathered.stop_waiting()
        if sum(len(it.ready.facts) + len(it.ready.rejects) for it in every) >= KEYS_PER_BATCH:
            yield from (it.take() for it in every if it.has_news)
    for gathered in sources.values():
        gathered.stop_waiting()
        yield gathered.take()


class _Gathered:
    def __init__(self, first: Batch) -> None:
        self.ready = Batch(first.source, first.scheduler, kind=first.kind)
        self.waiting: dict[str, list[Fact]] = {}

    @property
    def has_news(self) -> bool:
        return bool(self.ready.facts or self.ready.rejects)

    def add(self, batch: Batch) -> None:
        ready, waiting = self.ready, self.waiting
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
        if batch.coverage:  # it vouches for all facts before it
            self.stop_waiting()

    def stop_waiting(self) -> None:
        self.ready.facts.update(self.waiting)
        self.waiting = {}

    def take(self) -> Batch:
        taken = self.ready
        self.ready = Batch(taken.source, taken.scheduler, kind=taken.kind, identity=taken.identity)
        return taken
