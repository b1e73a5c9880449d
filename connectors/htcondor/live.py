"""HTCondor streams for `run` and `connect`."""

from collections.abc import Iterator
from typing import Final

from jobledger.connectors.base import Context, Position, Stream
from jobledger.connectors.following import Chunk, Follower
from jobledger.connectors.htcondor import log_head
from jobledger.connectors.htcondor.clock import choose_zones
from jobledger.connectors.htcondor.event_log import FRAMING, STREAM, EventLog, Zones
from jobledger.connectors.htcondor.events import SCHEDULER
from jobledger.connectors.htcondor.settings import Settings
from jobledger.schemas.batch import Batch
from jobledger.schemas.times import now_ms, zone_named

HEARTBEAT_INTERVAL: Final = 2000
# A log that has been silent for longer may no longer be written, so it proves nothing about now.
LONGEST_SILENCE: Final = 24 * 3_600_000


def streams(settings: Settings, context: Context) -> list[Stream]:
    return [EventLogStream(settings, context)]


class EventLogStream:
    name = STREAM
    interval = 0.1

    def __init__(self, settings: Settings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._follower = Follower(settings.event_log, FRAMING)
        self._zones: tuple[str, Zones] | None = None
        self._next_heartbeat = 0
        self._vouched_until = 0

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        now = now_ms()  # before reading: all that was written until now will be read
        log = EventLog(self._settings.name, None, position.get("log"))
        for chunk, place in self._follower.read(position.get("place", {})):
            batch = log.read(chunk, self._zones_of(chunk))
            batch.identity = log_head.access_point(chunk.data)
            position = {"place": place, "log": log.saved()}
            yield batch, position
        if log.latest is None or now < self._next_heartbeat:
            return
        is_live = not self._context.once and now - log.latest <= LONGEST_SILENCE
        until = max(log.latest, now if is_live else 0)
        if until != self._vouched_until:
            yield Batch(self._settings.name, SCHEDULER, coverage=log.coverage(until)), position
            self._vouched_until, self._next_heartbeat = until, now + HEARTBEAT_INTERVAL

    def _zones_of(self, chunk: Chunk) -> Zones:
        if self._zones is None or self._zones[0] != chunk.identity:
            stated = zone_named(self._settings.timezone) if self._settings.timezone else None
            shown = [offset] if (offset := log_head.utc_offset(chunk.head)) else []
            self._zones = chunk.identity, Zones(*choose_zones(stated, self._context.zone, shown))
        return self._zones[1]
