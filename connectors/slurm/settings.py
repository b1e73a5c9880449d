"""A `[[source]]` of kind "slurm"."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from jobledger.connectors.base import SourceSettings
from jobledger.schemas.kafka_access import KafkaAccess
from jobledger.schemas.times import zone_named

Seconds = Annotated[float, Meta(ge=0.1, le=86400)]


class JobcompKafka(KafkaAccess):
    topics: list[str] = []  # of finish and start events; absent: the cluster's name


class Settings(SourceSettings, tag="slurm"):
    cluster: Annotated[str, Meta(pattern=r"\A\w[\w.-]*\Z")] | None = None  # absent: the local one
    # A cluster has one completion feed.
    spool: Path | None = None
    jobcomp_log: Path | None = None
    jobcomp_kafka: JobcompKafka | None = None
    timezone: str | None = None  # of the controller, for `jobcomp_log`
    # Absent: on if the command is installed.
    sacct: bool | None = None
    squeue: bool | None = None
    bin: Path | None = None  # the folder of those commands; absent: on PATH
    sacct_interval: Seconds = 60
    squeue_interval: Seconds = 30
    timeout: Seconds = 120
    history_days: Annotated[float, Meta(ge=0, le=20_000)] = 7

    def __post_init__(self) -> None:
        if self.timezone:
            zone_named(self.timezone)
        self.cluster = self.cluster and self.cluster.lower()  # as Slurm does
        if self.jobcomp_kafka and not self.cluster:
            raise ValueError("`jobcomp_kafka` needs `cluster`, as clusters can share a topic")

    def paths(self) -> list[Path]:
        return [path for path in (self.spool, self.jobcomp_log) if path]
