"""Stops an `ingest` that would count jobs twice, or mix up two schedulers' jobs.

A sample of each batch's jobs is compared with what is already known under the same ids, from
this command or an earlier one.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_address
from itertools import islice
from typing import Final, NamedTuple
from zlib import crc32

from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import UsageError
from jobledger.schemas.facts import FINISHED, PER_ATTEMPT, SUBMITTED, Fact
from jobledger.schemas.times import DAY, HOUR
from jobledger.session import Session

SAMPLE_SIZE: Final = 200
_MAX_REMEMBERED: Final = 100_000
_SLACK: Final = 5000
_QUARTER_HOUR: Final = 900_000
_WIDEST_ZONES: Final = 26 * HOUR


class Dates(NamedTuple):
    """When the jobs with one id were submitted, and when they ended."""

    submitted: frozenset[int] = frozenset()
    ended: frozenset[int] = frozenset()
    bases: frozenset[int] = frozenset()  # of the submit times

    @property
    def is_per_attempt(self) -> bool:
        return any(basis >= PER_ATTEMPT for basis in self.bases)

    def __or__(self, other: "Dates") -> "Dates":
        return Dates(*(own | others for own, others in zip(self, other, strict=True)))


class InputChecks:
    def __init__(self, session: Session) -> None:
        self._ledger = session.ledger
        self._sent: dict[tuple[str, str], Dates] = {}  # what may not be stored yet
        self._sources: dict[str, set[str]] = {}

    def examine(self, batch: Batch, identity: str, *, is_named: bool) -> None:
        """`identity` is the input's own name for its source. Raises UsageError."""
        if batch.kind != "job" or not batch.facts:
            return
        sample = {job: _dates(batch.facts[job]) for job in _sample(batch.facts)}
        known = self._known(batch.source, sample)
        _check_clocks(batch.source, sample, known)
        sources = self._sources_of(batch.scheduler)
        if not is_named:
            _check_overlap(batch.source, sample, known)
            for other in sorted(sources - {batch.source}):
                if _may_be_one_host(identity or batch.source, other):
                    _check_twin(batch.source, other, sample, self._known(other, sample))
        sources.add(batch.source)
        if len(self._sent) < _MAX_REMEMBERED:
            self._sent.update({(batch.source, job): sample[job] | known[job] for job in sample})

    def _known(self, source: str, ids: Iterable[str]) -> dict[str, Dates]:
        known = {job: self._sent.get((source, job), Dates()) for job in ids}
        for job, stored in self._ledger.stored(source, "job", list(known)).items():
            known[job] |= _dates(stored.facts)
        return known

    def _sources_of(self, scheduler: str) -> set[str]:
        if scheduler not in self._sources:
            query = "SELECT DISTINCT source FROM ledger WHERE scheduler = {scheduler:String}"
            rows = self._ledger.rows(query, {"scheduler": scheduler})
            self._sources[scheduler] = {source for (source,) in rows}
        return self._sources[scheduler]


def _sample(ids: dict[str, list[Fact]]) -> list[str]:
    """Chosen by the id alone, so that two inputs choose the same jobs."""
    if len(ids) <= SAMPLE_SIZE:
        return list(ids)
    chosen = (job for job in ids if crc32(job.encode()) % 128 == 0)
    return [*islice(ids, SAMPLE_SIZE // 4), *chosen]


def _dates(facts: list[Fact]) -> Dates:
    return Dates(
        frozenset(fact[0] for fact in facts if fact[2] == SUBMITTED),
        frozenset(fact[0] for fact in facts if fact[2] == FINISHED and fact[3] != "unknown"),
        frozenset(fact[3] for fact in facts if fact[2] == SUBMITTED),
    )


def _clock_error(difference: int) -> int | None:
    """The zone offset, or the whole years, that would explain it."""
    offset = round(difference / _QUARTER_HOUR) * _QUARTER_HOUR
    years = round(offset / (365.25 * DAY))
    is_plausible = abs(offset - years * 365.25 * DAY) <= _WIDEST_ZONES + DAY * (years != 0)
    return offset if is_plausible and abs(difference - offset) <= _SLACK else None


def _errors_between(these: frozenset[int], those: frozenset[int]) -> set[int]:
    differences = {this - that for this in sorted(these)[-8:] for that in sorted(those)[-8:]}
    return {abs(error) for it in differences if (error := _clock_error(it)) is not None}


def _check_clocks(source: str, sample: dict[str, Dates], known: dict[str, Dates]) -> None:
    """One batch can hold two inputs, so its own dates are compared with each other too."""
    shifts: Counter[int] = Counter()
    certain: Counter[int] = Counter()
    compared = 0
    for job, new in sample.items():
        old = known[job]
        if new.is_per_attempt:
            # A job that recurs by the clock looks shifted too, but most jobs do not recur.
            errors = _errors_between(new.submitted, old.submitted)
            shifts.update(() if 0 in errors else errors)
            compared += 1
            continue
        every = new | old
        compared += bool(new.submitted and old.submitted) or len(new.bases) > 1
        errors = _errors_between(new.submitted, every.submitted) - {0}
        # A job can be logged long after its stated submit time, but it ends only once.
        if new.ended and (old.ended or len(new.ended) > 1):
            errors &= _errors_between(new.ended, every.ended)
            certain.update(errors)
        shifts.update(errors)
    for shift, jobs in shifts.most_common(1):
        if jobs * 2 > compared > 0 or certain[shift] >= 3:
            is_year = shift > _WIDEST_ZONES
            amount = "whole years" if is_year else timedelta(milliseconds=shift)
            raise UsageError(
                f"two inputs of {source} date the same jobs {amount} apart, so one was read with"
                f" the wrong clock: give its {'--year' if is_year else '--timezone'}. If that one"
                f" is already stored, first run `jobledger forget --source {source}`."
                " If they come from different schedulers, give each its own --source"
            )


def _check_overlap(source: str, sample: dict[str, Dates], known: dict[str, Dates]) -> None:
    """One scheduler never has two jobs with one id at once."""
    clashes = []
    for job, dates in sample.items():
        every = dates | known[job]
        submitted, ended = _distinct(every.submitted), _distinct(every.ended)
        is_new = not (dates.submitted <= known[job].submitted or every.is_per_attempt)
        if is_new and len(submitted) > 1 and len(ended) > 1 and submitted[1] < ended[0] - _SLACK:
            clashes.append(job)
    if len(clashes) > len(sample) // 20:
        raise UsageError(
            f"job {clashes[0]} of {source} would be two different jobs at once, so the input comes"
            " from more than one scheduler, and does not tell them apart: ingest each one's files"
            " with its own --source"
        )


def _distinct(times: frozenset[int]) -> list[int]:
    ordered = sorted(times)
    return [at for index, at in enumerate(ordered) if not index or at - ordered[index - 1] > _SLACK]


def _check_twin(source: str, other: str, sample: dict[str, Dates], known: dict[str, Dates]) -> None:
    shared = [job for job, dates in sample.items() if dates.submitted and known[job].submitted]
    alike = sum(bool(_errors_between(sample[it].submitted, known[it].submitted)) for it in shared)
    if alike * 2 > len(shared):
        raise UsageError(
            f"this input calls its scheduler {source}, but has the same jobs as {other}: give"
            f" --source {other} if they are one, or --source {source} if they are two"
        )


def _may_be_one_host(this: str, that: str) -> bool:
    """An address and a name; a short name and a long one; or a daemon's name and its host's."""
    hosts = [name.rpartition("@")[2].lower() for name in (this, that)]
    if _is_address(hosts[0]) != _is_address(hosts[1]):
        return True
    short, long = sorted(hosts, key=len)
    return short in (long, long.partition(".")[0])


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False
