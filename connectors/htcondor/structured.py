"""ClassAds written as JSON or XML: events, and what `condor_history` prints."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, BinaryIO, Final
from xml.etree.ElementTree import Element, ParseError, fromstring

import orjson

from jobledger.connectors.following import CHUNK_BYTES, MAX_RECORD_BYTES

# An ad with its offset in the data; None for what is torn or is no ad.
type Record = tuple[int, dict[str, Any] | None]

_PADDING: Final = b"\xef\xbb\xbf\0 \t\r\n\x1a"
# A writer that died in mid-line leaves the next record's first line joined to its own last.
_JSON_START: Final = re.compile(rb'(?m)^\{|(?<!": )(?<![ \n])\{\r?$')
_XML_START: Final = re.compile(rb'(?m)^<c>|(?<![ \n])(?<!">)<c>\r?$')
_JSON_END: Final = re.compile(rb"(?m)^(?:\}|\{.*\})[ \t\r]*\n")
_XML_END: Final = re.compile(rb"(?m)^</c>[ \t\r]*\n")
_XML_FRAME: Final = re.compile(rb"<\?xml.*?>|<!DOCTYPE.*?>|</?(?:classads|eventlog)>")
_BETWEEN_ADS: Final = re.compile(r"[\s,\[\]\0\x1a]*")
_NEXT_AD: Final = re.compile(r"\n[ \t,]*\{")
_decode_one = json.JSONDecoder().raw_decode


def is_json(head: bytes) -> bool:
    return head.lstrip(_PADDING)[:1] in (b"{", b"[")


def is_xml(head: bytes) -> bool:
    return head.lstrip(_PADDING).startswith((b"<c>", b"<?xml", b"<classads"))


def json_boundary(data: bytes) -> int:
    return _after_last(_JSON_END, data)


def xml_boundary(data: bytes) -> int:
    return _after_last(_XML_END, data)


def _after_last(ending: re.Pattern[bytes], data: bytes) -> int:
    for start in (max(0, len(data) - 8192), 0):
        if ends := [match.end() for match in ending.finditer(data, start)]:
            return ends[-1]
    return 0


def tidy_json(data: bytes) -> list[dict[str, Any]] | None:
    """All the records at once, unless one is damaged."""
    with suppress(orjson.JSONDecodeError):
        records = orjson.loads(b"[%s]" % data.replace(b"}\n{", b"},{"))
        if set(map(type, records)) == {dict}:
            return list(records)
    return None


def json_records(data: bytes) -> Iterator[Record]:
    for offset, text in _pieces(_JSON_START, data):
        end = _JSON_END.search(text + b"\n")
        try:
            record = orjson.loads(text[: end.end() if end else None])
        except orjson.JSONDecodeError:
            record = None
        yield offset, record if isinstance(record, dict) else None
        if end and text[end.end() :].strip(_PADDING):
            yield offset + end.end(), None


def xml_records(data: bytes) -> Iterator[Record]:
    for offset, text in _pieces(_XML_START, data):
        if not _XML_FRAME.sub(b"", text).strip(_PADDING):
            continue
        ad, end, rest = text.rpartition(b"</c>")
        record = None
        # A piece that begins with its element can declare no entities.
        if ad.startswith(b"<c>"):
            with suppress(ParseError, ValueError, RecursionError):
                record = _xml_value(fromstring((ad + end).decode(errors="replace")))
        yield offset, record
        if end and _XML_FRAME.sub(b"", rest).strip(_PADDING):
            yield offset + len(ad + end), None


def _pieces(start: re.Pattern[bytes], data: bytes) -> Iterator[tuple[int, bytes]]:
    edges = [0, *(match.start() for match in start.finditer(data)), len(data)]
    for begin, end in pairwise(edges):
        if text := data[begin:end].strip(_PADDING):
            yield begin, text


def _xml_value(element: Element) -> Any:
    text = element.text or ""
    match element.tag:
        case "c":
            return {it.get("n", ""): _xml_value(it[0]) for it in element if len(it)}
        case "s":
            return text
        case "i":
            return int(text)
        case "r":
            return float(text)
        case "b":
            return element.get("v") == "t"
        case "e":
            return f"/Expr({text})/"
    return None


def json_array(file: BinaryIO) -> Iterator[Record]:
    """The objects of an array of any size and layout, or of one per line. Offsets count
    characters."""
    read = codecs.getreader("utf-8-sig")(file, "replace").read
    text, base, at, has_more = "", 0, 0, True
    while True:
        if has_more and len(text) - at < MAX_RECORD_BYTES:
            block = read(CHUNK_BYTES + MAX_RECORD_BYTES)
            text, base, at, has_more = text[at:] + block, base + at, 0, bool(block)
            continue
        start = _BETWEEN_ADS.match(text, at).end()  # type: ignore[union-attr]
        if start == len(text):
            if not has_more:
                return
            at = start
            continue
        try:
            record, at = _decode_one(text, start)
        except ValueError, RecursionError:
            following = _NEXT_AD.search(text, start)
            record, at = None, following.end() - 1 if following else len(text)
        yield base + start, record if isinstance(record, dict) else None
