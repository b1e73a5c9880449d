"""Whole calendar months, for statements and exports."""

import re
from datetime import datetime, tzinfo
from typing import NamedTuple, Self

from dateutil.relativedelta import relativedelta

from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import from_ms, to_ms


class Month(NamedTuple):
    name: str  # such as 2027-01
    start: int
    end: int

    @classmethod
    def named(cls, text: str, zone: tzinfo) -> Self:
        match = re.fullmatch(r"(19[7-9]\d|2[0-2]\d\d)-(0?[1-9]|1[0-2])", text.strip())
        if match is None:
            raise UsageError(f"{text!r} is not a month: type it like 2027-01")
        first = datetime(int(match[1]), int(match[2]), 1, tzinfo=zone)
        return cls(f"{first:%Y-%m}", to_ms(first), to_ms(first + relativedelta(months=1)))

    @classmethod
    def holding(cls, at: int, zone: tzinfo) -> Self:
        return cls.named(f"{from_ms(at).astimezone(zone):%Y-%m}", zone)


def months_touching(start: int, end: int, zone: tzinfo) -> list[Month]:
    months: list[Month] = []
    while start < end:
        months.append(Month.holding(start, zone))
        start = months[-1].end
    return months
