"""The `[kafka]` section."""

from typing import Annotated

from msgspec import Meta

from jobledger.schemas.kafka_access import KafkaAccess


class KafkaSettings(KafkaAccess):
    prefix: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._-]{1,200}\Z")] = "jobledger"
    # These three apply when the topics are created.
    partitions: Annotated[int, Meta(ge=1, le=1024)] = 12
    replicas: Annotated[int, Meta(ge=1)] | None = None  # absent: 3, or as many as there are brokers
    retention_days: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # absent: for ever
    # Seconds until a silent worker's partitions go to the others.
    session_timeout: Annotated[float, Meta(ge=1, le=600)] = 15
