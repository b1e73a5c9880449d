"""Gathers a reader's facts into whole jobs, and those into large batches.

The first step belongs in the reading process: a job is then passed on while its facts are still
in the CPU's cache, and arrives in one piece of memory.
"""

from collections.abc import Iterable, Iterator
from typing import Final

from jobledger.schemas.batch import Batch
from jobledger.schemas.facts import FINISHED, Fact

SMALL_BATCH: Final = 500
LARGE_BATCH: Final = 20_000
MAX_WAITING_KEYS: Final = 100_000


def whole_jobs(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Holds a job's facts back until it ends, so that most jobs are derived and stored once.
    Sources can alternate, as in a dump of several clusters."""
    sources: dict[tuple[str, str], _Gathered] = {}
    for batch in batches:
        if (batch.source, batch.kind) not in sources:
            sources[batch.source, batch.kind] = _Gathered(batch)
            yield _empty_like(batch)  # default names go to sources in the order of the input
        sources[batch.source, batch.kind].add(batch)
        every = sources.values()
        if sum(len(it.waiting) for it in every) > MAX_WAITING_KEYS:
            for gathered in every:
                gathered.stop_waiting()
        if _size([it.ready for it in every]) >= SMALL_BATCH:
            yield from [it.take() for it in every if _size([it.ready])]
    for gathered in sources.values():
        gathered.stop_waiting()
        yield gathered.take()


def large_batches(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Each batch that is stored costs a query, an insert, and later a merge."""
    sources: dict[tuple[str, str], Batch] = {}
    for batch in batches:
        large = sources.setdefault((batch.source, batch.kind), batch)
        if large is not batch:
            for key_id in large.facts.keys() & batch.facts.keys():
                batch.facts[key_id][:0] = large.facts[key_id]
            large.facts |= batch.facts
            _add_all_but_facts(large, batch)
        if _size(sources.values()) >= LARGE_BATCH:
            for source, large in sources.items():
                if _size([large]):
                    sources[source] = _empty_like(large)
                    yield large
    yield from sources.values()


def _empty_like(batch: Batch) -> Batch:
    return Batch(batch.source, batch.scheduler, kind=batch.kind, identity=batch.identity)


def _size(batches: Iterable[Batch]) -> int:
    return sum(len(it.facts) + len(it.rejects) for it in batches)


def _add_all_but_facts(total: Batch, batch: Batch) -> None:
    total.records += batch.records
    total.identity = total.identity or batch.identity
    for field in ("coverage", "gaps", "rejects", "notes", "failures"):
        getattr(total, field).extend(getattr(batch, field))


class _Gathered:
    def __init__(self, first: Batch) -> None:
        self.ready = _empty_like(first)
        self.waiting: dict[str, list[Fact]] = {}

    def add(self, batch: Batch) -> None:
        ended, waiting = self.ready.facts, self.waiting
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
        _add_all_but_facts(self.ready, batch)
        if batch.coverage:  # it vouches for all facts before it
            self.stop_waiting()

    def stop_waiting(self) -> None:
        self.ready.facts.update(self.waiting)
        self.waiting = {}

    def take(self) -> Batch:
        taken, self.ready = self.ready, _empty_like(self.ready)
        return taken
