"""Spells records as APEL messages."""

import re
import string
from collections.abc import Iterator
from hashlib import sha256
from itertools import batched
from typing import Any, Final, NamedTuple
from urllib.parse import quote

type Record = dict[str, Any]
type Columns = dict[str, list[Any]]  # many records, as a month can have millions

HEADERS: Final = {
    "jobs": "APEL-individual-job-message: v0.4",
    "summaries": "APEL-summary-job-message: v0.4",
    "normalised": "APEL-normalised-summary-message: v0.4",
    "sync": "APEL-sync-message: v0.1",
}
RECORDS_PER_MESSAGE: Final = 1000
_PLAIN: Final = string.punctuation.replace("%", "") + " "
_is_plain = re.compile(r"[ -$&-~]*").fullmatch
_LONGEST_VALUE: Final = {"Queue": 100}  # the server's columns; the others take 255
_LARGEST_INT: Final = 2**31 - 1  # in the server's procedure for job records


class Scored(NamedTuple):
    """A figure under the name of its benchmark."""

    benchmark: str
    figure: float

    @classmethod
    def of(cls, named: dict[str, float]) -> Scored:
        return cls(*named.copy().popitem())


def messages_of(kind: str, records: list[Record]) -> Iterator[str]:
    return _messages(kind, [_text(record) for record in records])


def job_messages(columns: Columns) -> Iterator[str]:
    for start in range(0, len(columns["Site"]), RECORDS_PER_MESSAGE):
        page = {key: it[start : start + RECORDS_PER_MESSAGE] for key, it in columns.items()}
        lines = zip(*(_lines(key, values) for key, values in page.items()), strict=True)
        usual = []
        for own, cpu, memory in zip(lines, page["CpuDuration"], page["MemoryReal"], strict=True):
            # The server refuses a whole message for one record, so a doubtful one travels alone.
            if cpu > _LARGEST_INT or (memory or 0) > _LARGEST_INT:
                yield from _messages("jobs", ["".join(own)])
            else:
                usual.append("".join(own))
        yield from _messages("jobs", usual)


def _messages(kind: str, texts: list[str]) -> Iterator[str]:
    for page in batched(texts, RECORDS_PER_MESSAGE, strict=False):
        yield f"{HEADERS[kind]}\n{'%%\n'.join(page)}%%\n"


def _text(record: Record) -> str:
    return "".join(
        _line(key, Scored.of(it) if isinstance(it, dict) else it) for key, it in record.items()
    )


def _lines(key: str, values: list[Any]) -> Iterator[str]:
    spelled = {it: f"{key}: {it}\n" if type(it) is int else _line(key, it) for it in set(values)}
    return map(spelled.__getitem__, values)


def _line(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value and f"{key}: {_plain(key, value)}\n"
    if isinstance(value, Scored):
        return f"{key}: {{{value.benchmark}: {value.figure}}}\n"
    return "" if value is None else f"{key}: {value}\n"


def _plain(key: str, value: str) -> str:
    # Messages are ASCII, and `%%` ends a record even in mid-line. Percent-encoding leaves neither
    # that nor a line break. One overlong value would have the server refuse its whole message.
    text = value if _is_plain(value) else quote(value, safe=_PLAIN)
    if len(text) <= (longest := _LONGEST_VALUE.get(key, 255)):
        return text
    return f"{text[: longest - 17]}~{sha256(text.encode()).hexdigest()[:16]}"
