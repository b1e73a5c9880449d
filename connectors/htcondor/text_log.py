"""Turns the events of a text log into facts."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import count, repeat
from typing import Final, NamedTuple

from jobledger.connectors.htcondor import events, text_ads, text_bodies
from jobledger.connectors.htcondor.clock import Clock
from jobledger.connectors.htcondor.events import CLOSING, OPENING, Laps
from jobledger.connectors.htcondor.job_ads import JobAds
from jobledger.connectors.htcondor.text_bodies import MINUTES_AND_SECONDS, line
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

# Event number, cluster.proc, date and hour, minutes and seconds, zone.
HEADING: Final = (
    rb"(\d\d\d) \((-?\d{1,10}\.-?\d{1,10})\.-?\d+\) "
    rb"((?:\d\d/\d\d|\d{4}-\d\d-\d\d)[ T]\d\d):(\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:?\d\d|) "
)
_EVENT_START: Final = re.compile(b"\n" + HEADING)
_END: Final = b"\n..."
_ENDING: Final = re.compile(rb"\n\.\.\.[ \t\r]*(?:\n|$)")
_ANY_HEADING: Final = re.compile(HEADING)
_WITHOUT_USER_TEXT: Final = (b"001", b"005", b"006", b"010", b"011", b"040")
_NUMBERS: Final = {b"%03d" % number: number for number in range(1000)}
_TRANSFERS: Final = {
    b"Entered queue to transfer in": (STAGING_IN, TRANSFER_QUEUED),
    b"Started transferring input f": (STAGING_IN, TRANSFER_STARTED),
    b"Finished transferring input ": (STAGING_IN, TRANSFER_DONE),
    b"Entered queue to transfer ou": (STAGING_OUT, TRANSFER_QUEUED),
    b"Started transferring output ": (STAGING_OUT, TRANSFER_STARTED),
    b"Finished transferring output": (STAGING_OUT, TRANSFER_DONE),
}
_LEADING_ZEROS: Final = re.compile(r"0(?<!\d0)0*(?=\d)")
_NODE: Final = re.compile(rb"^Node (\d{1,6}) ")
_MEMORY_USED: Final = re.compile(rb".*\n\s*(\d{1,12}) +- +MemoryUsage")


class Problem(NamedTuple):
    offset: int  # in the data
    reason: str
    excerpt: str
    at: int | None


class Parsed(NamedTuple):
    facts: dict[str, list[Fact]]
    events: int
    times: tuple[int, int] | None  # of the earliest and the latest event
    problems: list[Problem]


def boundary(data: bytes) -> int:
    end = len(data)
    while (start := data.rfind(_END, 0, end)) >= 0:
        if (match := _ENDING.match(data, start)) and match[0].endswith(b"\n"):
            return match.end()
        end = start
    return 0


def parse(
    data: bytes, clock: Clock, laps: Laps, ads: JobAds, *, marks_repeated_hour: bool
) -> Parsed:
    """With `marks_repeated_hour`, a time that the log cannot settle is left to other witnesses."""
    parts = _EVENT_START.split(b"\n" + data)
    parts[-1] = parts[-1].removesuffix(b"\n")
    offsets: list[int] | None = None
    problems: list[Problem] = []
    if not _is_tidy(data, parts):
        parts, offsets = _salvage(data, problems)
    events_read = len(parts) // 6 + len(problems)
    said, times, failures = _read_events(parts, clock, laps, ads, marks_repeated_hour)
    if failures:
        offsets = offsets or [match.start() for match in _EVENT_START.finditer(b"\n" + data)]
        problems += [_problem(data, offsets[index], why, at) for index, why, at in failures]
    if times:
        laps.prune(times[1])
    return Parsed(said, events_read, times, problems)


def _is_tidy(data: bytes, parts: list[bytes]) -> bool:
    """Whether each heading has its `...`, and nothing else is there."""
    bodies = parts[6::6]
    return (
        not parts[0]
        and all(map(bytes.endswith, bodies, repeat(_END)))
        # A torn event runs into the next one, whose heading then does not begin a line.
        and data.count(b".000) ") <= len(bodies)
        and data.count(b"\n...\n") <= len(bodies)
    )


def _salvage(data: bytes, problems: list[Problem]) -> tuple[list[bytes], list[int]]:
    """The whole events among torn ones and stray text, laid out as `split` would; with offsets."""
    parts, offsets = [b""], []
    start = 0
    for ending in [*_ENDING.finditer(data), None]:
        end = ending.start() if ending else len(data)
        headings = _headings(data, start, end)
        stray = data[start : headings[0].start() if headings else end]
        if stray.strip(b"\xef\xbb\xbf\0 \t\r\n\x1a"):
            reason = "this is not an event, or its heading is damaged"
            problems.append(_problem(data, start + len(stray) - len(stray.lstrip()), reason, None))
        for heading in headings:
            if heading is headings[-1] and ending:
                body = data[heading.end() : end].replace(b"\r", b"")
                parts += (*heading.groups(), body + _END)
                offsets.append(heading.start())
            else:
                problems.append(_problem(data, heading.start(), "the event is cut short", None))
        start = ending.end() if ending else end
    return parts, offsets


def _headings(data: bytes, start: int, end: int) -> list[re.Match[bytes]]:
    """Within a line, a heading counts only where no user could have written an imitation."""
    headings: list[re.Match[bytes]] = []
    for match in _ANY_HEADING.finditer(data, start, end):
        line_start = data.rfind(b"\n", max(start, match.start() - 1000), match.start()) + 1
        if (
            not headings
            or data[match.start() - 1] in b"\n\0"
            or headings[-1][1] in _WITHOUT_USER_TEXT
            or (not line_start and match.start() - headings[-1].start() < 1000)
        ):
            headings.append(match)
    return headings


def _problem(data: bytes, offset: int, reason: str, at: int | None) -> Problem:
    # Only the heading is quoted: the rest can hold a job's arguments or attributes.
    heading = re.match(rb"[\d (.)/:TZ-]*", data[offset : offset + 60])
    return Problem(offset, reason, heading[0].decode().strip() if heading else "", at)


def _job_ids(padded: list[bytes]) -> list[str]:
    """Those with a minus are no jobs: the log's header, and a cluster's own events."""
    return _LEADING_ZEROS.sub("", b" ".join(padded).decode()).split()


def _read_events(
    parts: list[bytes], clock: Clock, laps: Laps, ads: JobAds, marks_repeated_hour: bool
) -> tuple[dict[str, list[Fact]], tuple[int, int] | None, list[tuple[int, str, int | None]]]:
    said: defaultdict[str, list[Fact]] = defaultdict(list)
    failures: list[tuple[int, str, int | None]] = []
    times: list[int] = []
    recent = laps.recent
    hour_text = zone_text = None
    hour, hour_start = datetime.min, None
    at, shift = clock.previous, 0
    for index, number, job, date_and_hour, rest, zone, body in zip(
        count(), map(_NUMBERS.__getitem__, parts[1::6]), _job_ids(parts[2::6]),
        parts[3::6], parts[4::6], parts[5::6], parts[6::6],
    ):  # fmt: skip
        if number == 8 or "-" in job:
            continue
        try:
            if date_and_hour != hour_text or zone is not zone_text:
                clock.previous, hour_text, shift = at, None, 0
                hour = clock.wall_hour(date_and_hour)
                hour_start = clock.hour_start(hour, zone)
                hour_text, zone_text = date_and_hour, zone
            if hour_start is None:
                clock.previous = at
                at, shift = clock.settle(hour + timedelta(milliseconds=MINUTES_AND_SECONDS[rest]))
            else:
                at = hour_start + MINUTES_AND_SECONDS[rest]
        except ValueError, KeyError:
            failures.append((index, "its date or time does not exist", at))
            continue
        lap = 0
        if job in recent:
            opens = number in OPENING or (number == 40 and b" input " in body[:35])
            lap = laps.lap(job, at, opens=opens)
        new = [] if shift and marks_repeated_hour else said[job]
        try:
            if number == 28:
                new += ads.read(job, at, lap, text_ads.values(body), text_ads.decode)
            elif number == 40:
                kind, step = _TRANSFERS[body[:28]]
                if kind == STAGING_OUT:
                    new.append((at, lap, kind, step))
                else:
                    host = text_bodies.host_in(body) if step == TRANSFER_STARTED else None
                    new.append((at, lap, kind, step, host))
            elif number == 6:
                match = _MEMORY_USED.match(body)
                new.append((at, lap, ALIVE, match and int(match[1])))
            elif number == 1:
                new.append(executing := (at, lap, EXECUTING, *text_bodies.allocation(body)))
                if executing[3] is None:
                    new += events.routed(at, lap, line(body, 0).partition(":")[2].strip())
            elif number == 0:
                new.append((at, 0, SUBMITTED, LOGGED))
                if body.count(b"\n") > 1:
                    new += ads.read_notes(job, at, text_bodies.submit_notes(body))
            elif number == 5:
                code = text_bodies.exit_code(body)
                new += events.terminated(at, lap, code, text_bodies.usage(body))
            else:
                new += _less_common(number, at, lap, body)
                if number in CLOSING:
                    laps.note_close(job, at, lap)
        except (ValueError, LookupError, TypeError) as error:
            reason = str(error) if type(error) is ValueError else "its text is not understood"
            failures.append((index, reason, at))
            continue
        times.append(at)
        if shift and marks_repeated_hour:
            said[job] += events.in_repeated_hour(new, at, shift)
            ads.forget(job)
    clock.previous = at
    by_job = {job: found for job, found in said.items() if found}
    return by_job, (min(times), max(times)) if times else None, failures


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
