"""Turns a log's printed times, which may lack the year and the zone, into Unix times."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Final
from zoneinfo import ZoneInfo, available_timezones

from jobledger.connectors.htcondor.text_bodies import MINUTES_AND_SECONDS
from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import from_ms, to_ms

# A log's writers take turns, so times can step back a little without the clock having done so.
_JITTER: Final = 30_000
_DATE_JITTER: Final = timedelta(days=7)
_LAST_SECOND: Final = timedelta(minutes=59, seconds=59)


class Clock:
    def __init__(self, zones: list[tzinfo], name: str) -> None:
        """`zones` are all that the log can be in. They have to agree on each time in it."""
        self.zones = zones
        self.name = name
        self.previous: int | None = None  # the latest event's time
        self._first_year: int | None = None  # used until there is a previous event
        self.reads_local_times = False
        self._hour_text: bytes | None = None
        self._zone_text = b""
        self._hour = datetime.min
        self._hour_start: int | None = None

    def read(self, text: str) -> tuple[int, int]:
        """An ISO time to the second, and how much later it could be instead."""
        raw = text.encode(errors="replace")
        return self.read_parts(raw[:13], raw[14:19], raw[19:].lstrip(b".0123456789"))

    def read_parts(self, date_and_hour: bytes, rest: bytes, zone: bytes) -> tuple[int, int]:
        """The same for `2027-01-02 14` or `01/02 14`, then `05:59`, then `Z`, `+01:00` or none."""
        try:
            if date_and_hour != self._hour_text or zone != self._zone_text:
                hour = self.wall_hour(date_and_hour)
                self._hour, self._hour_start = hour, self.hour_start(hour, zone)
                self._hour_text, self._zone_text = date_and_hour, zone
            within_hour = MINUTES_AND_SECONDS[rest]
        except ValueError, KeyError:
            raise ValueError("its date or time does not exist") from None
        if self._hour_start is None:
            at, shift = self._settle(self._hour + timedelta(milliseconds=within_hour))
        else:
            at, shift = self._hour_start + within_hour, 0
        self.previous = at
        return at, shift

    def begin(self, previous: int | None, first_year: int | None = None) -> None:
        """At the start of a file."""
        self.previous, self._first_year, self._hour_text = previous, first_year, None

    def wall_hour(self, text: bytes) -> datetime:
        """`2027-01-02 14`, or `01/02 14` in the first year that does not lead back in time."""
        if len(text) == 13:
            hour = datetime.fromisoformat(text.decode())
            if not 1980 <= hour.year < 2200:
                raise ValueError("the year is out of range")
            return hour
        month, day, hours = int(text[:2]), int(text[3:5]), int(text[6:])
        if self.previous is None:
            if self._first_year is None:
                raise ValueError("the year is unknown")
            return datetime(self._first_year, month, day, hours)
        earliest = from_ms(self.previous) - _DATE_JITTER
        is_next_year = (month, day) < (earliest.month, earliest.day)
        return datetime(earliest.year + is_next_year, month, day, hours)

    def hour_start(self, hour: datetime, suffix: bytes) -> int | None:
        """None for an hour in which the clocks change: its times need `_settle`."""
        if suffix:
            return to_ms(datetime.fromisoformat(hour.isoformat() + suffix.decode()))
        self.reads_local_times = True
        first, second = self._readings(hour)
        last = self._readings(hour + _LAST_SECOND)
        return first if first == second and last == (first + 3_599_000,) * 2 else None

    def _settle(self, local: datetime) -> tuple[int, int]:
        """The likelier time, and how much later it could be instead."""
        first, second = self._readings(local)
        if second <= first:
            return first, 0
        if self.previous is not None and first < self.previous - _JITTER:
            return second, 0
        return first, second - first

    def _readings(self, local: datetime) -> tuple[int, int]:
        readings = {
            (to_ms(local.replace(tzinfo=zone)), to_ms(local.replace(tzinfo=zone, fold=1)))
            for zone in self.zones
        }
        if len(readings) > 1:
            raise UsageError(
                f"{self.name} is in local time, and clocks may have changed by {local}:"
                " give its zone with --timezone, or `timezone` in the config"
            )
        return readings.pop()


def offset_shown(printed: datetime, at: int) -> timedelta | None:
    """The UTC offset, if `printed` is the local time of `at` give or take a minute."""
    seconds = (to_ms(printed.replace(tzinfo=UTC)) - at) / 1000
    quarters = round(seconds / 900)
    if abs(seconds - quarters * 900) > 60 or not -48 <= quarters <= 56:
        return None
    return timedelta(minutes=15 * quarters)


def choose_zones(
    stated: tzinfo | None, usual: tzinfo | None, shown: list[tuple[int, timedelta]]
) -> tuple[list[tzinfo], str | None]:
    """The zones to read in, given the UTC offsets that headers show; and what to tell the user."""

    def fits(zone: tzinfo) -> bool:
        return all(from_ms(at).astimezone(zone).utcoffset() == offset for at, offset in shown)

    seen = " and ".join(dict.fromkeys(str(timezone(offset)) for _, offset in shown))
    if stated is not None:
        warning = f"Times were read in {stated} as asked, but the log's header shows {seen}."
        return [stated], None if fits(stated) else warning
    if usual is None:
        from tzlocal import get_localzone

        usual = get_localzone()
    if fits(usual):
        assumption = f"Times with no zone were read in {usual}; --timezone sets another."
        return [usual], None if shown else assumption
    zones: list[tzinfo] = [zone for zone in map(ZoneInfo, available_timezones()) if fits(zone)]
    if not zones:
        raise UsageError(
            f"the logs' headers show {seen}, which fits no one zone:"
            " ingest each with its own --timezone and --source"
        )
    return zones, f"Times with no zone were read in {seen}, as the log's header shows."
