"""Finds the intervals whose usage may have changed, without reading the whole ledger.

Each look sums up two small parts of the ledger: keys that ended or changed since a watermark, and
open keys. Where a line of that summary differs from the last look's, its intervals are stale.
"""

from collections.abc import Iterable
from typing import Final

from jobledger.schemas.records import FOREVER
from jobledger.schemas.times import DAY, now_ms
from jobledger.store.ledger import Ledger
from jobledger.streams.factset import version_of

type Range = tuple[int, int]  # of interval numbers, the last one included
type _Line = tuple[int, ...]  # a range, then what stands for its content

# Workers number their rows before they store them, each by its own clock.
_LATEST_ARRIVAL_MS: Final = 120_000
_MINUTE_US: Final = 60_000_000
_SLICE_US: Final = 5_000_000
_GENERATION: Final = version_of(1, 0, 0)


class Changes:
    def __init__(self, ledger: Ledger, interval: int, watermark: int) -> None:
        self.watermark = watermark  # all sequences below it have been seen
        self._ledger, self._interval = ledger, interval
        self._ended: set[_Line] = set()
        self._open: set[_Line] = set()
        self.saw_forgetting = False

    @property
    def open_ranges(self) -> list[Range]:
        return merged((line[0], line[1]) for line in self._open)

    def look(self) -> list[Range]:
        settled = (now_ms() - _LATEST_ARRIVAL_MS) * 1000 // _MINUTE_US * _MINUTE_US
        # Open keys first: one that ends between the two queries is then in both, not in neither.
        still_open = self._open_lines()
        ended = self._ended_lines()
        arrived = ended - self._ended
        stale = [line[:2] for line in (*arrived, *(still_open ^ self._open)) if line[1] >= 0]
        self.saw_forgetting = any(line[2] for line in arrived)
        self._open, self._ended = still_open, ended
        if ended:
            newest = max(line[3] for line in ended)
            self.watermark = max(self.watermark, min(settled, newest + 1))
        return merged((first, last) for first, last in stale)

    def _ended_lines(self) -> set[_Line]:
        """An emptied key has no range. The growth of a reopened one is left to `_open_lines`."""
        rows = self._ledger.rows(f"""
            WITH if(last_at = {FOREVER}, job_list.observed_at[-1], last_at) AS seen_at
            SELECT intDiv(min(first_at), {self._interval}),
                if(max(seen_at) = 0, -1, intDiv(max(seen_at), {self._interval})),
                max(version >= {_GENERATION}), max(sequence), count()
            FROM ledger WHERE sequence >= {max(self.watermark, 1)}
            GROUP BY intDiv(sequence, {_SLICE_US}), intDiv(seen_at, {DAY})""")
        return set(map(tuple, rows))

    def _open_lines(self) -> set[_Line]:
        """A span that only grows changes its last interval, unless its CPU is spread over it."""
        rows = self._ledger.rows(f"""
            SELECT intDiv(started_at, {self._interval}) AS first,
                intDiv(if(run IS NULL, started_at, ended_at), {self._interval}) AS last,
                sum(cityHash64(toString((
                    source, id, job, started_at, account, phase, cores, gpus, share, is_lost, cpu,
                    if(cpu IS NULL, 0, ended_at))))),
                sum(if(run IS NULL, 0, ended_at))
            FROM raw_spans
            WHERE last_at = {FOREVER}
                AND (run IS NOT NULL OR (job_runs = 0 AND started_at = job_since))
            GROUP BY first, last""")
        lines: set[_Line] = set()
        for first, last, content, ends in rows:
            lines |= {(first, last, content), (last, last, first, ends)}
        return lines


def generations(ledger: Ledger) -> int:
    """Rises whenever jobs are forgotten. Their rows no longer say when they ran."""
    ((total,),) = ledger.rows(f"""
        SELECT sum(generation) FROM (
            SELECT intDiv(max(version), {_GENERATION}) AS generation FROM ledger
            WHERE version >= {_GENERATION} GROUP BY source, kind, id)""")
    return int(total)


def merged(ranges: Iterable[Range]) -> list[Range]:
    joined: list[Range] = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(joined[-1][1], last))
        else:
            joined.append((first, last))
    return joined
