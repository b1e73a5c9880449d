"""Reads files of job ads into batches, one for each access point that they name."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Final

from jobledger.connectors.base import InputFile, ReadOptions
from jobledger.connectors.following import whole_records
from jobledger.connectors.htcondor import structured
from jobledger.connectors.htcondor.events import SCHEDULER
from jobledger.connectors.htcondor.history import long_form, meaning, tables
from jobledger.connectors.htcondor.history.ads import Ad, ad_of
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.errors import UsageError

_ADS_PER_BATCH: Final = 200
_MIRROR_NOTE: Final = (
    "Jobs that were routed to another queue are charged there: read that queue's records too."
)


def recognises(head: bytes, options: ReadOptions) -> bool:
    if structured.is_json(head) or structured.is_xml(head):
        names = head.lower()
        return b'"eventtypenumber"' not in names and (
            b'"clusterid"' in names or b'"globaljobid"' in names
        )
    return long_form.is_long_form(head) or tables.layout_of(head, options.columns) is not None


def read(file: InputFile, options: ReadOptions) -> Iterator[Batch]:
    head = file.head()
    ads = _ads(file, head, options)
    identity = long_form.file_identity(head) if long_form.has_banners(head) else None
    read_count = 0
    rejects: list[Reject] = []
    while some := list(islice(ads, _ADS_PER_BATCH)):
        for batch in batches_of(some, file.name, identity):
            read_count += batch.records - len(batch.rejects)
            rejects = rejects or batch.rejects
            yield batch
    if rejects and not read_count:
        failure = f"no job in {file.name} is understood: {rejects[0].reason}"
        yield Batch("", SCHEDULER, failures=[failure])


def _ads(file: InputFile, head: bytes, options: ReadOptions) -> Iterator[tuple[int, Ad | str]]:
    with file.open() as stream:
        if structured.is_json(head):
            yield from map(_structured_ad, structured.json_array(stream))
        elif structured.is_xml(head):
            for offset, data in whole_records(stream, structured.xml_boundary):
                for start, record in structured.xml_records(data):
                    yield _structured_ad((offset + start, record))
        elif long_form.is_long_form(head):
            has_banners = long_form.has_banners(head)
            end = long_form.after_last_banner if has_banners else long_form.after_last_blank_line
            for offset, data in whole_records(stream, end):
                yield from long_form.ads(data, offset, needs_banner=has_banners)
        elif layout := tables.layout_of(head, options.columns):
            if not (layout.has_ids or options.source_is_named):
                raise UsageError(
                    f"{file.name} has no ClusterId and ProcId, so its jobs cannot be matched with"
                    " others: print those too, or give the table a --source of its own"
                )
            yield from tables.ads(stream, layout)


def _structured_ad(record: structured.Record) -> tuple[int, Ad | str]:
    offset, attributes = record
    return offset, "this is not a whole ad" if attributes is None else parsed(attributes)


def parsed(attributes: dict[str, Any]) -> Ad | str:
    try:
        return ad_of(dict(zip(map(str.lower, attributes), attributes.values(), strict=True)))
    except ValueError as error:
        return str(error)


def batches_of(
    ads: Iterable[tuple[int, Ad | str]], name: str, identity: str | None = None
) -> list[Batch]:
    """Rejects quote nothing, because an ad holds the job's arguments and environment."""
    batches: dict[str, Batch] = {}
    batch = Batch("", SCHEDULER)  # takes what names no access point, unless an ad before it did
    at = None
    for place, ad in ads:
        try:
            if isinstance(ad, str):
                raise ValueError(ad)
            said = meaning.facts_of(ad)
            if said:
                job = meaning.job_id(ad)
                if (source := meaning.access_point(ad)) and source != batch.source:
                    if not batch.source:
                        batch.source = source
                    batches[batch.source] = batch
                    batch = batches.setdefault(source, Batch(source, SCHEDULER))
                if ad.listed > 0 and said[-1][2] != facts.TOTALS:
                    said.append(facts.watched(ad.listed * 1000))
                if ad.routed_to and not batch.notes:
                    batch.notes.append(_MIRROR_NOTE)
                if job in batch.facts:
                    batch.facts[job] += said
                else:
                    batch.facts[job] = said
                at = said[-1][0]
        except ValueError as error:
            key = f"{identity}:{place}" if identity else ""
            batch.rejects.append(Reject(f"{name}:{place}", str(error), "", at, key))
        batch.records += 1
    return list({**batches, batch.source: batch}.values())
