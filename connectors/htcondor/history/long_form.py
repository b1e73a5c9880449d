"""Ads as `Name = value` lines: the schedd's own files, and `condor_history -long`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import groupby
from typing import Any, Final

import msgspec

from jobledger.connectors.following import HEAD_BYTES
from jobledger.connectors.htcondor.history.ads import NAMES, Ad, ad_of, expression
from jobledger.connectors.htcondor.text_bodies import literal

_BANNER: Final = b"\n*** "
_BLANK_LINE: Final = re.compile(rb"\n[ \t\r]*\n")
_ASSIGNMENT: Final = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(.*)")
_KNOWN_ASSIGNMENT: Final = re.compile(
    rb"(?mi)^(?:\xef\xbb\xbf)?[ \t]*(ClusterId|GlobalJobId|QDate|JobStatus|JobStartDate)[ \t]*="
)
_EPOCH_BANNER: Final = re.compile(rb"([A-Z]+ )?.*RunInstanceId ?=.* CurrentTime ?= ?(\d{1,10})\b")
_CONSTANTS: Final = {"true": True, "false": False, "undefined": None, "error": None}
# Users spell these in their submit files, in any case.
_SET_BY_USERS: Final = ("Request", "Acc", "JobBatch")
_decode = msgspec.json.Decoder(Ad).decode


def _pattern(names: Iterable[str]) -> str:
    """Alternatives that share their beginnings, which `re` tries several times faster."""
    branches = []
    for letter, group in groupby(sorted(names), key=lambda name: name[:1]):
        rests = [name[1:] for name in group]
        branches.append(letter + (rests[0] if len(rests) == 1 else _pattern(rests)))
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


_wanted_lines = re.compile(
    (
        f"\n((?:{_pattern(f'{it} = ' for it in NAMES.values() if not it.startswith(_SET_BY_USERS))}"
        r"|R(?i:equest(?:[cg]pus = |memory = (?=\d+\n)))"
        r"|A(?i:cc(?:tgroup(?:user)?|ountinggroup)) = |JobBatchName = "
        r"|[a-z](?i:equest[cg]pus|cctgroup|ccountinggroup) = )(?!undefined\n).*)"
    ).encode()
).findall


def is_long_form(head: bytes) -> bool:
    return len({name.lower() for name in _KNOWN_ASSIGNMENT.findall(head)}) > 1


def has_banners(head: bytes) -> bool:
    return _BANNER in head


def file_identity(head: bytes) -> str | None:
    """From its first ad, or the beginning of a very long one."""
    end = head.find(_BANNER)
    if end < 0 and len(head) < HEAD_BYTES:
        return None
    return sha256(head[: end if end >= 0 else HEAD_BYTES]).hexdigest()[:32]


def after_last_banner(data: bytes) -> int:
    end = data.rfind(b"\n") + 1
    start = data.rfind(_BANNER, 0, max(0, end - 1))
    return 0 if start < 0 else data.index(b"\n", start + 1) + 1


def after_last_blank_line(data: bytes) -> int:
    start = max(data.rfind(b"\n\n"), data.rfind(b"\n\r\n"))
    return 0 if start < 0 else data.index(b"\n", start + 1) + 1


def ads(data: bytes, offset: int, *, needs_banner: bool) -> Iterator[tuple[int, Ad | str]]:
    """Each ad with its offset, or why it cannot be used."""
    end = 0
    if needs_banner:
        while (banner := data.find(_BANNER, max(0, end - 1))) >= 0:
            start, end = end, data.find(b"\n", banner + 1) + 1 or len(data)
            if banner > start:
                yield offset + start, _ad(data[start : banner + 1], data[banner + 5 : end])
        if _KNOWN_ASSIGNMENT.search(data, end) or b" = " in data[end:]:
            yield offset + end, "the ad is cut short"
        elif data[end:].strip(b"\0\x1a \t\r\n"):
            yield offset + end, "this is not an ad"
        return
    for text in _BLANK_LINE.split(data):
        start = data.find(text, end)
        end = start + len(text)
        if b"=" in text:  # else a title, such as condor_q prints
            yield offset + start, _ad(text + b"\n", b"")


def _ad(text: bytes, banner: bytes) -> Ad | str:
    if text.endswith(b"\r\n") or text.find(b"\r", 0, 200) >= 0:
        text = text.replace(b"\r", b"")
    lines = b',"'.join(_wanted_lines(b"\n" + text))
    ad = None
    # Most lines are JSON but for their punctuation. What is not, fails and is read in full.
    if b"\\" not in lines and lines.count(b"ClusterId = ") == 1:
        with suppress(ValueError):
            ad = _decode(b'{"%s}' % lines.replace(b" = ", b'":').replace(b"tGpus", b"tGPUs"))
    try:
        if ad is None:
            ad = ad_of(_attributes(text))
        if b"RunInstanceId" in banner and (match := _EPOCH_BANNER.match(banner)):
            ad.epoch_type = (match[1] or b"EPOCH").decode().strip()
            ad.epoch_written = ad.epoch_written or int(match[2])
    except ValueError as error:
        return str(error)
    return ad


def _attributes(text: bytes) -> dict[str, Any]:
    """Where a name is repeated, the last value counts."""
    assignments = _ASSIGNMENT.findall(text.decode("utf-8-sig", errors="replace"))
    ids = [value for name, value in assignments if name.lower() == "clusterid"]
    if len(ids) > 1:
        raise ValueError("several ads run together, with no banner or empty line between them")
    return {name.lower(): value_of(value.strip()) for name, value in assignments}


def value_of(text: str) -> Any:
    value = literal(text)
    return _CONSTANTS.get(text.lower(), expression(text)) if value is None else value
