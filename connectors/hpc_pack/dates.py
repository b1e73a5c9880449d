"""Times in the head node's .NET date pattern. They are UTC, in whole seconds."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Final

from jobledger.schemas.errors import LedgerError
from jobledger.schemas.times import from_ms, to_ms

# The spelling of Microsoft's own tests of the API's filters.
US_PATTERN: Final = "MM/dd/yyyy HH:mm:ss"

_MAX_PATTERN_LENGTH: Final = 100
_TOKENS: Final = re.compile(r"""(?s)'[^']*'|"[^"]*"|\\.|\s+|([yMdHhmst])\1*|.""")
_MONTHS: Final = (
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
)
_MORNING: Final = ("am", "a", "上午", "午前", "오전")
_AFTERNOON: Final = ("pm", "p", "下午", "午後", "오후")


class DateFormat:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._tokens = [match[0] for match in _TOKENS.finditer(pattern[:_MAX_PATTERN_LENGTH])]
        letters = [token[0] for token in self._tokens if token[0] in "yMdHhmst"]
        if "".join(sorted(letters)) not in ("HMdmsy", "HMdmsty", "Mdhmsty"):
            raise LedgerError(
                f"the head node's date pattern {pattern[:_MAX_PATTERN_LENGTH]!r} is not understood:"
                " it must give year, month, day, hour, minute and second once each"
            )
        self._match = re.compile("".join(map(_expression, self._tokens))).fullmatch
        # The tasks of a sweep share most of their times.
        self.parse = lru_cache(4096)(self._parse)

    def _parse(self, text: str) -> int | None:
        """None for a time that is not set. Raises ValueError."""
        if not text:
            return None
        if not (match := self._match(text.strip())):
            raise ValueError(f"the time {text[:40]!r} does not fit the pattern {self.pattern!r}")
        parts = match.groupdict()
        year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
        # .NET's least and greatest times stand for none.
        if not 1970 <= year < 9999 or parts["y"] == "01":
            return None
        month = int(parts["M"]) if parts["M"].isdecimal() else _MONTHS.index(parts["M"].lower()) + 1
        hour = int(parts["H"]) if "H" in parts else int(parts["h"]) % 12 + _offset(parts["t"])
        day, minute, second = (int(parts[name]) for name in "dms")
        return to_ms(datetime(year, month, day, hour, minute, second, tzinfo=UTC))

    def spell(self, at: int) -> str:
        moment = from_ms(at)
        numbers = {
            "y": moment.year, "M": moment.month, "d": moment.day, "H": moment.hour,
            "h": moment.hour % 12 or 12, "m": moment.minute, "s": moment.second,
        }  # fmt: skip

        def part(token: str) -> str:
            if token[0] == "t":
                return "AM" if moment.hour < 12 else "PM"
            if token == "MMM":
                return _MONTHS[moment.month - 1].title()
            return f"{numbers[token[0]]:0{len(token)}}" if token[0] in numbers else _literal(token)

        return "".join(map(part, self._tokens))


def _literal(token: str) -> str:
    return token[1:] if token[0] == "\\" else token.strip("'\"")


def _expression(token: str) -> str:
    if token[0] == "y":
        return r"(?P<y>\d{4}|\d\d)"
    if token == "MMM":
        return f"(?P<M>(?i:{'|'.join(_MONTHS)}))"
    if token[0] == "t":
        return r"(?P<t>\D{0,6}?)"
    if token[0] in "MdHhms":
        return rf"(?P<{token[0]}>\d\d?)"
    return r"\s{0,3}" if token.isspace() else re.escape(_literal(token))


def _offset(designator: str) -> int:
    word = re.sub(r"[.\s]", "", designator).lower()
    if word not in _MORNING + _AFTERNOON:
        raise ValueError(f"{designator!r} is not a known word for AM or PM")
    return 12 if word in _AFTERNOON else 0
