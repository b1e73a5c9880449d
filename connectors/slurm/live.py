"""Slurm streams for `run` and `connect`."""

import logging
import os
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Final

from jobledger.connectors.base import Context, InputFile, Position, Stream
from jobledger.connectors.following import MAX_RECORD_BYTES, Follower
from jobledger.connectors.slurm import commands, filetxt, hook
from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import Collector
from jobledger.connectors.slurm.record import Record
from jobledger.connectors.slurm.sacct_polling import RecheckStream, SacctStream
from jobledger.connectors.slurm.settings import Settings
from jobledger.connectors.slurm.squeue import SqueueStream
from jobledger.schemas.batch import Batch, Gap
from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import zone_named

FILES_PER_BATCH: Final = 5000
LONGEST_WRITE: Final = 600  # seconds; an older file that the hook has not finished never will be

log = logging.getLogger(__name__)


def streams(settings: Settings, context: Context) -> list[Stream]:
    has_sacct, has_squeue = (_is_on(settings, command) for command in ("sacct", "squeue"))
    found: list[Stream] = []
    if settings.spool:
        found.append(SpoolStream(settings, settings.spool))
    if settings.jobcomp_log:
        found.append(LogStream(settings, settings.jobcomp_log, context, has_sacct=has_sacct))
    if settings.jobcomp_kafka:
        from jobledger.connectors.slurm.kafka import KafkaStream  # aiokafka is slow to import

        found.append(KafkaStream(settings, settings.jobcomp_kafka, context, has_sacct=has_sacct))
    if has_sacct:
        found += [SacctStream(settings, lists_queue=not has_squeue), RecheckStream(settings)]
    if has_squeue:
        found.append(SqueueStream(settings))
    if not found:
        raise UsageError(
            f"source {settings.name!r} has nothing to read: give it `spool`, `jobcomp_log` or"
            " `jobcomp_kafka`, or set `bin` to the folder of sacct and squeue"
        )
    return found


def _is_on(settings: Settings, command: str) -> bool:
    choice: bool | None = getattr(settings, command)
    if choice is None and not settings.bin and not commands.path_of(settings, command):
        log.warning("%s: %s is not installed, and so is not polled", settings.name, command)
        return False
    return choice is not False


class SpoolStream:
    """The spool is its own position: a file is deleted once its facts are durable."""

    name = "spool"
    interval = 0.2

    def __init__(self, settings: Settings, spool: Path) -> None:
        self._settings, self._spool = settings, spool
        self._foreign: set[str] = set()  # files of other clusters stay where they are

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        listed = {name for name in os.listdir(self._spool) if name.endswith(hook.SUFFIX)}
        self._foreign &= listed
        names = iter(sorted(listed - self._foreign))
        while some := list(islice(names, FILES_PER_BATCH)):
            collector, done = Collector(self.name), []
            for path in (self._spool / name for name in some):
                is_old = path.stat().st_mtime < time.time() - LONGEST_WRITE
                data = InputFile(path, path.name).head(MAX_RECORD_BYTES)
                if not (data.endswith(hook.LAST) or is_old):
                    continue
                collector.add(item := hook.read(data, str(path)))
                own = self._settings.cluster
                if own and isinstance(item, Record) and item.cluster not in ("", own):
                    self._foreign.add(path.name)
                else:
                    done.append(path)
            yield collector.take_for(self._settings), position
            for path in done:
                path.unlink(missing_ok=True)


class LogStream:
    name = "jobcomp-log"
    interval = 0.2

    def __init__(
        self, settings: Settings, path: Path, context: Context, *, has_sacct: bool
    ) -> None:
        self._settings, self._has_sacct = settings, has_sacct
        self._follower = Follower(path, filetxt.FRAMING)
        zone = zone_named(settings.timezone) if settings.timezone else None
        self._clock = Clock(zone, context.zone)

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        reader = filetxt.Log(self._clock, position.get("latest", 0))
        for chunk, place in self._follower.read(position.get("place", {})):
            collector, before = Collector(self.name), reader.latest
            for item in reader.read(chunk.data, chunk.file.name, chunk.offset):
                if not (self._has_sacct and isinstance(item, Record) and self._is_ambiguous(item)):
                    collector.add(item)
            batch = collector.take_for(self._settings)
            batch.notes += [it.replace("--timezone", "`timezone`") for it in self._clock.notes]
            if chunk.may_follow_gap and before and not self._has_sacct:
                reason = "the jobcomp log was truncated or replaced, and jobs may be missing"
                batch.gaps.append(Gap(self.name, before, max(before, reader.latest), reason))
            yield batch, {"place": place, "latest": reader.latest}

    def _is_ambiguous(self, record: Record) -> bool:
        """In the hour that clocks repeat, a wrong guess would be a second run beside sacct's."""
        times = (record.submit, record.start, record.end)
        return any(self._clock.is_repeated(at) for at in times if at)
