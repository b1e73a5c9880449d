"""What commands and services do with Kafka. Every method blocks, and any thread may call it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Final, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from jobledger.config.kafka import KafkaSettings
from jobledger.schemas.batch import Batch, shard_of
from jobledger.streams.kafka import reading
from jobledger.streams.kafka.connection import TIMEOUT, Clients, Connection
from jobledger.streams.kafka.messages import USUAL_MAX_BYTES, messages_of
from jobledger.streams.kafka.topics import FACTS, OPEN_JOBS, partition_count, topic_name

type Record = tuple[bytes | None, bytes | None]  # key and value

_SETTLE_PATIENCE: Final = 60  # seconds in which the workers store nothing
_COMPRESSED: Final = (FACTS, OPEN_JOBS)  # the other topics are for any client to read
_COORDINATOR_IS_STARTING: Final = (
    errors.GroupCoordinatorNotAvailableError,
    errors.GroupLoadInProgressError,
    errors.NotCoordinatorForGroupError,
)


class Commit(NamedTuple):
    offset: int
    ledger_id: str  # of the ledger that holds everything before `offset`


class KafkaSink:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._connection = Connection(settings)

    def send(self, batches: list[Batch]) -> None:
        """Returns once all replicas that are in sync have the batches."""
        records: dict[int, list[Record]] = defaultdict(list)
        for batch in batches:
            for partition, value in messages_of(batch, self.settings.partitions):
                records[partition].append((None, value))
        self.write(FACTS, records)

    def publish(self, suffix: str, messages: Iterable[tuple[str, bytes]]) -> None:
        """Keys and values for one of the topics that others read."""
        records: dict[int, list[Record]] = defaultdict(list)
        partitions = partition_count(self.settings, suffix)
        for key, value in messages:
            records[shard_of(key, partitions)].append((key.encode(), value))
        self.write(suffix, records)

    def write(self, suffix: str, by_partition: Mapping[int, list[Record]]) -> None:
        if not by_partition:
            return
        topic = topic_name(self.settings, suffix)
        codec = DefaultRecordBatch.CODEC_ZSTD if suffix in _COMPRESSED else 0

        async def write_partition(clients: Clients, partition: int, records: list[Record]) -> None:
            for batch in _record_batches(records, codec):
                async with asyncio.timeout(TIMEOUT):
                    # The first await only queues. The second is the broker's answer.
                    await (await clients.producer.send_batch(batch, topic, partition=partition))

        async def write_all(clients: Clients) -> None:
            try:
                async with asyncio.TaskGroup() as group:
                    for partition, records in by_partition.items():
                        group.create_task(write_partition(clients, partition, records))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

        self._connection.call(write_all)

    def read(
        self, suffix: str, cursor: str | None = None, limit: int = 10_000, wait: float = 0
    ) -> tuple[list[tuple[bytes, str]], str]:
        """The values after `cursor`, each with the cursor after it; and the cursor after all."""
        deadline = time.monotonic() + wait
        while True:
            extents = self.extents(suffix)
            offsets = reading.offsets_of(cursor, extents)
            cursor = reading.cursor_of(offsets)
            wanted = {
                partition: range(offset, extents[partition].stop)
                for partition, offset in enumerate(offsets)
                if offset < extents[partition].stop
            }
            if wanted or not limit or time.monotonic() >= deadline:
                break
            time.sleep(0.05)
        values = []
        for record in self.fetch(suffix, wanted, limit):
            offsets[record.partition] = record.offset + 1
            values.append((record.value, reading.cursor_of(offsets)))
        return values, reading.cursor_of(offsets)

    def end_cursor(self, suffix: str) -> str:
        return reading.cursor_of([extent.stop for extent in self.extents(suffix)])

    def fetch(self, suffix: str, wanted: Mapping[int, range], limit: int) -> list[ConsumerRecord]:
        """Up to `limit` of the records at these offsets, by partition."""
        topic = topic_name(self.settings, suffix)
        if not (wanted and limit):
            return []
        return self._connection.call(lambda it: reading.fetch(it.options, topic, wanted, limit))

    def extents(self, suffix: str) -> list[range]:
        """The offsets that each partition holds."""
        partitions = self._partitions(suffix)

        async def ask(clients: Clients) -> list[range]:
            async with asyncio.timeout(TIMEOUT):
                first = await clients.offsets.beginning_offsets(partitions)
                end = await clients.offsets.end_offsets(partitions)
            return [range(first[it], end[it]) for it in partitions]

        return self._connection.call(ask)

    def commits(self) -> dict[int, Commit]:
        """How far the workers have come in each partition of the facts topic."""

        async def ask(admin: AIOKafkaAdminClient) -> dict[int, Commit]:
            partitions = self._partitions(FACTS)
            found = await admin.list_consumer_group_offsets(self.settings.prefix, None, partitions)
            if not found:  # aiokafka drops the error that comes with no partitions
                raise errors.GroupLoadInProgressError()
            return {it.partition: Commit(*at) for it, at in found.items() if at.offset >= 0}

        return self._ask_coordinator(ask)

    def workers(self) -> list[str]:
        """The client id of each."""

        async def ask(admin: AIOKafkaAdminClient) -> list[str]:
            (answer,) = await admin.describe_consumer_groups([self.settings.prefix])
            (group,) = answer.to_object()["groups"]
            if group["error_code"]:
                raise errors.for_code(group["error_code"])()
            return [member["client_id"] for member in group["members"]]

        return self._ask_coordinator(ask)

    def check(self) -> None:
        """Connects, and creates or verifies the topics."""
        self.extents(FACTS)

    def backlog(self) -> tuple[int, int]:
        """How many messages of facts are not stored yet, and how many workers there are."""
        return self._unstored(self.extents(FACTS)), len(self.workers())

    def settle(self) -> bool:
        """Wait until all that has been sent so far is stored. False if no worker stores it."""
        extents, before, since = self.extents(FACTS), 0, 0.0
        while unstored := self._unstored(extents):
            if unstored != before:
                before, since = unstored, time.monotonic()
            if not self.workers() or time.monotonic() - since > _SETTLE_PATIENCE:
                return False
            time.sleep(0.1)
        return True

    def close(self) -> None:
        self._connection.close()

    def _unstored(self, extents: list[range]) -> int:
        stored = {partition: commit.offset for partition, commit in self.commits().items()}
        return sum(max(0, it.stop - stored.get(number, 0)) for number, it in enumerate(extents))

    def _partitions(self, suffix: str) -> list[TopicPartition]:
        topic = topic_name(self.settings, suffix)
        return [TopicPartition(topic, it) for it in range(partition_count(self.settings, suffix))]

    def _ask_coordinator[Answer](
        self, ask: Callable[[AIOKafkaAdminClient], Awaitable[Answer]]
    ) -> Answer:
        async def patiently(clients: Clients) -> Answer:
            async with asyncio.timeout(TIMEOUT):
                while True:
                    with suppress(*_COORDINATOR_IS_STARTING):
                        return await ask(clients.admin)
                    await asyncio.sleep(0.1)

        return self._connection.call(patiently)


def _record_batches(records: list[Record], codec: int) -> Iterator[BatchBuilder]:
    """Much cheaper than `producer.send` for each record."""
    now = time.time_ns() // 1_000_000
    batch = BatchBuilder(USUAL_MAX_BYTES, codec)
    for key, value in records:
        while batch.append(timestamp=now, key=key, value=value) is None:
            yield batch
            batch = BatchBuilder(USUAL_MAX_BYTES, codec)
    yield batch
