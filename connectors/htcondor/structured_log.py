"""Turns the events of a JSON or XML log into facts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import itemgetter, mul
from typing import Any, Final

from jobledger.connectors.htcondor import events, structured, text_bodies
from jobledger.connectors.htcondor.clock import Clock
from jobledger.connectors.htcondor.events import Laps, Usage, amount
from jobledger.connectors.htcondor.job_ads import ATTRIBUTES, JobAds, decoded
from jobledger.connectors.htcondor.text_events import Problem
from jobledger.connectors.htcondor.text_log import Parsed
from jobledger.schemas import facts
from jobledger.schemas.facts import (
    ALIVE,
    STAGING_IN,
    STAGING_OUT,
    TRANSFER_DONE,
    TRANSFER_QUEUED,
    TRANSFER_STARTED,
    Fact,
)

type Event = dict[str, Any]

_TRANSFERS: Final = dict(
    enumerate(
        [
            (kind, step)
            for kind in (STAGING_IN, STAGING_OUT)
            for step in (TRANSFER_QUEUED, TRANSFER_STARTED, TRANSFER_DONE)
        ],
        1,
    )
)
_CPU: Final = re.compile(r"Usr (\d{1,6}) (\d\d):(\d\d):(\d\d), Sys (\d{1,6}) (\d\d):(\d\d):(\d\d)")
_CPU_UNITS: Final = (86_400_000, 3_600_000, 60_000, 1000) * 2


def records(data: bytes) -> Iterator[structured.Record]:
    return (structured.xml_records if structured.is_xml(data) else structured.json_records)(data)


def parse(
    data: bytes, clock: Clock, laps: Laps, ads: JobAds, *, marks_repeated_hour: bool
) -> Parsed:
    """With `marks_repeated_hour`, a time that the log cannot settle is left to other witnesses."""
    offsets: list[int] = []
    found: list[Any] | None = None if structured.is_xml(data) else structured.tidy_json(data)
    if found is None:
        listed = list(records(data))
        offsets, found = [offset for offset, _ in listed], [event for _, event in listed]
    said: defaultdict[str, list[Fact]] = defaultdict(list)
    times: list[int] = []
    failures: list[tuple[int, str, int | None]] = []
    recent, read_time = laps.recent, clock.read
    new: list[Fact]
    at, shift, last_stamp = 0, 0, object()
    for index, event in enumerate(found):
        try:
            if event is None:
                raise ValueError("the event is cut short, or this is not an event")
            number, cluster, proc = (
                event["EventTypeNumber"],
                event.get("Cluster"),
                event.get("Proc"),
            )
            if number == 8 or proc is None or proc < 0 or cluster < 0:
                continue  # the log's header, or a cluster's own event
            job = f"{cluster | 0}.{proc | 0}"  # fails for what is not a whole number
            if (stamp := event["EventTime"]) != last_stamp:
                (at, shift), last_stamp = read_time(stamp), stamp
            lap = 0
            if job in recent:
                opens = number in events.OPENING or (number == 40 and event["Type"] <= 3)
                lap = laps.lap(job, at, opens=opens)
            if number == 28:
                event[""] = None
                new = ads.read(job, at, lap, _attribute_getter(*event)(event), decoded)
            elif number == 40:
                kind, step = _TRANSFERS[event["Type"]]
                if kind == STAGING_OUT:
                    new = [(at, lap, kind, step)]
                else:
                    host = host_in(event.get("Host", "")) if step == TRANSFER_STARTED else None
                    new = [(at, lap, kind, step, host)]
            elif number == 6:
                new = [(at, lap, ALIVE, amount(event.get("MemoryUsage")))]
            elif number == 0:
                new = [(at, 0, facts.SUBMITTED, facts.LOGGED)]
                if notes := _submit_notes(event):
                    new += ads.read_notes(job, at, notes)
            else:
                new = _less_common(number, at, lap, event)
                if number in events.CLOSING:
                    laps.note_close(job, at, lap)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = (
                str(error) if type(error) is ValueError else "its attributes are not understood"
            )
            failures.append((index, reason, clock.previous))
            continue
        times.append(at)
        if shift and marks_repeated_hour:
            new = events.in_repeated_hour(new, at, shift)
            ads.forget(job)
        if new:
            said[job] += new
    if failures and not offsets:
        offsets = [offset for offset, _ in records(data)]
    problems = [
        Problem(offsets[index] if index < len(offsets) else index, reason, "", at)
        for index, reason, at in failures
    ]
    if times:
        laps.prune(max(times))
    return Parsed(dict(said), len(found), (min(times), max(times)) if times else None, problems)


def _less_common(number: int, at: int, lap: int, event: Event) -> list[Fact]:
    match number:
        case 1:
            allocation = _allocation(event)
            mirror = [] if allocation[0] else events.routed(at, lap, event.get("ExecuteHost", ""))
            return [(at, lap, facts.EXECUTING, *allocation), *mirror]
        case 5:
            code = int(event["ReturnValue"]) if event["TerminatedNormally"] else None
            return events.terminated(at, lap, code, _usage(event))
        case 4:
            is_requeue = bool(event.get("TerminatedAndRequeued"))
            return events.evicted(at, lap, is_requeue, event.get("Reason", ""), _usage(event))
        case 14:
            return events.node_started(at, lap, int(event["Node"]), _allocation(event))
        case 21:
            is_critical = bool(event.get("CriticalError", True))
            return events.remote_error(at, lap, is_critical, event.get("ErrorMsg", ""))
        case 22:
            return events.disconnected(at, lap, event.get("DisconnectReason", ""))
    return events.without_details(number, at, lap)


@lru_cache(maxsize=1024)
def _attribute_getter(*names: str) -> Callable[[Event], Any]:
    """Names are spelled as the site's config spells them. What is absent is read from the
    empty name."""
    spelled = {name.lower(): name for name in names}
    return itemgetter(*(spelled.get(name, "") for name in ATTRIBUTES))


@lru_cache(maxsize=65536)
def host_in(address: str) -> str | None:
    return text_bodies.host_in(address.encode(errors="replace"))


def _allocation(event: Event) -> tuple[Any, ...]:
    _, is_named, host = event.get("SlotName", "").rpartition("@")
    get = (event.get("ExecuteProps") or {}).get
    cores = get("Cpus")
    sizes = _amounts(cores, get("GPUs", get("Gpus", cores and 0)), get("Memory"))
    return host if is_named else host_in(event.get("ExecuteHost", "")), *sizes


def _usage(event: Event) -> Usage:
    user = system = None
    if cpu := _CPU.match(event.get("RunRemoteUsage", "")):
        parts = [*map(mul, map(int, cpu.groups()), _CPU_UNITS, strict=True)]
        user, system = sum(parts[:4]), sum(parts[4:])
    get = event.get
    cores = get("Cpus")
    sizes = _amounts(
        cores, get("GPUs", get("Gpus", cores and 0)), get("Memory"), get("RequestCpus"),
        get("RequestMemory"),
    )  # fmt: skip
    return user, system, amount(get("MemoryUsage")), *sizes


@lru_cache(maxsize=4096)
def _amounts(*values: Any) -> tuple[float | None, ...]:
    return tuple(map(amount, values))


def _submit_notes(event: Event) -> dict[str, Any]:
    notes, attributes = event.get("LogNotes"), event.get("StructuredNotes")
    if not (notes or attributes):
        return {}
    ad = text_bodies.submit_notes(f"\n{notes}\n{attributes}".encode(errors="replace"))
    if isinstance(attributes, dict):
        ad.update((name.lower(), value) for name, value in attributes.items())
    return ad
