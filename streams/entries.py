"""Makes a key's new row from its stored facts and those that arrived."""

from collections.abc import Iterator, Mapping
from typing import Final

from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.facts import DESCRIBED, FINISHED, FORGET, Fact
from jobledger.schemas.records import FOREVER, Entry
from jobledger.store.ledger import Stored
from jobledger.streams.erasure import Eraser
from jobledger.streams.factset import generation_of, merge, version_of
from jobledger.streams.timeline import REVISION, derive
from jobledger.streams.timeline.lives import facts_by_job

MAX_FACTS_PER_KEY: Final = 200_000
_NOTHING: Final = Stored(0, [])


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
