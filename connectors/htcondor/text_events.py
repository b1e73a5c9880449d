"""Cuts a text log into its events, and finds those that are torn."""

import re
from typing import Final, NamedTuple

_ID: Final = rb"\((-?\d{1,10})\.(-?\d{1,10})\.-?\d+"
_TIME: Final = (
    rb"\) ((?:\d\d/\d\d|\d{4}-\d\d-\d\d)[ T]\d\d):(\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:?\d\d|) "
)
# Event number, cluster, proc, date and hour, minutes and seconds, zone.
HEADING: Final = rb"(\d\d\d) " + _ID + _TIME
_match_id: Final = re.compile(b" " + _ID).fullmatch
_match_time: Final = re.compile(_TIME).match
_ANY_HEADING: Final = re.compile(HEADING)
_END: Final = b"\n...\n"
_ENDING: Final = re.compile(rb"\n\.\.\.[ \t\r]*(?:\n|$)")
_WITHOUT_USER_TEXT: Final = (b"001", b"005", b"006", b"010", b"011", b"040")
_NUMBERS: Final = {b"%03d" % number: number for number in range(1000)}
_MAX_REMEMBERED: Final = 50_000

type Stamp = tuple[bytes, ...]  # date and hour, minutes and seconds, zone
# Number, job, stamp and the text after that. Events of one moment share their stamp.
type Event = tuple[int, str, Stamp, bytes]

_jobs: Final[dict[bytes, str]] = {}


class Problem(NamedTuple):
    offset: int  # in the data
    reason: str
    excerpt: str
    at: int | None


def boundary(data: bytes) -> int:
    end = len(data)
    while (start := data.rfind(b"\n...", 0, end)) >= 0:
        if (match := _ENDING.match(data, start)) and match[0].endswith(b"\n"):
            return match.end()
        end = start
    return 0


def tidy_events(data: bytes) -> list[Event] | None:
    """None unless each heading has its `...`, and nothing else is there."""
    texts = data.split(_END)
    if texts.pop() or not (events := _events(texts)):
        return None
    # A torn event runs into the next one, so there are more dates than endings.
    months = {hour[: -len("-31 23")] for hour in {stamp[0] for _, _, stamp, _ in events}}
    if len(months) > 1 or data.count(b") " + months.pop()) != len(events):
        return None
    return None if _ANY_HEADING.search(texts[-1], 1) else events  # it can be of the next month


def salvage(data: bytes, problems: list[Problem]) -> tuple[list[Event], list[int]]:
    """The whole events among torn ones and stray text, and their offsets."""
    texts, offsets = [], []
    start = 0
    for ending in [*_ENDING.finditer(data), None]:
        end = ending.start() if ending else len(data)
        headings = _headings(data, start, end)
        stray = data[start : headings[0].start() if headings else end]
        if stray.strip(b"\xef\xbb\xbf\0 \t\r\n\x1a"):
            reason = "this is not an event, or its heading is damaged"
            problems.append(problem(data, start + len(stray) - len(stray.lstrip()), reason, None))
        for heading in headings:
            if heading is headings[-1] and ending:
                texts.append(data[heading.start() : end].replace(b"\r", b""))
                offsets.append(heading.start())
            else:
                problems.append(problem(data, heading.start(), "the event is cut short", None))
        start = ending.end() if ending else end
    return _events(texts), offsets


def problem(data: bytes, offset: int, reason: str, at: int | None) -> Problem:
    # Only the heading is quoted: the rest can hold a job's arguments or attributes.
    heading = re.match(rb"[\d (.)/:TZ-]*", data[offset : offset + 60])
    return Problem(offset, reason, heading[0].decode().strip() if heading else "", at)


def _events(texts: list[bytes]) -> list[Event]:
    """Empty unless each text begins with a heading."""
    events: list[Event] = []
    time_text, id_end, time_end = b")", 0, 0
    stamp: Stamp = ()
    for text in texts:
        # Most events have the time of the one before, in the same place.
        if text[id_end:time_end] != time_text:
            id_end = text.find(b")")
            if not (match := _match_time(text, id_end)):
                return []
            time_text, stamp, time_end = match[0], match.groups(), match.end()
        number = _NUMBERS.get(text[:3])
        padded = text[3:id_end]
        job = _jobs.get(padded) or _job(padded)
        if number is None or job is None:
            return []
        events.append((number, job, stamp, text[time_end:]))
    return events


def _job(padded: bytes) -> str | None:
    """Empty where it has a minus: the log's header, and a cluster's own events."""
    if not (match := _match_id(padded)):
        return None
    if len(_jobs) >= _MAX_REMEMBERED:
        _jobs.clear()
    cluster, proc = match.groups()
    job = _jobs[padded] = "" if b"-" in cluster + proc else f"{int(cluster)}.{int(proc)}"
    return job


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
