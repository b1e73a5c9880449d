"""Turns the events of a text log into facts."""

import re
from typing import Final, NamedTuple

from jobledger.connectors.htcondor import events, text_ads, text_bodies, text_events
from jobledger.connectors.htcondor.clock import Clock
from jobledger.connectors.htcondor.events import CLOSING, OPENING, Laps
from jobledger.connectors.htcondor.job_ads import JobAds
from jobledger.connectors.htcondor.text_bodies import host_in, line
from jobledger.connectors.htcondor.text_events import Event, Problem, Stamp
from jobledger.schemas.facts import (
    ALIVE,
    EXECUTING,
    LOGGED,
    STAGING_IN,
    STAGING_OUT,
    SUBMITTED,
    TRANSFER_DONE,
    TRANSFER_QUEUED,
    TRANSFER_STARTED,
    Fact,
)

_TRANSFERS: Final = {
    b"Entered queue to transfer in": (STAGING_IN, TRANSFER_QUEUED),
    b"Started transferring input f": (STAGING_IN, TRANSFER_STARTED),
    b"Finished transferring input ": (STAGING_IN, TRANSFER_DONE),
    b"Entered queue to transfer ou": (STAGING_OUT, TRANSFER_QUEUED),
    b"Started transferring output ": (STAGING_OUT, TRANSFER_STARTED),
    b"Finished transferring output": (STAGING_OUT, TRANSFER_DONE),
}
_NODE: Final = re.compile(rb"^Node (\d{1,6}) ")


class Parsed(NamedTuple):
    facts: dict[str, list[Fact]]
    events: int
    times: tuple[int, int] | None  # of the earliest and the latest event
    problems: list[Problem]


def parse(
    data: bytes, clock: Clock, laps: Laps, ads: JobAds, *, marks_repeated_hour: bool
) -> Parsed:
    """With `marks_repeated_hour`, a time that the log cannot settle is left to other witnesses."""
    offsets: list[int] = []
    problems: list[Problem] = []
    found = text_events.tidy_events(data)
    if found is None:
        found, offsets = text_events.salvage(data, problems)
    events_read = len(found) + len(problems)
    said, times, failures = _read_events(found, clock, laps, ads, marks_repeated_hour)
    if failures:
        offsets = offsets or text_events.salvage(data, [])[1]
        problems += [text_events.problem(data, offsets[it], why, at) for it, why, at in failures]
    if times:
        laps.prune(times[1])
    return Parsed(said, events_read, times, problems)


def _read_events(
    found: list[Event], clock: Clock, laps: Laps, ads: JobAds, marks_repeated_hour: bool
) -> tuple[dict[str, list[Fact]], tuple[int, int] | None, list[tuple[int, str, int | None]]]:
    said: dict[str, list[Fact]] = {}
    failures: list[tuple[int, str, int | None]] = []
    earliest = latest = 0
    recent = laps.recent
    last_stamp: Stamp = ()
    at = shift = 0
    for index, (number, job, stamp, body) in enumerate(found):
        if number == 8 or not job:
            continue
        if stamp is not last_stamp:
            try:
                at, shift = clock.read_parts(stamp[0], stamp[1], stamp[2])
            except ValueError as error:
                failures.append((index, str(error), clock.previous))
                continue
            last_stamp = stamp
        lap = 0
        if job in recent:
            opens = number in OPENING or (number == 40 and b" input " in body[:35])
            lap = laps.lap(job, at, opens=opens)
        try:
            new = _facts(number, job, at, lap, body, ads)
        except (ValueError, LookupError, TypeError) as error:
            reason = str(error) if type(error) is ValueError else "its text is not understood"
            failures.append((index, reason, at))
            continue
        if number in CLOSING:
            laps.note_close(job, at, lap)
        earliest, latest = min(earliest or at, at), max(latest, at)
        if shift and marks_repeated_hour:
            new = events.in_repeated_hour(new, at, shift)
            ads.forget(job)
        if new and (earlier := said.setdefault(job, new)) is not new:
            earlier += new
    return said, (earliest, latest) if latest else None, failures


def _facts(number: int, job: str, at: int, lap: int, body: bytes, ads: JobAds) -> list[Fact]:
    if number == 28:
        return ads.read(job, at, lap, text_ads.values(body), text_ads.decode)
    if number == 40:
        kind, step = _TRANSFERS[body[:28]]
        if kind == STAGING_OUT:
            return [(at, lap, kind, step)]
        return [(at, lap, kind, step, host_in(body) if step == TRANSFER_STARTED else None)]
    if number == 6:
        return [(at, lap, ALIVE, text_bodies.memory_used(body))]
    if number == 1:
        host, cores, gpus, memory_mb = text_bodies.allocation(body)
        said: list[Fact] = [(at, lap, EXECUTING, host, cores, gpus, memory_mb)]
        if host is None:
            said += events.routed(at, lap, line(body, 0).partition(":")[2].strip())
        return said
    if number == 0:
        said = [(at, 0, SUBMITTED, LOGGED)]
        if b"\n" in body:
            said += ads.read_notes(job, at, text_bodies.submit_notes(body))
        return said
    if number == 5:
        return events.terminated(at, lap, text_bodies.exit_code(body), text_bodies.usage(body))
    return _less_common(number, at, lap, body)


def _less_common(number: int, at: int, lap: int, body: bytes) -> list[Fact]:
    match number:
        case 4:
            is_requeue = "was requeued" in line(body, 1)
            reason = line(body.partition(b"Reason: ")[2], 0)
            return events.evicted(at, lap, is_requeue, reason, text_bodies.usage(body))
        case 14:
            node = int(_NODE.findall(body)[0])
            return events.node_started(at, lap, node, text_bodies.allocation(body))
        case 21:
            return events.remote_error(at, lap, body.startswith(b"Error"), line(body, 1))
        case 22:
            return events.disconnected(at, lap, line(body, 1))
    return events.without_details(number, at, lap)
