from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage, Gap, Reject
from jobledger.schemas.errors import LedgerError
from jobledger.streams.kafka import messages
from jobledger.streams.kafka.messages import PoisonError, batch_of, messages_of
from tests.support.workers import running_worker

SAVED = Path(__file__).parents[1] / "data" / "kafka" / "facts-format-1.jsonl"


def sent(batch, shards=3):
    return [batch_of(value, shard, shards) for shard, value in messages_of(batch, shards)]


def test_keys_go_to_the_partition_of_their_crc32():
    # The numbers are from `printf 123.0 | gzip | tail -c8 | od -An -N4 -tu4`.
    parts = sent(Batch("ap", "x", {"123.0": [], "4711_5": []}), shards=12)
    assert {key: it.shard for it in parts for key in it.facts} == {
        "123.0": 196228168 % 12,
        "4711_5": 998643029 % 12,
    }


def test_coverage_and_forget_go_everywhere_but_gaps_and_rejects_once():
    batch = Batch(
        "ap", "x", coverage=[Coverage("log", 1, 2)], gaps=[Gap("log", 1, 2, "why")],
        rejects=[Reject("here", "why")], forget=(1, 2), notes=["not sent"],
    )  # fmt: skip
    parts = sent(batch)
    assert [(it.shard, it.coverage, it.forget) for it in parts] == [
        (shard, batch.coverage, (1, 2)) for shard in range(3)
    ]
    assert [(len(it.gaps), len(it.rejects), it.notes) for it in parts] == [
        (1, 1, []), (0, 0, []), (0, 0, []),
    ]  # fmt: skip


@given(
    st.dictionaries(st.text(max_size=5), st.integers(0, 40), max_size=12),
    st.integers(0, 30),
    st.booleans(),
)
def test_splitting_keeps_everything_in_order(counts, rejects, forgets):
    batch = Batch(
        "ap", "x", {key: [facts.alive(at) for at in range(n)] for key, n in counts.items()},
        coverage=[Coverage("log", 1, 2)], rejects=[Reject(str(n), "why") for n in range(rejects)],
        forget=(1, 2) if forgets else None,
    )  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(messages, "USUAL_MAX_BYTES", 300)
        assert all(len(value) <= 300 for _, value in messages_of(batch, 1))
        parts = sent(batch, shards=1)
    joined, kept_rejects = {}, []
    for part in parts:
        assert part.forget == batch.forget or not part.facts
        for key, some in part.facts.items():
            joined.setdefault(key, []).extend(some)
        kept_rejects = part.rejects if part.forget else kept_rejects + part.rejects
    assert (joined, kept_rejects) == (batch.facts, batch.rejects)
    assert parts[0].forget == batch.forget
    assert [it.coverage for it in parts] == [[]] * (len(parts) - 1) + [batch.coverage]


def test_a_fact_too_large_for_any_message_is_rejected_alone():
    huge = facts.described(1, name="x" * messages.MAX_BYTES)
    parts = sent(Batch("ap", "x", {"1": [facts.submitted(1), huge]}), shards=1)
    assert [it.facts for it in parts] == [{"1": [facts.submitted(1)]}, {}]
    assert parts[1].rejects == [Reject("job 1", "a fact is larger than 16 MiB")]


@given(st.data())
def test_damaged_messages_are_poison_or_batches(data):
    value = bytearray(data.draw(st.sampled_from(SAVED.read_bytes().splitlines())))
    start = data.draw(st.integers(12, len(value)))  # after the format
    value[start : start + data.draw(st.integers(0, 20))] = data.draw(st.binary(max_size=8))
    try:
        assert isinstance(batch_of(bytes(value), 0, 3), Batch)
    except PoisonError as error:
        assert len(str(error)) < 80  # noqa: PT017


def test_deep_nesting_is_poison():
    with pytest.raises(PoisonError):
        batch_of(b'{"format":1,"batch":{"facts":{"1":' + b"[" * 10**6, 0, 1)


def test_a_newer_format_is_not_poison():
    with pytest.raises(LedgerError, match="upgrade the workers"):
        batch_of(b'{"format":2,"batch":{"anything":1}}', 0, 1)


def test_messages_saved_by_the_first_release_are_still_understood(site):
    by_partition = {}
    for line in SAVED.read_bytes().splitlines():
        shard = 2 if b'"shard":2' in line else 1 if b'"shard":1' in line else 0
        by_partition.setdefault(shard, []).append((None, line))
    site.kafka.write("facts", by_partition)
    with running_worker(site):
        assert site.settle()
    rows = site.ledger.rows
    assert rows("SELECT job_id, user, state, core_seconds, cpu_seconds FROM jobs ORDER BY 1") == [
        ["1.0", "ana", "completed", 4 * 60, 200],
        ["2.0", "ben", "running", 100, None],
    ]
    assert rows("SELECT reason FROM gaps") == [["rotated away"]]
    assert rows("SELECT origin FROM rejects") == [["EventLog:512"]]
