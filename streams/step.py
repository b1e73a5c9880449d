"""The step that both modes share: merge new facts into their keys, and derive what changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from time import time_ns
from typing import Final

from msgspec.structs import replace

from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.facts import DESCRIBED, FINISHED, FORGET, Fact
from jobledger.schemas.records import FOREVER, Entry
from jobledger.store.ledger import Ledger, Stored
from jobledger.streams.erasure import Eraser, read_erasures
from jobledger.streams.factset import generation_of, merge, version_of
from jobledger.streams.timeline import REVISION, derive
from jobledger.streams.timeline.lives import facts_by_job

MAX_FACTS_PER_KEY: Final = 200_000

# What the caller already knows of a key (source, kind, id), which saves asking the store.
type Recall = Callable[[str, str, str], Stored | None]
_NOTHING: Final = Stored(0, [])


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


def changed_entries(
    batch: Batch, known: Mapping[str, Stored], eraser: Eraser | None
) -> Iterator[Entry]:
    """A key whose facts cannot be used keeps its row, and is added to the batch's rejects."""
    source, kind, scheduler = batch.source, batch.kind, batch.scheduler
    for key_id, new in batch.facts.items():
        version, stored = known.get(key_id, _NOTHING)
        generation = generation_of(version) if version else 0
        try:
            if batch.forget:
                stored, new, generation = _after_forgetting(stored, new, generation)
            facts, weight = merge(stored, new)
            if len(facts) > MAX_FACTS_PER_KEY:
                raise ValueError(f"it has more than {MAX_FACTS_PER_KEY:,} facts")
            if eraser and (cleaned := eraser.facts(facts)) is not None:
                # Stored facts that lose a name can lose weight.
                generation += any(it[2] == DESCRIBED and it not in cleaned for it in stored)
                facts, weight = merge([], cleaned)
            new_version = version_of(generation, weight, REVISION)
            if new_version != version and (facts or version):
                yield entry_of(source, kind, key_id, scheduler, new_version, facts)
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            reason = f"new facts of this {kind} cannot be used: {error}"
            batch.rejects.append(Reject(f"{kind} {key_id}", reason))


def entry_of(
    source: str, kind: str, key_id: str, scheduler: str, version: int, facts: list[Fact]
) -> Entry:
    """Its `sequence` is 1 if the entry belongs in the feed, else 0."""
    jobs, runs, spans = derive(key_id, facts) if kind == "job" else ([], [], [])
    first_at, last_at = (facts[0][0], facts[-1][0]) if facts else (0, 0)
    has_ended = kind == "job"
    if jobs:
        if spans[0].started_at < first_at:
            first_at = spans[0].started_at
        if jobs[-1].observed_at > last_at:
            last_at = jobs[-1].observed_at
        if jobs[-1].open_phase:
            last_at = FOREVER
            has_ended = (
                len(jobs) > 1
                or generation_of(version) > 0
                or any(fact[2] == FINISHED for fact in facts)
            )
    return Entry(
        source, kind, key_id, scheduler, version, int(has_ended), first_at, last_at, facts,
        jobs, runs, spans,
    )  # fmt: skip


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
    jobs = facts_by_job(facts)
    return [fact for job in jobs if not any(start <= it[0] < end for it in job) for fact in job]
