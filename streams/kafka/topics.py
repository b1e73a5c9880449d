"""The topics: their names, and creating them on first use."""

import asyncio
from typing import Final

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from jobledger.config.kafka import KafkaSettings
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.schemas.times import DAY
from jobledger.streams.kafka.messages import MAX_BYTES

FACTS: Final = "facts"
JOBS: Final = "jobs"
OPEN_JOBS: Final = "open-jobs"  # the changelog of the workers' table
USAGE: Final = "usage"
ALERTS: Final = "alerts"

_COMPACTED: Final = {
    "cleanup.policy": "compact",
    "segment.bytes": 64 << 20,
    "max.compaction.lag.ms": DAY,  # also on a quiet site, an erased name leaves the topic
}


def topic_name(settings: KafkaSettings, suffix: str) -> str:
    return f"{settings.prefix}.{suffix}"


def partition_count(settings: KafkaSettings, suffix: str) -> int:
    return 1 if suffix in (USAGE, ALERTS) else settings.partitions


async def ensure_topics(admin: AIOKafkaAdminClient, settings: KafkaSettings) -> None:
    suffixes = {topic_name(settings, it): it for it in (FACTS, JOBS, OPEN_JOBS, USAGE, ALERTS)}
    existing = await _partition_counts(admin)
    # A client that may write only facts sees only that topic, and need not create the others.
    if missing := [it for name, it in suffixes.items() if name not in existing]:
        _check_counts(settings, suffixes, existing)
        expected = await _create(admin, settings, missing)
        while not expected <= (existing := await _partition_counts(admin)).keys():
            await asyncio.sleep(0.05)
    _check_counts(settings, suffixes, existing)


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    # Of all topics: asking by name can make a broker create the topic with its own defaults.
    topics = await admin.describe_topics()
    return {it["topic"]: len(it["partitions"]) for it in topics if it["partitions"]}


def _check_counts(settings: KafkaSettings, suffixes: dict[str, str], found: dict[str, int]) -> None:
    for name, suffix in suffixes.items():
        wanted = partition_count(settings, suffix)
        if found.get(name, wanted) != wanted:
            raise UsageError(
                f"the topic {name} has {found[name]} partitions, but this config needs {wanted}."
                " The count decides which worker owns a job, and cannot change: set `partitions`"
                " to what it was, or choose a new `prefix`"
            )


async def _create(
    admin: AIOKafkaAdminClient, settings: KafkaSettings, suffixes: list[str]
) -> set[str]:
    """The names of those that exist now."""
    replicas = settings.replicas or min(3, len((await admin.describe_cluster())["brokers"]))
    topics = [
        NewTopic(
            topic_name(settings, suffix),
            partition_count(settings, suffix),
            replicas,
            topic_configs=_configuration(settings, suffix, replicas),
        )
        for suffix in suffixes
    ]
    created = set()
    for name, code, reason in (await admin.create_topics(topics)).topic_errors:
        error = errors.for_code(code)
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            created.add(name)
        elif error.retriable:
            raise error(reason)
        elif FACTS in suffixes or error is not errors.TopicAuthorizationFailedError:
            raise LedgerError(f"Kafka would not create the topic {name}: {reason}")
    return created


def _configuration(settings: KafkaSettings, suffix: str, replicas: int) -> dict[str, str]:
    days = settings.retention_days
    options: dict[str, object] = {
        "min.insync.replicas": 2 if replicas > 2 else 1,
        "max.message.bytes": MAX_BYTES + (1 << 20),
    }
    if suffix == OPEN_JOBS:
        # Every job leaves a tombstone, and a worker that misses one comes to no harm.
        options |= _COMPACTED | {"delete.retention.ms": 60_000}
    elif suffix == USAGE:
        options |= _COMPACTED
    else:
        # Not even jobs is compacted: that keeps a key's last message, not its highest version.
        options["cleanup.policy"] = "delete"
        options["retention.ms"] = round(days * DAY) if days else -1
        options["segment.ms"] = DAY if days else 7 * DAY
    return {name: str(value) for name, value in options.items()}
