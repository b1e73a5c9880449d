"""`ingest`: files into the ledger."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from jobledger.config import Config
from jobledger.connectors.base import ReadOptions
from jobledger.ingest.checks import InputChecks
from jobledger.ingest.inputs import Reading, plan
from jobledger.ingest.reading import read_ahead
from jobledger.maintenance import rederive_if_revised
from jobledger.naming import SourceNames
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import LedgerError
from jobledger.session import Session
from jobledger.tables import counted

_MAX_LISTED = 5


@dataclass
class Summary:
    files: int
    skipped: list[str]
    failures: list[str]
    records: Counter[str] = field(default_factory=Counter)
    rejects: int = 0
    first_rejects: list[Reject] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, batch: Batch) -> None:
        self.records[batch.source] += batch.records
        self.rejects += len(batch.rejects)
        self.first_rejects += batch.rejects[: _MAX_LISTED - len(self.first_rejects)]
        self.notes.update(dict.fromkeys(batch.notes))
        self.notes.update({f"Gap in {batch.source}: {gap.reason}": None for gap in batch.gaps})
        self.failures += batch.failures

    def lines(self) -> list[str]:
        lines = list(self.notes)
        if self.skipped:
            names = ", ".join(Path(name).name for name in self.skipped[:_MAX_LISTED])
            more = ", ..." if len(self.skipped) > _MAX_LISTED else ""
            lines.append(f"Skipped {counted(len(self.skipped), 'other file')}: {names}{more}")
        lines += [f"Rejected {reject.origin}: {reject.reason}" for reject in self.first_rejects]
        if self.records or not self.failures:
            into = f" into {', '.join(self.records)}" if self.records else ""
            lines.append(
                f"Read {counted(self.records.total(), 'record')} from {counted(self.files, 'file')}"
                f"{into}; {self.rejects:,} rejected."
            )
        return lines + [f"Error: {failure}" for failure in self.failures]


def ingest(config: Config, paths: list[Path], source: str | None, options: ReadOptions) -> Summary:
    with TemporaryDirectory(prefix="jobledger-") as scratch:
        found = plan(config, paths, source, options, Path(scratch))
        files = sum(len(reading.files) for reading in found.readings)
        summary = Summary(files, found.skipped, found.failures)
        if found.readings:
            with read_ahead(found.readings) as batches, Session(config) as session:
                try:
                    _store(session, batches, summary)
                except LedgerError as error:
                    if not summary.records:
                        raise
                    read = counted(summary.records.total(), "record")
                    raise type(error)(
                        f"{error}\nThis came after {read}. Ingesting them again does no harm."
                    ) from None
    return summary


def _store(session: Session, batches: Iterator[tuple[Reading, Batch]], summary: Summary) -> None:
    if not session.config.kafka:
        rederive_if_revised(session)
    gc.freeze()
    gc.set_threshold(1_000_000)  # facts form no cycles, and there are millions
    names, checks = SourceNames(session), InputChecks(session)
    resolved: dict[tuple[str | None, str, str], str] = {}
    unconfirmed: list[Callable[[], object]] = []
    with _progress() as advance:
        for reading, batch in batches:
            if batch.failures and not (batch.facts or batch.rejects):
                summary.failures += batch.failures
                continue
            naming = (reading.source, batch.scheduler, batch.source)
            if naming not in resolved:
                resolved[naming] = _name(session, names, *naming)
            identity, batch.source = batch.source, resolved[naming]
            checks.examine(batch, identity, is_named=reading.source is not None)
            unconfirmed.append(session.begin_sending([batch]))
            if len(unconfirmed) > 1:
                unconfirmed.pop(0)()
            summary.add(batch)
            advance(batch.records)
    for confirm in unconfirmed:
        confirm()
    if not session.settle():
        summary.notes["The facts are in Kafka, and will be stored once a worker runs."] = None


def _name(
    session: Session, names: SourceNames, name: str | None, scheduler: str, identity: str
) -> str:
    if name is None:
        return names.default_name(scheduler, identity)
    if identity and any(settings.name == name for settings in session.config.sources):
        names.claim(scheduler, name, identity)
    else:
        names.record(scheduler, name, identity)
    return name


@contextmanager
def _progress() -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(), "{task.completed:,} records", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("ingest", total=None)
        yield lambda records: progress.advance(task, records)
