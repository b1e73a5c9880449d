"""The same facts give the same ledger: in any order, any number of times, by any route."""

import random
import threading
from datetime import UTC
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.store.ledger import Ledger, Stored
from jobledger.streams.entries import changed_entries
from jobledger.streams.step import Step
from tests.support.any_fact import any_fact
from tests.support.cli import DATA
from tests.support.loading import batches_of, view


def scrambled(items, rng):
    """Shuffled, partly repeated, and cut into batches."""
    items = items + rng.sample(items, len(items) // 2)
    rng.shuffle(items)
    cuts = sorted(rng.sample(range(len(items) + 1), min(6, len(items))))
    return [items[start:end] for start, end in pairwise([0, *cuts, len(items)])]


def entries_after_each(batches):
    known, entries = {}, []
    for new in batches:
        batch = Batch("source", "scheduler", {"1": new})
        for entry in changed_entries(batch, known, None):
            known["1"] = Stored(entry.version, entry.facts)
            entries.append(entry)
        assert batch.rejects == []
    return entries


@settings(max_examples=300)
@given(st.lists(any_fact, min_size=1, max_size=25), st.randoms(use_true_random=False))
def test_any_order_and_batching_gives_the_same_row(said, rng):
    (at_once,) = entries_after_each([said])
    entries = entries_after_each(scrambled(said, rng))

    assert entries[-1] == at_once
    assert [it.version for it in entries] == sorted(it.version for it in entries)


@settings(max_examples=500)
@given(st.lists(any_fact, min_size=1, max_size=25))
def test_even_contradictory_facts_give_no_negative_or_doubled_time(said):
    (entry,) = entries_after_each([said])

    for number, job in enumerate(entry.jobs, 1):
        spans = [span for span in entry.spans if span.job == number]
        assert all(span.started_at <= span.ended_at for span in spans)
        assert all(one.ended_at <= later.started_at for one, later in pairwise(spans))
        assert min(job.wall, job.executing, job.suspended, job.unproven, job.wait or 0) >= 0
        assert job.executing <= job.wall + job.runs  # rounding
        held = [span for span in spans if span.run and span.phase != "unproven"]
        charged = sum((span.ended_at - span.started_at) * span.share for span in held)
        assert charged == pytest.approx(job.wall, abs=job.runs)
        assert entry.first_at <= spans[0].started_at
        assert spans[-1].ended_at <= entry.last_at


@pytest.mark.parametrize("seed", range(3))
def test_a_real_log_scrambled_gives_the_same_views(session, seed):
    batches = batches_of(DATA / "htcondor/text-utc-attrs/EventLog", source="in order", zone=UTC)
    session.send(batches)
    said = [(job, fact) for batch in batches for job, own in batch.facts.items() for fact in own]
    session.send([Batch("scrambled", "htcondor", coverage=batches[-1].coverage)])
    for part in scrambled(said, random.Random(seed)):
        session.send([Batch("scrambled", "htcondor", {job: [fact]}) for job, fact in part])

    for name in ("jobs", "runs", "spans"):
        assert view(session, name, "scrambled") == view(session, name, "in order")


def test_a_cycle_that_overlaps_the_last_insert_loses_none_of_its_facts(session, monkeypatch):
    start = 1_700_000_000_000
    derived_next = threading.Event()
    write_rows, each_change = Ledger.write_rows, Step.each_change

    def held_back(*arguments):
        derived_next.wait()
        write_rows(*arguments)

    def noticed(*arguments):
        yield from each_change(*arguments)
        derived_next.set()

    monkeypatch.setattr(Ledger, "write_rows", held_back)
    session.begin_sending([Batch("s", "any", {"1": [facts.executing(start, cores=2)]})])
    monkeypatch.setattr(Step, "each_change", noticed)
    end = facts.finished(start + 5000, "completed", 0, ends_run=True)
    session.send([Batch("s", "any", {"1": [end]})])

    (job,) = view(session, "jobs")
    assert (job["state"], job["core_seconds"]) == ("completed", 10)
