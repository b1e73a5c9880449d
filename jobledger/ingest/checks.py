"""Stops an `ingest` that would count jobs twice, or mix up two schedulers' jobs.

A sample of each batch's jobs is compared with what is already known under the same ids, from
this command or an earlier one.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_address
from itertools import islice, pairwise, product
from operator import or_
from typing import Final, NamedTuple
from zlib import crc32

from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import UsageError
from jobledger.schemas.facts import DESCRIBED, FINISHED, PER_ATTEMPT, RUN, STATED, SUBMITTED, Fact
from jobledger.schemas.times import DAY, HOUR
from jobledger.session import Session

SAMPLE_SIZE: Final = 200
_MAX_REMEMBERED: Final = 100_000
_SLACK: Final = 5000
_QUARTER_HOUR: Final = 900_000
# Zones can be up to 26 hours apart, but an id that is used again the next day is likelier.
_WIDEST_ZONES: Final = 23 * HOUR


class Run(NamedTuple):
    start: int
    end: int
    outcome: str


class Dates(NamedTuple):
    """When the jobs with one id were submitted, ran and ended, and whose they are."""

    submitted: frozenset[int] = frozenset()
    ended: frozenset[int] = frozenset()
    bases: frozenset[int] = frozenset()  # of the submit times
    runs: frozenset[Run] = frozenset()  # those reported whole
    users: frozenset[str] = frozenset()

    @property
    def is_per_attempt(self) -> bool:
        return any(basis >= PER_ATTEMPT for basis in self.bases)

    def __or__(self, other: Dates) -> Dates:
        return Dates(*map(or_, self, other, strict=True))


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
        frozenset(Run(it[0], it[4], it[5]) for it in facts if it[2] == RUN and it[4]),
        frozenset(fact[4] for fact in facts if fact[2] == DESCRIBED and fact[4]),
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
            if 0 not in errors and _look_alike(new, old):
                shifts.update(it for it in errors if it <= _WIDEST_ZONES)  # records state years
            compared += 1
            continue
        every = new | old
        if every.bases == {STATED}:
            continue  # job ads have Unix times, which cannot be misread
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


def _look_alike(new: Dates, old: Dates) -> bool:
    """Not so a later attempt of the job, or another job with its id."""
    if new.users and old.users and new.users.isdisjoint(old.users):
        return False
    pairs = product(sorted(new.runs)[-8:], sorted(old.runs)[-8:])
    return not (new.runs and old.runs) or any(
        this.outcome == that.outcome and this.end - this.start == that.end - that.start
        for this, that in pairs
    )


def _check_overlap(source: str, sample: dict[str, Dates], known: dict[str, Dates]) -> None:
    """One scheduler never has two jobs with one id at once."""
    clashes = []
    for job, dates in sample.items():
        every = dates | known[job]
        if not dates.submitted <= known[job].submitted and _are_two_at_once(every):
            clashes.append(job)
    if len(clashes) > len(sample) // 20:
        raise UsageError(
            f"job {clashes[0]} of {source} would be two different jobs at once, so the input comes"
            " from more than one scheduler, and does not tell them apart: ingest each one's files"
            " with its own --source"
        )


def _are_two_at_once(dates: Dates) -> bool:
    submitted, ended = _distinct(dates.submitted), _distinct(dates.ended)
    if len(submitted) < 2:
        return False
    if not dates.is_per_attempt:
        return len(ended) > 1 and submitted[1] < ended[0] - _SLACK
    # Each attempt has a submit time of its own, but no two run at once.
    return any(
        first.start < second.start < first.end - _SLACK and first.end != second.end
        for first, second in pairwise(sorted(dates.runs))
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
