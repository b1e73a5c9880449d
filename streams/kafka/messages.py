"""Messages of the facts topic. A stored format: `{"format": 1, "batch": {...}}`."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jobledger.schemas.batch import FORMAT_VERSION, Batch, Reject, shard_of
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.facts import Fact

USUAL_MAX_BYTES: Final = 512 << 10  # a larger message is split, unless it is a single fact
MAX_BYTES: Final = 16 << 20


class _Message(Struct):
    format: int
    batch: Batch


class _AnyMessage(Struct):
    format: int
    batch: msgspec.Raw


class PoisonError(ValueError):
    """The message can never be used. The reason quotes nothing of it."""


_encode = msgspec.json.Encoder().encode
_decode_envelope = msgspec.json.Decoder(_AnyMessage).decode
_decode_batch = msgspec.json.Decoder(Batch).decode


def messages_of(batch: Batch, shards: int) -> Iterator[tuple[int, bytes]]:
    """Each message with its partition. Coverage follows the facts that it vouches for."""
    by_shard: list[dict[str, list[Fact]]] = [{} for _ in range(shards)]
    for key_id, facts in batch.facts.items():
        by_shard[shard_of(key_id, shards)][key_id] = facts
    for shard, shard_facts in enumerate(by_shard):
        part = Batch(
            batch.source, batch.scheduler, shard_facts, batch.kind, batch.coverage,
            forget=batch.forget, shard=shard, shards=shards,
        )  # fmt: skip
        if shard == 0:  # which is also where `forget` drops them
            part.gaps, part.rejects = batch.gaps, batch.rejects
        if part.facts or part.coverage or part.forget or part.gaps or part.rejects:
            for value in _encoded(part):
                yield shard, value


def batch_of(value: bytes, shard: int, shards: int) -> Batch:
    try:
        message = _decode_envelope(value)
        if message.format > FORMAT_VERSION:
            raise LedgerError(
                f"a message on the facts topic has format {message.format}, which a newer"
                " jobledger wrote: upgrade the workers"
            )
        batch = _decode_batch(message.batch)
    except ValueError, RecursionError, msgspec.DecodeError:
        raise PoisonError("it is not a batch of facts") from None
    if (batch.shard, batch.shards) != (shard, shards):
        raise PoisonError(f"it is meant for partition {batch.shard} of {batch.shards}")
    return batch


def _encoded(batch: Batch) -> Iterator[bytes]:
    value = _encode(_Message(FORMAT_VERSION, batch))
    if len(value) > USUAL_MAX_BYTES and (halves := _split(batch)):
        for half in halves:
            yield from _encoded(half)
    elif len(value) > MAX_BYTES:
        key_id = next(iter(batch.facts), "")[:100]
        reject = Reject(f"{batch.kind} {key_id}", f"a fact is larger than {MAX_BYTES >> 20} MiB")
        yield from _encoded(replace(batch, facts={}, coverage=[], gaps=[], rejects=[reject]))
    else:
        yield value


def _split(batch: Batch) -> list[Batch]:
    """Two batches that have the same effect, or none."""
    notices: list[tuple[str, Any]] = [
        (field, notice)
        for field in ("rejects", "gaps", "coverage")
        for notice in getattr(batch, field)
    ]
    bare = replace(batch, coverage=[], gaps=[], rejects=[])
    if batch.facts and notices:
        return [bare, replace(batch, facts={}, forget=None)]
    if len(batch.facts) > 1:
        return [replace(bare, facts=dict(half)) for half in _halves(list(batch.facts.items()))]
    for key_id, facts in batch.facts.items():
        return [replace(bare, facts={key_id: half}) for half in _halves(facts)]
    parts: list[Batch] = []
    for half in _halves(notices):
        part = replace(
            bare, coverage=[], gaps=[], rejects=[], forget=None if parts else bare.forget
        )
        for field, notice in half:
            getattr(part, field).append(notice)
        parts.append(part)
    return parts


def _halves[Item](items: list[Item]) -> list[list[Item]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []
