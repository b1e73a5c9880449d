"""Consumes the topics of `jobcomp/kafka`. It joins no group: its offsets are its position."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from typing import Any, Final

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from jobledger.connectors.base import Context, Position
from jobledger.connectors.slurm.collector import Collector
from jobledger.connectors.slurm.completions import from_json_text
from jobledger.connectors.slurm.settings import JobcompKafka, Settings
from jobledger.schemas.batch import Batch, Gap
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.kafka_access import security_options
from jobledger.schemas.times import now_ms

MESSAGES_PER_BATCH: Final = 5000
SESSION: Final = 300_000  # after this long it connects anew, and so finds new partitions


class KafkaStream:
    name = "jobcomp-kafka"
    interval = 0.1

    def __init__(
        self, settings: Settings, access: JobcompKafka, context: Context, *, has_sacct: bool
    ) -> None:
        self._settings, self._access, self._once = settings, access, context.once
        self._has_sacct = has_sacct
        self._topics = access.topics or [settings.cluster or ""]
        self._loop = asyncio.new_event_loop()
        self._consumer: Any = None
        self._connected_at = 0
        self._offsets: dict[str, int] = {}  # where the consumer stands
        self._ends: dict[str, int] = {}  # where the partitions ended when it connected

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        saved, latest = position.get("offsets", {}), position.get("latest", 0)
        gaps = []
        if not self._consumer or saved != self._offsets or now_ms() > self._connected_at + SESSION:
            self.close()
            lost = self._run(self._connect(saved))
            if lost and not self._has_sacct:
                reason = f"Kafka no longer has the next messages of {', '.join(lost)}"
                gaps.append(Gap(self.name, latest, now_ms(), reason))
        while True:
            collector = Collector(self.name)
            for message in self._run(self._fetch()):
                origin = f"{message.topic}/{message.partition}:{message.offset}"
                collector.add(from_json_text(message.value or b"", origin))
                latest = max(latest, message.timestamp)
            batch = collector.take_for(self._settings)
            batch.gaps, gaps = gaps, []
            yield batch, {"offsets": dict(self._offsets), "latest": latest}
            if all(self._offsets[name] >= end for name, end in self._ends.items()):
                break
        if self._once:
            self.close()

    def close(self) -> None:
        if consumer := self._consumer:
            self._consumer = None
            with suppress(KafkaError, OSError, asyncio.CancelledError):
                self._loop.run_until_complete(asyncio.wait_for(consumer.stop(), 5))

    def _run[Result](self, work: Coroutine[Any, Any, Result]) -> Result:
        try:
            return self._loop.run_until_complete(asyncio.wait_for(work, self._settings.timeout))
        except (KafkaError, OSError) as error:
            self.close()
            raise UnavailableError(
                f"cannot read from Kafka at {self._access.bootstrap}: {str(error) or 'timed out'}"
            ) from None
        except UnavailableError:
            self.close()
            raise

    async def _connect(self, saved: dict[str, int]) -> list[str]:
        """Returns the partitions in which the saved offset is gone."""
        self._consumer = consumer = AIOKafkaConsumer(
            bootstrap_servers=self._access.bootstrap_servers,
            client_id="jobledger",
            enable_auto_commit=False,
            auto_offset_reset="none",
            **security_options(self._access),
        )
        await consumer.start()
        # The consumer's own calls name the topics, and a broker may then create them.
        cluster = await consumer._client.fetch_all_metadata()
        # Slurm's first message creates a topic, so one of two may not be there yet.
        partitions = [
            TopicPartition(topic, number)
            for topic in self._topics
            for number in cluster.partitions_for_topic(topic) or ()
        ]
        if not partitions:
            raise UnavailableError(f"Kafka shows no topic {' or '.join(self._topics)}")
        consumer.assign(partitions)
        firsts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        self._ends = {_name(partition): end for partition, end in ends.items()}
        self._offsets, self._connected_at, lost = dict(saved), now_ms(), []
        for partition, first in firsts.items():
            name = _name(partition)
            if not first <= self._offsets.setdefault(name, first) <= ends[partition]:
                self._offsets[name] = first
                lost.append(name)
            consumer.seek(partition, self._offsets[name])
        return lost

    async def _fetch(self) -> list[Any]:
        consumer = self._consumer
        fetched = await consumer.getmany(timeout_ms=1000, max_records=MESSAGES_PER_BATCH)
        for partition in consumer.assignment():
            self._offsets[_name(partition)] = await consumer.position(partition)
        if not fetched and any(self._offsets[name] < end for name, end in self._ends.items()):
            await consumer.end_offsets(consumer.assignment())  # fails if the broker has gone
        return [message for messages in fetched.values() for message in messages]


def _name(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"
