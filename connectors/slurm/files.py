"""Slurm files for `ingest`."""

import re
from collections.abc import Callable, Iterator
from typing import Final

from jobledger.connectors.base import InputFile, ReadOptions
from jobledger.connectors.following import MAX_RECORD_BYTES, after_last_line, whole_records
from jobledger.connectors.slurm import (
    completions,
    filetxt,
    hook,
    json_values,
    sacct_json,
    sacct_text,
)
from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import Collector
from jobledger.connectors.slurm.columns import layout_of_rows
from jobledger.connectors.slurm.record import SCHEDULER, Record, sighting
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import LedgerError

RECORDS_PER_BATCH: Final = 200
type Items = Iterator[Record | Reject]
type Reader = Callable[[InputFile, Clock, ReadOptions], Items]

_COMPLETION: Final = re.compile(r'"(?:JOBSTATE|@submit)\\?"\s*:')


def recognises(head: bytes, options: ReadOptions) -> bool:
    return _reader_of(head, options) is not None


def read(files: list[InputFile], options: ReadOptions) -> Iterator[Batch]:
    clock = Clock(options.zone, options.usual_zone)
    cluster: str | None = None
    failures = []
    for file in files:
        reader = _reader_of(file.head(), options)
        assert reader
        try:
            for batch in _batches(file, reader(file, clock, options), reader is _spooled):
                # Rejects alone tell no cluster: they go with the file before.
                cluster = batch.source if batch.facts or cluster is None else cluster
                batch.source, batch.notes = batch.source or cluster, batch.notes + clock.notes
                yield batch
        except LedgerError as error:
            failures.append(str(error))
    if failures and cluster is None:
        raise LedgerError("\n".join(failures))
    if failures:
        yield Batch(cluster or "", SCHEDULER, failures=failures)


def _batches(file: InputFile, items: Items, is_one_record: bool) -> Iterator[Batch]:
    collector = Collector(file.name)
    damage = None
    try:
        for item in items:
            collector.add(item)
            if collector.size >= RECORDS_PER_BATCH:
                yield from collector.take()
    except LedgerError as error:
        damage = error
    for record in collector.open:
        # What was still waiting had waited until the latest time in the file.
        record.seen_at = record.seen_at or collector.latest
        seen = [sighting(record)]
        if record.state == "SUSPENDED" and record.start and not record.cut_at:
            since, record.suspended = record.seen_at - (record.suspended or 0), None
            seen.append(facts.suspended(since, is_free=True, lap=1))
        for key in collector.put(record):
            collector.batch(record.cluster).facts[key] += seen
    if (first := collector.first_reject) and not collector.understood and not is_one_record:
        raise LedgerError(f"nothing in {file.name} is understood: {first.origin}: {first.reason}")
    yield from collector.take()
    if damage:
        raise damage


def _reader_of(head: bytes, options: ReadOptions) -> Reader | None:
    if head.startswith(hook.FIRST):
        return _spooled
    text = head.decode("utf-8-sig", "replace")
    if re.match(r'\s*(\{\s*"|\[\s*\{)', text) and sacct_json.recognises(text):
        return _sacct_json
    if sacct_text.find_header(text.splitlines()) and not text.startswith(("JobId=", "{")):
        return _sacct_text
    if filetxt.BEGINNING.search(head) and b" ProcCnt=" in head:
        return _filetxt
    if _COMPLETION.search(text):
        is_spread = re.match(r"\s*(\[\s*\{|\{\s*\n)", text)
        return _json_document if is_spread else _json_lines
    return _sacct_text if options.columns and _may_be_rows(text, options.columns) else None


def _may_be_rows(text: str, columns: tuple[str, ...]) -> bool:
    """Other files in a folder are skipped. Output of `sacct -P` is told that it does not fit."""
    lines = text.strip().splitlines()[: sacct_text.HEADER_LINES + 1]
    return bool(lines and ("|" in lines[0] or layout_of_rows(columns, lines)))


def _spooled(file: InputFile, clock: Clock, options: ReadOptions) -> Items:
    yield hook.read(file.head(MAX_RECORD_BYTES), file.name)


def _sacct_json(file: InputFile, clock: Clock, options: ReadOptions) -> Items:
    return sacct_json.read(file)


def _sacct_text(file: InputFile, clock: Clock, options: ReadOptions) -> Items:
    return sacct_text.read(file, clock, options.columns)


def _filetxt(file: InputFile, clock: Clock, options: ReadOptions) -> Items:
    log = filetxt.Log(clock)
    with file.open() as stream:
        for offset, data in whole_records(stream, filetxt.FRAMING.boundary):
            yield from log.read(data, file.name, offset)


def _json_lines(file: InputFile, clock: Clock, options: ReadOptions) -> Items:
    with file.open() as stream:
        for offset, data in whole_records(stream, after_last_line):
            for line in data.split(b"\n"):
                if line.strip():
                    yield completions.from_json_text(line, f"{file.name}:{offset}")
                offset += len(line) + 1


def _json_document(file: InputFile, clock: Clock, options: ReadOptions) -> Items:
    """An array of records, or records that are spread over lines."""
    for number, value in json_values.values(file, re.compile(r"\[|(?=\{)")):
        yield completions.from_json(value, f"{file.name}: record {number}")
