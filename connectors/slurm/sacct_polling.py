"""Polls `sacct`: it adds what the completion feeds lack, and the records that they have lost."""

from collections.abc import Iterator
from datetime import UTC
from typing import Final

from msgspec.structs import astuple

from jobledger.connectors.base import Position
from jobledger.connectors.slurm import commands, sacct_text
from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import Collector
from jobledger.connectors.slurm.columns import FORMAT, Layout, column_name
from jobledger.connectors.slurm.delimited import Row
from jobledger.connectors.slurm.listing import Listing
from jobledger.connectors.slurm.record import Record
from jobledger.connectors.slurm.settings import Settings
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.times import now_ms

IDS_PER_CALL: Final = 1000
# All in seconds.
OVERLAP: Final = 600
LONGEST_WINDOW: Final = 6 * 3600
RECHECK_AFTER: Final = 6 * 3600
RECHECK_INTERVAL: Final = 3600
# Asked for by state, sacct selects on the end time, and so includes jobs that were never eligible.
ENDED: Final = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"


class Sacct:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._columns: list[str] = []

    def records(self, start: int, end: int, states: str) -> Iterator[Record | Reject]:
        return self._ask(f"--state={states}", f"--starttime=uts{start}", f"--endtime=uts{end}")

    def with_all_steps(self, items: list[Record | Reject], start: int) -> list[Record | Reject]:
        """sacct leaves out steps that ended before the window's `start`, and with them their CPU
        time. So the jobs that began before it are asked for again, by id."""
        partial = {
            (it.id, it.submit): place
            for place, it in enumerate(items)
            if isinstance(it, Record) and it.end and it.start and it.start <= start * 1000
        }
        ids = list({job_id: None for job_id, _ in partial})
        for first in range(0, len(ids), IDS_PER_CALL):
            for it in self._ask(f"--jobs={','.join(ids[first : first + IDS_PER_CALL])}"):
                if isinstance(it, Record) and it.end and (it.id, it.submit) in partial:
                    items[partial[it.id, it.submit]] = it
        return items

    def _ask(self, *selection: str) -> Iterator[Record | Reject]:
        if not self._columns:
            known = commands.output_of(self._settings, "sacct", ["--helpformat"]).split()
            self._columns = [*FORMAT.split(","), "Suspended", *{"Restarts"}.intersection(known)]
        delimiter, width = commands.delimiter(), len(self._columns)
        arguments = [
            "--allusers", "--duplicates", "--noheader", "--noconvert", "--parsable",
            f"--delimiter={delimiter}", f"--format={','.join(self._columns)}", *selection,
        ]  # fmt: skip
        if self._settings.cluster:
            arguments.append(f"--clusters={self._settings.cluster}")
        *cells, rest = commands.output_of(self._settings, "sacct", arguments).split(delimiter)
        if len(cells) % width or rest.strip():
            raise UnavailableError("the answer of sacct is cut off, or not in the format asked for")
        rows: Iterator[Row] = (
            (0, [cells[first].lstrip("\n"), *cells[first + 1 : first + width]])
            for first in range(0, len(cells), width)
        )
        layout = Layout(tuple(map(column_name, self._columns)), delimiter)
        return sacct_text.records(rows, layout, Clock(UTC), "sacct")


class SacctStream:
    """If it `lists_queue`, it stands in for `squeue`, as far as it can."""

    name = "sacct"

    def __init__(self, settings: Settings, *, lists_queue: bool) -> None:
        self.interval = settings.sacct_interval
        self._settings, self._sacct = settings, Sacct(settings)
        self._listing = Listing(self.name, self.interval) if lists_queue else None
        self._sent: set[int] = set()

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        now = now_ms() // 1000
        history = round(self._settings.history_days * 86400)
        start = min(position["until"], now) - OVERLAP if position else now - max(history, OVERLAP)
        while start + LONGEST_WINDOW < now:
            end = start + LONGEST_WINDOW
            position = {**position, "until": end}
            yield _ended_between(self._sacct, self._settings, start, end), position
            start = end
        collector, seen, new = Collector(self.name), set(), []
        for item in self._sacct.records(start, now, f"{ENDED},R,S{',PD' if self._listing else ''}"):
            if isinstance(item, Record) and item.end is None:
                item.seen_at = item.suspended = item.memory_used_mb = None  # these keep changing
                if self._listing:
                    collector.add(item)
                    continue
            seen.add(fingerprint := hash(astuple(item)))
            if fingerprint not in self._sent:
                new.append(item)
        for item in self._sacct.with_all_steps(new, start):
            collector.add(item)
        if self._listing:
            position = self._listing.compare(collector, collector.cluster, now * 1000, position)
        else:
            for record in collector.open:
                collector.put(record)
        yield collector.take_for(self._settings), {**position, "until": now}
        self._sent = seen


class RecheckStream:
    """Reads each stretch of time once more, hours later: after an outage of the accounting
    database, the controller hands in records of jobs that ended long before."""

    name = "sacct-recheck"
    interval: float = RECHECK_INTERVAL

    def __init__(self, settings: Settings) -> None:
        self._settings, self._sacct = settings, Sacct(settings)

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        now = now_ms() // 1000
        if not position:
            yield Collector(self.name).take_for(self._settings), {"until": now - OVERLAP}
            return
        start = position["until"]
        while (end := min(start + LONGEST_WINDOW, now - RECHECK_AFTER)) > start:
            yield _ended_between(self._sacct, self._settings, start, end), {"until": end}
            start = end


def _ended_between(sacct: Sacct, settings: Settings, start: int, end: int) -> Batch:
    collector = Collector("sacct")
    for item in sacct.with_all_steps(list(sacct.records(start, end, ENDED)), start):
        collector.add(item)
    return collector.take_for(settings)
