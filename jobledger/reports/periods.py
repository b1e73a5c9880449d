"""Cuts time into the report's periods, and spans at their edges."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from typing import Any, Final

from jobledger.reports.question import Question
from jobledger.schemas.errors import UsageError
from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import HOUR, from_ms, to_ms
from jobledger.store.ledger import Ledger, Table

MAX_PERIODS: Final = 50_000


@dataclass(frozen=True)
class Periods:
    """Period n, counted from 1, is [edges[n - 1], edges[n]). Its SQL holds only numbers."""

    edges: list[int]
    labels: list[str | None]
    where: str = "true"  # the question's filters

    @property
    def keys_in_range(self) -> str:
        """Lets ClickHouse skip the rest of the table."""
        return f"first_at < {self.edges[-1]} AND last_at >= {self.edges[0]}"

    def number_of(self, at: str) -> str:
        """SQL for the number of the period that holds `at`, or else of the nearest."""
        starts = self.edges[:-1]
        if len(starts) == 1:
            return "toUInt32(1)"
        numbers = list(range(1, len(starts) + 1))
        return (
            f"transform(roundDown(toInt64({at}), CAST({starts}, 'Array(Int64)')),"
            f" CAST({starts}, 'Array(Int64)'), CAST({numbers}, 'Array(UInt32)'), toUInt32(1))"
        )

    def pieces(self, where: str, relation: str = "raw_spans") -> str:
        """SQL for the rows of `raw_spans` that match, cut at the edges. It adds `period_number`,
        `piece_start`, `piece_end` and `piece`, the length in milliseconds."""
        edges = f"CAST({self.edges}, 'Array(Int64)')"
        first = self.number_of("started_at")
        last = self.number_of("greatest(started_at, ended_at - 1)")
        numbers = first if len(self.edges) == 2 else f"arrayJoin(range({first}, {last} + 1))"
        return f"""(
            SELECT *, {numbers} AS period_number,
                greatest(started_at, {edges}[period_number]) AS piece_start,
                least(ended_at, {edges}[period_number + 1]) AS piece_end,
                piece_end - piece_start AS piece
            FROM {relation}
            WHERE {self.keys_in_range} AND {self.where} AND ({where})
                AND started_at < {self.edges[-1]}
                AND (ended_at > {self.edges[0]} OR started_at >= {self.edges[0]}))"""

    def labelled(self, table: Table) -> Table:
        """Turns a first column of period numbers into `period`."""
        rows: list[list[Any]] = [[self.labels[row[0] - 1], *row[1:]] for row in table.rows]
        return Table(["period", *table.columns[1:]], rows, table.notes)


def periods_of(ledger: Ledger, question: Question) -> Periods:
    asked_start, asked_end = question.bounds
    zone, period = question.zone, question.period
    first, last = asked_start, asked_end - 1
    if question.start is None or (period and question.end is None):
        first, last = data_range(ledger) or (0, 0)
    if period is None:
        is_midnight = question.start is None or from_ms(first).astimezone(zone).time() == time()
        only_label = label(first, "day" if is_midnight else "hour", zone)
        return Periods([asked_start, asked_end], [only_label], question.where)
    start = max(asked_start, first)
    end = max(start + 1, min(asked_end, last + 1))
    starts = [_period_start(start, period, zone)]
    while starts[-1] < end:
        if len(starts) > MAX_PERIODS:
            raise UsageError(
                f"that is more than {MAX_PERIODS:,} periods: narrow --from and --to,"
                " or choose a longer --period"
            )
        starts.append(_next_start(starts[-1], period, zone))
    edges = [max(starts[0], asked_start), *starts[1:-1], min(starts[-1], asked_end)]
    return Periods(edges, [label(at, period, zone) for at in starts[:-1]], question.where)


def data_range(ledger: Ledger) -> tuple[int, int] | None:
    reach = reach_by_source(ledger).values()
    if not reach:
        return None
    ((covered,),) = ledger.rows("SELECT max(end) FROM heartbeats")
    return min(first for first, _ in reach), max(covered, *(last for _, last in reach))


def reach_by_source(ledger: Ledger) -> dict[str, tuple[int, int]]:
    """When each source's jobs were first and last seen."""
    rows = ledger.rows(f"""
        SELECT source, min(first), max(last) FROM (
            SELECT source, min(first_at) AS first, maxIf(last_at, last_at < {FOREVER}) AS last
            FROM ledger FINAL WHERE kind = 'job' AND last_at > 0 GROUP BY source
            UNION ALL SELECT source, min(first_at), max(job_list.observed_at[-1])
            FROM ledger FINAL WHERE last_at = {FOREVER} GROUP BY source)
        GROUP BY source""")
    return {source: (first, last) for source, first, last in rows}


def covered_by_source(ledger: Ledger) -> dict[str, int]:
    """Each source's latest heartbeat."""
    return dict(ledger.rows("SELECT source, max(covered_to) FROM raw_coverage GROUP BY source"))


def label(at: int, period: str, zone: tzinfo) -> str:
    moment = from_ms(at).astimezone(zone)
    return moment.isoformat(timespec="seconds") if period == "hour" else moment.date().isoformat()


def _period_start(at: int, period: str, zone: tzinfo) -> int:
    moment = from_ms(at).astimezone(zone)
    if period == "hour":
        return to_ms(moment.replace(minute=0, second=0, microsecond=0))
    days_back = {"day": 0, "week": moment.weekday(), "month": moment.day - 1}[period]
    return to_ms(datetime.combine(moment.date() - timedelta(days_back), time(), zone))


def _next_start(start: int, period: str, zone: tzinfo) -> int:
    if period == "hour":
        return start + HOUR
    # Into the next period by a margin that no clock change can undo, then back to its start.
    hours = {"day": 36, "week": 8 * 24, "month": 33 * 24}[period]
    return _period_start(start + hours * HOUR, period, zone)
