"""Reads a topic outside any consumer group. A cursor is the next offset of each partition."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.streams.kafka.connection import TIMEOUT


def cursor_of(offsets: list[int]) -> str:
    return "k" + "-".join(map(str, offsets))


def offsets_of(cursor: str | None, extents: list[range]) -> list[int]:
    if cursor is None:
        return [extent.start for extent in extents]
    if not re.fullmatch(r"k[0-9]{1,19}" + r"-[0-9]{1,19}" * (len(extents) - 1), cursor):
        raise UsageError("that is not a cursor of this feed")
    offsets = [int(part) for part in cursor[1:].split("-")]
    if not all(it.start <= at <= it.stop for at, it in zip(offsets, extents, strict=True)):
        raise LedgerError(
            "the cursor has expired: Kafka no longer holds the messages that follow it"
        )
    return offsets


async def fetch(
    options: dict[str, Any], topic: str, wanted: Mapping[int, range], limit: int
) -> list[ConsumerRecord]:
    remaining = {TopicPartition(topic, partition): it for partition, it in wanted.items()}
    records: list[ConsumerRecord] = []
    consumer = AIOKafkaConsumer(**options, auto_offset_reset="none", fetch_max_wait_ms=50)
    async with asyncio.timeout(TIMEOUT), consumer:
        consumer.assign(list(remaining))
        for partition, offsets in remaining.items():
            consumer.seek(partition, offsets.start)
        while remaining and not records:
            found = await consumer.getmany(*remaining, timeout_ms=200, max_records=limit)
            records += [record for some in found.values() for record in some]
            for partition, offsets in list(remaining.items()):
                if await consumer.position(partition) >= offsets.stop:
                    del remaining[partition]
    return records
