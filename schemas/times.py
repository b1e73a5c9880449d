"""Time zones by name, and times as text."""

from datetime import UTC, datetime, timedelta
from time import time_ns
from typing import Final
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jobledger.schemas.errors import UsageError

# In milliseconds, like every time and duration in facts and rows.
HOUR: Final = 3_600_000
DAY: Final = 24 * HOUR

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND: Final = timedelta(milliseconds=1)


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise UsageError(
            f"unknown time zone {name!r}: give a name such as Europe/Berlin or UTC"
        ) from None


def now_ms() -> int:
    return time_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(at: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=at)


def iso(at: int) -> str:
    """As the views print times."""
    return from_ms(at).isoformat(timespec="milliseconds").replace("+00:00", "Z")
