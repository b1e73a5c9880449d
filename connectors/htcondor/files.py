"""HTCondor files for `ingest`."""

from collections.abc import Iterator
from typing import NamedTuple

from jobledger.connectors.base import InputFile, ReadOptions
from jobledger.connectors.following import Chunk, whole_records
from jobledger.connectors.htcondor import log_head
from jobledger.connectors.htcondor.clock import choose_zones
from jobledger.connectors.htcondor.event_log import FRAMING, EventLog, Zones, note_unfinished
from jobledger.connectors.htcondor.events import SCHEDULER
from jobledger.connectors.htcondor.history import reading as history
from jobledger.connectors.htcondor.log_head import Header
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import UsageError


class LogFile(NamedTuple):
    file: InputFile
    head: bytes
    header: Header | None


def recognises(head: bytes, options: ReadOptions) -> bool:
    return log_head.is_event_log(head) or history.recognises(head, options)


def read(files: list[InputFile], options: ReadOptions) -> Iterator[Batch]:
    refusals: list[str] = []
    source = None
    for batch in _read_ads_then_logs(files, options, refusals):
        source = batch.source
        yield batch
    if refusals:
        if source is None:
            raise UsageError("\n".join(refusals))
        yield Batch(source, SCHEDULER, failures=refusals)


def _read_ads_then_logs(
    files: list[InputFile], options: ReadOptions, refusals: list[str]
) -> Iterator[Batch]:
    """The ads' clock needs no zone, so the logs' can be checked against it."""
    logs = []
    for file in files:
        if log_head.is_event_log(file.head()):
            logs.append(file)
            continue
        try:
            yield from history.read(file, options)
        except UsageError as error:
            refusals.append(str(error))
    yield from _read_logs(logs, options)


def _read_logs(files: list[InputFile], options: ReadOptions) -> Iterator[Batch]:
    for access_point, logs in _by_access_point(files).items():
        shown = [offset for log in logs if (offset := log_head.utc_offset(log.head))]
        zones = Zones(*choose_zones(options.zone, options.usual_zone, shown))
        for series in _series(logs):
            log = EventLog(access_point, options.year)
            for part in series:
                yield from _read_file(log, part, zones)
            yield Batch(access_point, SCHEDULER, coverage=log.coverage())
        for part in logs:
            if part.header is None:
                yield from _read_user_log(access_point, part, zones, options.year)


def _by_access_point(files: list[InputFile]) -> dict[str, list[LogFile]]:
    """A file with no submit event goes with those in its folder, if they all agree."""
    named = []
    for file in files:
        head = file.head()
        log = LogFile(file, head[:8192], log_head.header_of(head))
        named.append((log_head.access_point(head) or _access_point_further_on(file), log))
    everywhere = {name for name, _ in named if name}
    groups: dict[str, list[LogFile]] = {}
    for name, log in named:
        if name is None:
            folder = log.file.path.parent
            near = {it for it, other in named if it and other.file.path.parent == folder}
            candidates = near or everywhere
            name = next(iter(candidates)) if len(candidates) == 1 else ""
        groups.setdefault(name, []).append(log)
    return groups


def _access_point_further_on(file: InputFile) -> str | None:
    with file.open() as stream:
        found = (log_head.access_point(data) for _, data in whole_records(stream, FRAMING.boundary))
        return next(filter(None, found), None)


def _series(logs: list[LogFile]) -> list[list[LogFile]]:
    """The global log's files in order, each once. A new series begins where a file neither
    continues the numbering nor follows one that was rotated."""
    copies = sorted(logs, key=lambda log: log.file.path.stat().st_size)
    headed = {
        (log.header[:3], log.header.offset): (log.header, log) for log in copies if log.header
    }
    series: list[list[LogFile]] = []
    previous = None
    for header, log in sorted(headed.values(), key=lambda it: _order(it[0])):
        if previous is None or not (header.sequence > previous.sequence or previous.size):
            series.append([])
        series[-1].append(log)
        previous = header
    return series


def _order(header: Header) -> tuple[int, int, str]:
    return header.created_at, header.sequence, header.id


def _read_file(log: EventLog, part: LogFile, zones: Zones) -> Iterator[Batch]:
    identity = FRAMING.identity(part.head) or part.file.name
    understood = 0
    with part.file.open() as stream:
        for offset, data in whole_records(stream, FRAMING.boundary):
            batch = log.read(Chunk(data, offset, part.file, identity, part.head), zones)
            understood += batch.records - len(batch.rejects)
            yield batch
    if not understood:
        failure = f"no event in {part.file.name} is understood: {batch.rejects[0].reason}"
        yield Batch(batch.source, SCHEDULER, failures=[failure])


def _read_user_log(source: str, part: LogFile, zones: Zones, year: int | None) -> Iterator[Batch]:
    """A user log vouches only for its own jobs, so it sends no coverage."""
    log = EventLog(source, year)
    unfinished: set[str] = set()
    for batch in _read_file(log, part, zones):
        note_unfinished(unfinished, batch)
        yield batch
    if log.latest is not None:
        yield Batch(source, SCHEDULER, {job: [facts.watched(log.latest)] for job in unfinished})
