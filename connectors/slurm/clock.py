"""Reads Slurm's times, which are Unix seconds or local times with no offset."""

import re
from datetime import datetime, tzinfo
from itertools import product
from typing import Final

from jobledger.connectors.slurm.record import NEVER, SQUEUE, Record
from jobledger.connectors.slurm.values import NO_VALUE, WITHIN_HOUR, unreadable
from jobledger.schemas.times import from_ms, to_ms

_NO_TIME: Final = frozenset(("", "unknown", "none", "n/a"))
_DAY_FIRST: Final = re.compile(r"^(\d\d)\.(\d\d)\.(\d{4})")
_SLASHED: Final = re.compile(r"^(\d{4})/(\d\d)/(\d\d)")
_MONTH_NAMED: Final = re.compile(r"\d\d?[ -][A-Za-z]{3}[ -]")


def _moment(text: str) -> datetime:
    """ISO 8601, or another spelling that has only one reading."""
    if _MONTH_NAMED.match(text):
        return datetime.strptime(text.replace("-", " "), "%d %b %Y %H:%M:%S")
    return datetime.fromisoformat(_SLASHED.sub(r"\1-\2-\3", _DAY_FIRST.sub(r"\3-\2-\1", text)))


def epoch(seconds: int | None) -> int | None:
    """Slurm writes "never" as 0, and as its largest numbers."""
    if not seconds or seconds in (NO_VALUE, NO_VALUE + 1):
        return None
    if not 10**8 < seconds < NO_VALUE:
        raise unreadable(seconds, "a time in Unix seconds")
    return seconds * 1000


class Clock:
    """`stated` is the zone that the user gave for this input; `usual` is the config's."""

    def __init__(self, stated: tzinfo | None, usual: tzinfo | None = None) -> None:
        self._zone = stated
        self._usual = usual
        self._hours: dict[str, int] = {}
        self._reads_local_times = False
        self.met_repeated_hour = False  # until `settle`
        self.notes: list[str] = []

    def read(self, text: str) -> int | None:
        """In the hour that clocks repeat, the earlier reading."""
        hour = self._hours.get(text[:13])
        if hour is not None and (within := WITHIN_HOUR.get(text[13:])) is not None:
            return hour + within
        if text.isdecimal():
            return epoch(int(text))
        if text.lower() in _NO_TIME:
            return None
        try:
            moment = _moment(text)
            if len(text) <= len("2027-01-31") or not 1970 <= moment.year < 2100:
                raise ValueError
        except ValueError:
            raise unreadable(
                text, "a time such as 2027-01-31T08:00:00: run sacct with SLURM_TIME_FORMAT=%s"
            ) from None
        if moment.year == 1970:
            return None
        if moment.tzinfo:
            return to_ms(moment)
        at = to_ms(moment.replace(tzinfo=self._local_zone()))
        self._reads_local_times = True
        if len(self.readings(at)) > 1:
            self.met_repeated_hour = True
        elif text[13:] in WITHIN_HOUR:
            self._hours[text[:13]] = at - WITHIN_HOUR[text[13:]]
        return at

    def readings(self, at: int) -> list[int]:
        """What a time from `read` can stand for: two instants where clocks go back."""
        if not self._reads_local_times:
            return [at]
        later = to_ms(from_ms(at).astimezone(self._zone).replace(fold=1))
        return [at, later] if later > at else [at]

    def is_repeated(self, at: int) -> bool:
        return bool(from_ms(at).astimezone(self._zone).fold) or len(self.readings(at)) > 1

    def settle(self, record: Record, length: int | None) -> None:
        """Give the record the earliest readings that are in order, and its run `length`. Where
        later ones fit as well, another feed may decide."""
        self.met_repeated_hour = False
        fields = [field for field in ("submit", "start", "end") if getattr(record, field)]
        possible = product(*(self.readings(getattr(record, field)) for field in fields))
        fitting = [times for times in possible if list(times) == sorted(times)]
        if fitting and length is not None:
            errors = [abs(times[-1] - times[-2] - length) for times in fitting]
            fitting = [
                it for it, error in zip(fitting, errors, strict=True) if error == min(errors)
            ]
        if not fitting:
            return
        earliest, latest = fitting[0], fitting[-1]
        for field, at in zip(fields, earliest, strict=True):
            setattr(record, field, at)
        doubtful = {
            at: later - at for at, later in zip(earliest, latest, strict=True) if later > at
        }
        if record.submit in doubtful and record.eligible and record.eligible != NEVER:
            doubtful[record.eligible] = self.readings(record.eligible)[-1] - record.eligible
        if length is None and record.end in doubtful:
            record.authority = SQUEUE  # below any other feed that knows the end
        record.doubtful = doubtful

    def _local_zone(self) -> tzinfo:
        if self._zone is None:
            from tzlocal import get_localzone

            self._zone = self._usual or get_localzone()
            self.notes.append(
                f"Times with no zone were read in {self._zone}; --timezone sets another."
            )
        return self._zone
