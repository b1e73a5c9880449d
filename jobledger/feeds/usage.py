"""Fills the usage feed, and restates the intervals that change."""

from collections.abc import Callable
from typing import Any, Final

import msgspec
import orjson

from jobledger.feeds.changes import Changes, Range, generations, merged
from jobledger.feeds.stored import Draft, append
from jobledger.reports.periods import Periods
from jobledger.reports.usage import usage
from jobledger.schemas.feed import USAGE_MEASURES
from jobledger.schemas.times import DAY, iso, now_ms
from jobledger.store.expiry import expired_before
from jobledger.store.ledger import Ledger, literal
from jobledger.store.migrations import read_state, write_state

_STATE: Final = "usage feed"
_INTERVALS_AT_A_TIME: Final = 400
_NOTHING: Final = {"jobs": 0, **dict.fromkeys(USAGE_MEASURES, 0)}


class Progress(msgspec.Struct):
    minutes: int
    watermark: int = 0
    open_ranges: list[Range] = []
    generations: int = 0
    audited_at: int = 0


def saved_progress(ledger: Ledger) -> Progress | None:
    saved = read_state(ledger.engine).get(_STATE)
    return msgspec.json.decode(saved, type=Progress) if saved else None


class UsagePublisher:
    """Compares stale intervals with what was published, so a round can safely be done again.
    After a round that failed, go on with a new publisher."""

    def __init__(
        self, ledger: Ledger, minutes: int, should_stop: Callable[[], bool] = lambda: False
    ) -> None:
        self._ledger, self._interval, self._should_stop = ledger, minutes * 60_000, should_stop
        saved = saved_progress(ledger)
        self._progress = saved if saved and saved.minutes == minutes else Progress(minutes)
        self._changes = Changes(ledger, self._interval, self._progress.watermark)
        self._stale = self._progress.open_ranges
        self._previous: list[Range] = []

    def publish(self) -> None:
        progress = msgspec.structs.replace(self._progress)
        fresh = self._changes.look()
        if self._changes.saw_forgetting:
            progress.generations = generations(self._ledger)
        # The daily audit is for rows that a stalled worker stored long after it numbered them.
        is_due = now_ms() - progress.audited_at > DAY
        if is_due or progress.generations != self._progress.generations:
            stale, fresh = self._everything(), []
            progress.audited_at = now_ms()
        else:
            # What changed while the previous round read may have shown in it, and be gone again.
            stale = merged([*fresh, *self._stale, *(self._previous if fresh else [])])
        # Jobs deleted by age did run: what was published for their time stands.
        first_whole = -(-expired_before(self._ledger) // self._interval) if stale else 0
        for first, last in stale:
            for start in range(max(first, first_whole), last + 1, _INTERVALS_AT_A_TIME):
                if self._should_stop():
                    return
                self._restate(start, min(start + _INTERVALS_AT_A_TIME, last + 1))
        self._stale, self._previous = [], fresh
        progress.watermark = self._changes.watermark
        progress.open_ranges = self._changes.open_ranges
        if progress != self._progress:
            write_state(self._ledger.engine, {_STATE: msgspec.json.encode(progress).decode()})
            self._progress = progress

    def _everything(self) -> list[Range]:
        per_day = DAY // self._interval
        days = self._ledger.rows(
            "SELECT DISTINCT toInt32(toDate32(substring(key, 1, 10))) FROM usage_feed"
        )
        published = [(day * per_day, (day + 1) * per_day - 1) for (day,) in days]
        return merged([*published, *Changes(self._ledger, self._interval, 0).look()])

    def _restate(self, first: int, end: int) -> None:
        edges = [number * self._interval for number in range(first, end + 1)]
        times = list(map(iso, edges))
        current: dict[str, dict[str, Any]] = {}
        for row in usage(self._ledger, Periods(edges, list(times[:-1])), ["account"]).dicts():
            start, account = times[row["period_number"] - 1], row["account"]
            current[start if account is None else f"{start}/{account}"] = {
                "started_at": start,
                "ended_at": times[row["period_number"]],
                "account": account,
                "jobs": row["jobs"],
                **{
                    name: _seconds(row[name.replace("seconds", "hours")]) for name in USAGE_MEASURES
                },
            }
        for key, message in self._ledger.rows(f"""
                SELECT key, message FROM usage_feed FINAL
                WHERE key >= {literal(times[0])} AND key < {literal(times[-1])}"""):
            published = orjson.loads(message)
            fields = current.get(key) or {
                **{name: published[name] for name in ("started_at", "ended_at", "account")},
                **_NOTHING,
            }
            current[key] = fields
            if fields.items() <= published.items():
                del current[key]
        append(self._ledger, "usage", [Draft(*pair) for pair in sorted(current.items())])


def _seconds(hours: float | None) -> float | None:
    return None if hours is None else round(hours * 3600.0, 3)
