"""Reads the files of one event log in order, keeping its clock and noticing what is missing."""

from dataclasses import dataclass
from datetime import tzinfo
from operator import itemgetter
from typing import Any, Final

from jobledger.connectors.following import Chunk, Framing
from jobledger.connectors.htcondor import log_head, structured_log, text_events, text_log
from jobledger.connectors.htcondor.clock import Clock
from jobledger.connectors.htcondor.events import SCHEDULER, Laps
from jobledger.connectors.htcondor.job_ads import JobAds
from jobledger.connectors.htcondor.log_head import Header
from jobledger.schemas.batch import Batch, Coverage, Gap, Reject
from jobledger.schemas.facts import FINISHED

STREAM: Final = "event-log"
# A log that has been silent for longer may no longer be written, so it proves nothing about now.
LONGEST_SILENCE: Final = 24 * 3_600_000
FRAMING: Final = Framing(log_head.file_identity, log_head.boundary)
_order = itemgetter(0, 1, 2)


@dataclass(frozen=True)
class Zones:
    possible: list[tzinfo]
    note: str | None  # to tell if a time needs them


class EventLog:
    def __init__(self, source: str, year: int | None, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {}
        self._source, self._year = source, year
        self._clock = Clock([], "")
        self._clock.previous = saved.get("previous")
        self._laps = Laps(saved.get("laps"))
        self._ads = JobAds()
        self._header = Header(*saved["header"]) if saved.get("header") else None
        self._bytes_read: int = saved.get("bytes_read", 0)
        self.covered_from: int | None = saved.get("covered_from")
        self.latest: int | None = saved.get("latest")

    def saved(self) -> dict[str, Any]:
        return {
            "previous": self._clock.previous,
            "laps": {job: [*state] for job, state in self._laps.recent.items()},
            "header": self._header and list(self._header),
            "bytes_read": self._bytes_read,
            "covered_from": self.covered_from,
            "latest": self.latest,
        }

    def coverage(self, until: int = 0) -> list[Coverage]:
        if self.covered_from is None or self.latest is None:
            return []
        return [Coverage(STREAM, self.covered_from, max(self.latest, until))]

    def read(self, chunk: Chunk, zones: Zones) -> Batch:
        batch = Batch(self._source, SCHEDULER)
        clock = self._clock
        clock.zones, clock.name = zones.possible, chunk.file.name
        if chunk.offset == 0:
            self._begin_file(chunk, batch)
        while 0 < (end := log_head.end_of_format(chunk.data)) < len(chunk.data):
            self._parse(chunk._replace(data=chunk.data[:end]), batch)
            chunk = chunk._replace(data=chunk.data[end:], offset=chunk.offset + end)
        self._parse(chunk, batch)
        if clock.reads_local_times and zones.note:
            batch.notes.append(zones.note)
        return batch

    def _parse(self, chunk: Chunk, batch: Batch) -> None:
        parse = structured_log.parse if _is_structured(chunk) else text_log.parse
        parsed = parse(
            chunk.data, self._clock, self._laps, self._ads, marks_repeated_hour=self._header is None
        )
        self._bytes_read = chunk.offset + len(chunk.data)
        if parsed.times:
            earliest, latest = parsed.times
            self.covered_from = earliest if self.covered_from is None else self.covered_from
            self.latest = max(latest, self.latest or 0)
        for job in batch.facts.keys() & parsed.facts.keys():
            parsed.facts[job][:0] = batch.facts[job]
        batch.facts = batch.facts | parsed.facts if batch.facts else parsed.facts
        batch.records += parsed.events
        for offset, reason, excerpt, at in parsed.problems:
            offset += chunk.offset
            origin, key = f"{chunk.file.name}:{offset}", f"{chunk.identity}:{offset}"
            batch.rejects.append(Reject(origin, reason, excerpt, at or self.latest, key))

    def _begin_file(self, chunk: Chunk, batch: Batch) -> None:
        header = log_head.header_of(chunk.head)
        if self.latest is not None and (reason := self._why_broken(header, chunk)):
            batch.coverage = self.coverage()
            end = max(header.created_at, self.latest) if header else self.latest
            batch.gaps.append(Gap(STREAM, self.latest, end, reason))
            self.covered_from = self.latest = None
        self._header = header
        if header is not None:
            is_dated_at_rotation = header.size and not header.sequence
            self._clock.begin(self._clock.previous if is_dated_at_rotation else header.created_at)
        elif log_head.lacks_year(chunk.head):
            year = self._year or log_head.latest_first_year(chunk.file)
            self._clock.begin(None, year)
            basis = "as --year says" if self._year else "the latest that the file's age allows"
            batch.notes.append(f"Dates with no year were read as beginning in {year}, {basis}.")
        else:
            self._clock.begin(None)

    def _why_broken(self, header: Header | None, chunk: Chunk) -> str | None:
        before = self._header
        # The sequence can begin again with nothing lost, so only a step forward is evidence.
        if before and header and header.sequence > before.sequence:
            missing = header.offset - before.offset - self._bytes_read
            if missing > 0 or header.sequence > before.sequence + 1:
                amount = f"{missing:,} bytes of " if missing > 0 else ""
                return f"rotation removed {amount}the event log before they were read"
            return None
        if chunk.may_follow_gap:
            return "the event log was truncated or replaced, and events may be missing"
        return None


def note_unfinished(unfinished: set[str], batch: Batch) -> None:
    for job, said in batch.facts.items():
        if max(said, key=_order)[2] == FINISHED:  # a 028 event can follow the end
            unfinished.discard(job)
        else:
            unfinished.add(job)


def _is_structured(chunk: Chunk) -> bool:
    """By its own text; by the file's if it begins with something damaged."""
    if log_head.is_structured(chunk.data):
        return True
    return log_head.is_structured(chunk.head) and not text_events.boundary(chunk.data)
