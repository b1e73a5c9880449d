"""What the beginning of an event log tells: which file it is, whose, its year and its zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import islice
from typing import Any, Final, NamedTuple

from jobledger.connectors.base import InputFile
from jobledger.connectors.following import whole_records
from jobledger.connectors.htcondor import structured, structured_log, text_bodies, text_events
from jobledger.connectors.htcondor.clock import Clock, offset_shown
from jobledger.schemas.times import from_ms

_HEADING: Final = re.compile(rb"(?:^|\n|\xbf)" + text_events.HEADING + rb"(.*)")
_HEADER: Final = re.compile(
    rb"Global JobLog: ctime=(\d{1,10}) id=(\S*) sequence=(\d+) size=(\d+)(?: .*?\boffset=(\d+))?"
)
_SUBMIT_HOST: Final = re.compile(rb"(?m)^000 \(.{20,60} Job submitted from host: (<.*)")
_STRUCTURED_SUBMIT_HOST: Final = re.compile(rb'"SubmitHost"(?:: ?"<|><s>&lt;)([^"<]*)')
_YEARLESS_DATE: Final = re.compile(rb"\n\d\d\d \(\d+\.\d+\.\d+\) (\d\d/\d\d) ")


class Header(NamedTuple):
    """The 008 event with which each file of a global log begins."""

    created_at: int
    id: str
    sequence: int
    size: int  # 0 until the file is rotated
    offset: int  # bytes in all earlier files


def is_event_log(head: bytes) -> bool:
    if is_structured(head):
        return b'"EventTypeNumber"' in head
    return _HEADING.search(head) is not None


def is_structured(data: bytes) -> bool:
    start = data[:4096]
    return structured.is_xml(start) or (structured.is_json(start) and b'"' in start)


def boundary(data: bytes) -> int:
    end = 0
    while length := end_of_format(data[end:]):
        end += length
    return end


def end_of_format(data: bytes) -> int:
    """After the last whole event in the first one's format, which a site can change mid-file."""
    boundaries = [text_events.boundary, structured.json_boundary, structured.xml_boundary]
    if is_structured(data):
        boundaries.insert(0, boundaries.pop(2 if structured.is_xml(data) else 1))
    return next(filter(None, (of_format(data) for of_format in boundaries)), 0)


def _first_events(head: bytes) -> list[dict[str, Any]]:
    """Up to two whole ones, of a JSON or XML log."""
    whole = head[: boundary(head)]
    return list(islice(filter(None, (event for _, event in structured_log.records(whole))), 2))


def header_of(head: bytes) -> Header | None:
    if is_structured(head):
        first = _first_events(head)
        match = _HEADER.match(str(first[0].get("Info")).encode(errors="replace")) if first else None
    else:
        heading = _HEADING.search(head)
        match = _HEADER.match(heading[7]) if heading and heading[1] == b"008" else None
    if match is None:
        return None
    created, identity, sequence, size, offset = match.groups(b"0")
    if structured.is_json(head):
        # Rotation wipes a JSON header's id and sequence, and dates it anew.
        identity = _identity_of(first[1]).encode() if len(first) > 1 else b""
    return Header(
        int(created) * 1000, text_bodies.text(identity), int(sequence), int(size), int(offset)
    )


def file_identity(head: bytes) -> str | None:
    """The header's id, as its other bytes are rewritten at rotation; else the first event."""
    if is_structured(head):
        header, first = header_of(head), _first_events(head)
        return (header.id if header else first and _identity_of(first[0])) or None
    end = head.find(b"\n...")
    if end < 0:
        return None
    header = header_of(head)
    return header.id if header and header.id else sha256(head[:end]).hexdigest()[:32]


def _identity_of(event: dict[str, Any]) -> str:
    """Sorts by time."""
    return f"{event.get('EventTime')!s:.30}+{sha256(ascii(event).encode()).hexdigest()[:16]}"


def access_point(data: bytes) -> str | None:
    if is_structured(data):
        match = _STRUCTURED_SUBMIT_HOST.search(data)
        return text_bodies.host_in(b"<" + match[1].replace(b"&amp;", b"&")) if match else None
    match = _SUBMIT_HOST.search(data)
    return text_bodies.host_in(match[1]) if match else None


def utc_offset(head: bytes) -> tuple[int, timedelta] | None:
    """The writer's offset when the file was created, which is when its first event was written.
    The header's own time serves only until rotation replaces it."""
    header = header_of(head)
    if header is not None and is_structured(head):
        return _structured_offset(head, header)
    headings = _HEADING.finditer(head)
    if header is None or (header.size and not next(headings)):
        return None
    heading = next(headings, None)
    if heading is None or heading[6]:
        return None
    clock = Clock([UTC], "")
    clock.previous = header.created_at
    with suppress(ValueError, KeyError):
        rest = timedelta(milliseconds=text_bodies.MINUTES_AND_SECONDS[heading[5]])
        offset = offset_shown(clock.wall_hour(heading[4]) + rest, header.created_at)
        if offset is not None:
            return header.created_at, offset
    return None


def _structured_offset(head: bytes, header: Header) -> tuple[int, timedelta] | None:
    with suppress(ValueError, LookupError, TypeError):
        event = _first_events(head)[bool(header.size and header.sequence)]
        printed = datetime.fromisoformat(event["EventTime"])
        offset = None if printed.tzinfo else offset_shown(printed, header.created_at)
        if offset is not None:
            return header.created_at, offset
    return None


def lacks_year(head: bytes) -> bool:
    heading = None if is_structured(head) else _HEADING.search(head)
    return heading is not None and b"/" in heading[4]


def latest_first_year(file: InputFile) -> int:
    """The latest year in which the log can begin, and still end before the file was last saved."""
    days: list[bytes] = []
    with file.open() as stream:
        for _, data in whole_records(stream, text_events.boundary):
            for day in _YEARLESS_DATE.findall(b"\n" + data):
                if not days or day != days[-1]:
                    days.append(day)
    # The writer's clock can be up to 14 hours ahead of UTC.
    saved = from_ms(int(file.path.stat().st_mtime * 1000)) + timedelta(hours=14)
    readings = {year: _follow(days, year) for year in range(saved.year, saved.year - 30, -1)}
    allowed = [year for year, (_, last) in readings.items() if last <= saved.replace(tzinfo=None)]
    # 29 February rules out most years.
    return min(allowed or readings, key=lambda year: readings[year][0])


def _follow(days: list[bytes], first_year: int) -> tuple[int, datetime]:
    """How many of the days do not exist when read from that year on, and the last that does."""
    clock = Clock([UTC], "")
    clock.begin(None, first_year)
    impossible, last = 0, datetime.min
    for day in days:
        try:
            last = clock.wall_hour(day + b" 00")
            clock.previous = clock.hour_start(last, b"Z")
        except ValueError:
            impossible += 1
    return impossible, last
