"""HTCondor streams for `run` and `connect`."""

import logging
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

from jobledger.connectors.base import Context, Position, Stream
from jobledger.connectors.following import Chunk, Follower
from jobledger.connectors.htcondor import log_head
from jobledger.connectors.htcondor.clock import choose_zones
from jobledger.connectors.htcondor.event_log import (
    FRAMING,
    LONGEST_SILENCE,
    STREAM,
    EventLog,
    Zones,
)
from jobledger.connectors.htcondor.events import SCHEDULER
from jobledger.connectors.htcondor.folders import FolderStream, UserLogStream, read_ads
from jobledger.connectors.htcondor.history.tailing import HistoryStream
from jobledger.connectors.htcondor.schedd.local import LocalSchedd, list_queue, local_schedd
from jobledger.connectors.htcondor.schedd.queue import QueueStream, Sightings
from jobledger.connectors.htcondor.settings import Settings
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.times import now_ms, zone_named

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL: Final = 2000


def streams(settings: Settings, context: Context) -> list[Stream]:
    name, schedd = settings.name, schedd_of(settings)
    sightings = Sightings() if settings.event_log and schedd.address_file else None
    found: list[Stream] = []
    if settings.event_log:
        found.append(EventLogStream(settings, context, sightings))
    if settings.user_logs:
        zones_of, is_only = ZoneChoice(settings, context).zones_of, not settings.event_log
        logs = settings.user_logs
        found.append(UserLogStream(name, logs, zones_of, is_only_log=is_only, once=context.once))
    if schedd.history:
        found.append(HistoryStream(name, "history", schedd.history))
    if schedd.epoch_history:
        found.append(HistoryStream(name, "epoch-history", schedd.epoch_history))
    if folders := settings.history_folders:
        found.append(FolderStream(name, "history-folders", folders, partial(read_ads, name)))
    if schedd.address_file:
        ask, interval = partial(list_queue, schedd.address_file), settings.schedd_interval
        found.append(QueueStream(name, ask, interval, sightings, once=context.once))
    return found


def schedd_of(settings: Settings) -> LocalSchedd:
    """What the source names, completed from this host's HTCondor config if the log is its own."""
    named = LocalSchedd(
        settings.event_log, settings.schedd_address_file, settings.history, settings.epoch_history
    )
    if not (settings.schedd and settings.event_log) or settings.schedd_address_file:
        return named
    try:
        local = local_schedd()
    except UnavailableError as error:
        logger.warning("%s: this host's HTCondor config cannot be read: %s", settings.name, error)
        return named
    if not (local and local.event_log) or local.event_log.resolve() != settings.event_log.resolve():
        return named
    return named._replace(
        address_file=local.address_file,
        history=settings.history or _if_readable(local.history),
        epoch_history=settings.epoch_history or _if_readable(local.epoch_history),
    )


def _if_readable(path: Path | None) -> Path | None:
    if path is None or not os.access(path.parent, os.R_OK | os.X_OK):
        return None
    return path if os.access(path, os.R_OK) or not path.exists() else None


class ZoneChoice:
    def __init__(self, settings: Settings, context: Context) -> None:
        self._stated = zone_named(settings.timezone) if settings.timezone else None
        self._usual = context.zone
        self._latest: tuple[str, Zones] | None = None

    def zones_of(self, chunk: Chunk) -> Zones:
        if self._latest is None or self._latest[0] != chunk.identity:
            shown = [offset] if (offset := log_head.utc_offset(chunk.head)) else []
            self._latest = chunk.identity, Zones(*choose_zones(self._stated, self._usual, shown))
        return self._latest[1]


class EventLogStream:
    name = STREAM
    interval = 0.1

    def __init__(
        self, settings: Settings, context: Context, sightings: Sightings | None = None
    ) -> None:
        assert settings.event_log
        self._source, self._once, self._sightings = settings.name, context.once, sightings
        self._follower = Follower(settings.event_log, FRAMING)
        self._zones_of = ZoneChoice(settings, context).zones_of
        self._next_heartbeat = 0
        self._vouched_until = 0

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        now = now_ms()  # before reading: all that was written until now will be read
        log = EventLog(self._source, None, position.get("log"))
        try:
            for chunk, place in self._follower.read(position.get("place", {})):
                batch = log.read(chunk, self._zones_of(chunk))
                batch.identity = log_head.access_point(chunk.data)
                position = {"place": place, "log": log.saved()}
                if self._sightings:
                    self._sightings.note(batch.facts)
                yield batch, position
            if self._sightings:
                self._sightings.read_until = now
        finally:
            if self._sightings:
                self._sightings.has_paused.set()
        if log.latest is None or now < self._next_heartbeat:
            return
        is_live = not self._once and now - log.latest <= LONGEST_SILENCE
        until = max(log.latest, now if is_live else 0)
        if until != self._vouched_until:
            yield Batch(self._source, SCHEDULER, coverage=log.coverage(until)), position
            self._vouched_until, self._next_heartbeat = until, now + HEARTBEAT_INTERVAL
