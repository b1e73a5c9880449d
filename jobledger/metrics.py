"""What this process counts, and whether it is healthy. The `metrics` service serves both."""

import time
from collections.abc import Mapping
from typing import Final

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from jobledger.schemas.batch import Batch

REGISTRY: Final = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"jobledger_{name}", meaning, labels, registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"jobledger_{name}", meaning, labels, registry=REGISTRY)


_RECORDS: Final = _counter("records_read", "Input records read.", "source", "stream")
_STREAM_UP: Final = _gauge("stream_up", "1 if the latest poll succeeded.", "source", "stream")
_PROGRESS: Final = _gauge(
    "stream_progress_timestamp_seconds",
    "When a poll last ended or had a batch acknowledged; at first, when polling began.",
    "source",
    "stream",
)
_FACTS: Final = _counter("facts_processed", "Facts merged and stored by this worker.")
_CYCLES: Final = Histogram(
    "jobledger_cycle_seconds", "From merging to acknowledging, per cycle.", registry=REGISTRY
)
_LAG: Final = _gauge("kafka_lag_messages", "Messages of facts not yet stored.", "partition")
_SERVER_UP: Final = _gauge("server_up", "1 if the latest request was answered.", "server")

_waiting: dict[str, str] = {}  # by part, why it cannot work just now
_stopped: dict[str, str] = {}  # by part, why it has given up


class StreamMetrics:
    def __init__(self, source: str, stream: str) -> None:
        self._part = f"{source} ({stream})"
        self._records = _RECORDS.labels(source, stream)
        self._up = _STREAM_UP.labels(source, stream)
        self._progress = _PROGRESS.labels(source, stream)
        self._progress.set(time.time())
        _waiting[self._part] = "has not been read yet"

    def read(self, batch: Batch) -> None:
        """The batch is durable."""
        self._records.inc(batch.records)
        self.polled()

    def polled(self) -> None:
        self._up.set(1)
        self._progress.set(time.time())
        _waiting.pop(self._part, None)

    def retrying(self) -> None:
        self._up.set(0)
        _waiting[self._part] = "is trying again"

    def stopped(self) -> None:
        self._up.set(0)
        _stopped[self._part] = "has stopped"


def cycle_done(facts: int, seconds: float) -> None:
    _FACTS.inc(facts)
    _CYCLES.observe(seconds)


def set_lag(by_partition: Mapping[int, int]) -> None:
    """Of all the partitions that this worker owns now."""
    _LAG.clear()
    for partition, messages in by_partition.items():
        _LAG.labels(partition).set(messages)


def expect(server: str) -> None:
    """This process is not ready until the server has answered."""
    if REGISTRY.get_sample_value("jobledger_server_up", {"server": server}) is None:
        _waiting[server] = "has not answered yet"


def server_answers(server: str, answers: bool) -> None:
    """`server` is "kafka" or "clickhouse"."""
    _SERVER_UP.labels(server).set(answers)
    if answers:
        _waiting.pop(server, None)
    else:
        _waiting[server] = "does not answer"


def problems() -> list[str]:
    """Why this process is not doing all of its work. The log has the details."""
    return [f"{part} {state}" for part, state in sorted((_waiting | _stopped).items())]
