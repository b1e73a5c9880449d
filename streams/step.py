"""The step that both modes share: merge new facts into their keys, and derive what changed."""

from collections.abc import Callable, Iterable
from time import time_ns
from typing import Final, TypeAlias

from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.facts import FINISHED, FORGET, Fact
from jobledger.schemas.records import FOREVER, Entry
from jobledger.store.ledger import Ledger, Stored
from jobledger.streams.factset import generation_of, merge, version_of
from jobledger.streams.timeline import REVISION, derive
from jobledger.streams.timeline.lives import read_lives

MAX_FACTS_PER_KEY: Final = 200_000

# What the caller already knows of a key (source, kind, id), which saves asking the store.
Recall: TypeAlias = Callable[[str, str, str], Stored | None]
_NOTHING: Final = Stored(0, [])


class Step:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._sequence = 0

    def changes(self, batches: list[Batch], recall: Recall | None = None) -> list[Entry]:
        """The new row of each key that the batches change. Nothing is written."""
        entries: list[Entry] = []
        groups: dict[tuple[str, str], list[Batch]] = {}
        for batch in batches:
            if batch.facts:
                groups.setdefault((batch.source, batch.kind), []).append(batch)
        for (source, kind), group in groups.items():
            arrived = _by_key(group)
            known = self._known(source, kind, arrived, recall)
            scheduler = group[-1].scheduler
            forgets = any(batch.forget for batch in group)
            for key_id, new in arrived.items():
                version, facts = known.get(key_id, _NOTHING)
                generation = generation_of(version) if version else 0
                if forgets:
                    facts, new, generation = _after_forgetting(facts, new, generation)
                facts, weight = merge(facts, new)
                new_version = version_of(generation, weight, REVISION)
                if new_version == version or not (facts or version):
                    continue
                try:
                    if len(facts) > MAX_FACTS_PER_KEY:
                        raise ValueError(f"it has more than {MAX_FACTS_PER_KEY:,} facts")
                    entries.append(entry_of(source, kind, key_id, scheduler, new_version, facts))
                except (ValueError, TypeError, IndexError, OverflowError) as error:
                    reason = f"new facts of this {kind} cannot be used: {error}"
                    group[-1].rejects.append(Reject(f"{kind} {key_id}", reason))
        self._number(entries)
        return entries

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

    def _number(self, entries: list[Entry]) -> None:
        """Microseconds, so that the feed's order also survives a restore from a backup."""
        if not self._sequence and entries:
            self._sequence = self._ledger.rows("SELECT max(sequence) FROM ledger")[0][0]
        sequence = max(self._sequence, time_ns() // 1000)
        for entry in entries:
            if entry.sequence:
                entry.sequence = sequence = sequence + 1
        self._sequence = sequence if entries else self._sequence


def entry_of(
    source: str, kind: str, key_id: str, scheduler: str, version: int, facts: list[Fact]
) -> Entry:
    """Its `sequence` is 1 if the entry belongs in the feed, else 0."""
    if not facts:
        return Entry(
            source, kind, key_id, scheduler, version, int(kind == "job"), 0, 0, [], [], [], []
        )
    if kind != "job":
        return Entry(
            source,
            kind,
            key_id,
            scheduler,
            version,
            0,
            facts[0][0],
            facts[-1][0],
            facts,
            [],
            [],
            [],
        )
    jobs, runs, spans = derive(key_id, facts)
    last = jobs[-1]
    has_ended = (
        not last.open_phase
        or len(jobs) > 1
        or generation_of(version) > 0
        or any(fact[2] == FINISHED for fact in facts)
    )
    first_at = min(facts[0][0], spans[0].started_at)
    last_at = FOREVER if last.open_phase else max(last.observed_at, facts[-1][0])
    return Entry(
        source, kind, key_id, scheduler, version, int(has_ended), first_at, last_at, facts,
        jobs, runs, spans,
    )  # fmt: skip


def _by_key(batches: list[Batch]) -> dict[str, list[Fact]]:
    if len(batches) == 1:
        return batches[0].facts
    arrived: dict[str, list[Fact]] = {}
    for batch in batches:
        for key_id, facts in batch.facts.items():
            earlier = arrived.get(key_id)
            arrived[key_id] = facts if earlier is None else earlier + facts
    return arrived


def _after_forgetting(
    facts: list[Fact], new: list[Fact], generation: int
) -> tuple[list[Fact], list[Fact], int]:
    """A command applies to the facts that came before it, and raises the generation."""
    since = 0
    for index, command in enumerate(new):
        if command[2] == FORGET:
            facts, _ = merge(facts, new[since:index])
            since = index + 1
            kept = _outside(facts, command[0], command[3])
            if len(kept) < len(facts):
                facts, generation = kept, generation + 1
    return facts, new[since:], generation


def _outside(facts: list[Fact], start: int, end: int) -> list[Fact]:
    """The facts of those jobs that have none in the range."""
    edges = [0, *(life.first_at for life in read_lives(facts)[1:]), FOREVER]
    jobs = [
        [fact for fact in facts if first <= fact[0] < following]
        for first, following in zip(edges, edges[1:], strict=False)
    ]
    return [fact for job in jobs if not any(start <= it[0] < end for it in job) for fact in job]
