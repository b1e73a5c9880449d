"""Picks the job attributes out of a text log's 028 events.

A log has few lists of names. One pattern for a whole list is five times as quick as going through
its lines.
"""

import re
from collections import defaultdict
from typing import Any, Final

from jobledger.connectors.htcondor.job_ads import ATTRIBUTES
from jobledger.connectors.htcondor.text_bodies import literal, text

_WANTED: Final = [name.encode() for name in ATTRIBUTES]
_LINE: Final = re.compile(rb"\n(\w+ = |)(.*)")
# Bounds on the time spent making and trying patterns.
_MAX_LINES: Final = 200
_MAX_OF_ONE_LENGTH: Final = 24

_patterns: Final[defaultdict[int, list[tuple[re.Pattern[bytes], list[int]]]]] = defaultdict(list)


def values(body: bytes) -> tuple[bytes, ...]:
    """The text of each of ATTRIBUTES; empty where it is absent."""
    length = body.count(b"\n")
    for pattern, groups in _patterns.get(length, ()):
        if match := pattern.match(body):
            return match.group(*groups)
    lines = _LINE.findall(body)
    if length <= _MAX_LINES and len(_patterns[length]) < _MAX_OF_ONE_LENGTH:
        _patterns[length].append(_pattern_of([start for start, _ in lines]))
    by_name = {_name(start): value for start, value in lines}
    return tuple(by_name.get(name, b"") for name in _WANTED)


def decode(value: bytes) -> Any:
    if value.isdigit():
        return int(value)
    return literal(text(value).strip()) if value else None


def _name(start: bytes) -> bytes:
    return start.removesuffix(b" = ").lower()


def _pattern_of(starts: list[bytes]) -> tuple[re.Pattern[bytes], list[int]]:
    """It matches the bodies whose lines start alike. With it, the group of each attribute."""
    pattern = b"().*+"
    groups: dict[bytes, int] = {}
    for start in starts:
        pattern += b"\n" + (start or rb"(?!\w+ = )")
        if _name(start) in _WANTED:
            groups[_name(start)] = max(groups.values(), default=1) + 1
            pattern += b"(.*+)"
        else:
            pattern += b".*+"
    return re.compile(pattern), [groups.get(name, 1) for name in _WANTED]
