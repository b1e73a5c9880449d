"""Lists the queue again and again, and passes on what has changed."""

import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Final

import orjson

from jobledger.connectors.base import Position
from jobledger.connectors.htcondor.events import SCHEDULER
from jobledger.connectors.htcondor.history import meaning
from jobledger.connectors.htcondor.history.reading import parsed
from jobledger.connectors.htcondor.history.runs import RUNNING, SUSPENDED, TRANSFERRING
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage, Reject
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import now_ms

STREAM: Final = "schedd"
_JOBS_PER_BATCH: Final = 10_000
# A long queue is listed less often, so that the schedd spends little of its time on it.
_PAUSE_PER_SECOND_LISTING: Final = 10


class Sightings:
    """What the event log's thread has seen, for the queue's thread to take."""

    def __init__(self) -> None:
        self.read_until = 0  # all that was logged before this is stored
        self.has_paused = threading.Event()  # the log's first poll is over
        self._has_ended: dict[str, bool] = {}
        self._lock = threading.Lock()

    def note(self, said: dict[str, list[Fact]]) -> None:
        ended = {job: _has_end(own) for job, own in said.items()}
        with self._lock:
            self._has_ended.update(ended)

    def update(self, open_jobs: set[str]) -> None:
        with self._lock:
            seen, self._has_ended = self._has_ended, {}
        open_jobs.update(seen)
        open_jobs.difference_update(job for job, has_ended in seen.items() if has_ended)


def _has_end(said: Iterable[Fact]) -> bool:
    return any(fact[2] == facts.FINISHED for fact in said)


class QueueStream:
    """Its position is the jobs that have not been seen to end."""

    name = STREAM

    def __init__(
        self,
        source: str,
        list_queue: Callable[[], list[bytes]],
        interval: float,
        log: Sightings | None,
        *,
        once: bool,
    ) -> None:
        self.interval = self._shortest_interval = interval
        self._source, self._list_queue, self._log, self._once = source, list_queue, log, once
        self._open: set[str] | None = None
        self._listed: dict[int, str] = {}  # job ids by the hash of their line
        self._suspended: set[str] = set()
        self._absent_since: dict[str, int] = {}
        self._covered_from: int | None = None

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        if self._open is None:
            self._open = {f"{it}.{proc}" for it, procs in position.items() for proc in procs}
        if self._log is not None:
            if self._once:
                self._log.has_paused.wait()
            self._log.update(self._open)
            if self._covered_from is not None and not self._open:
                return  # the log will tell of the next job
        now = now_ms() // 1000 * 1000
        try:
            lines = self._list_queue()
        except UnavailableError as error:
            self._covered_from, self._listed = None, {}
            note = f"the schedd does not answer, so only the files are read for now: {error}"
            yield Batch(self._source, SCHEDULER, notes=[note]), _position_of(self._open)
            return
        took = (now_ms() - now) // 1000
        self.interval = max(self._shortest_interval, _PAUSE_PER_SECOND_LISTING * (took - 1))
        yield from self._changes(lines, now, self._open, position)

    def _changes(
        self, lines: list[bytes], now: int, expected: set[str], position: Position
    ) -> Iterator[tuple[Batch, Position]]:
        """Nothing is remembered until it is stored, so a failure to store loses nothing."""
        listed = {
            key: job for key in map(hash, lines) if (job := self._listed.get(key)) is not None
        }
        changed = iter([line for line in lines if hash(line) not in listed])
        open_jobs, suspended = set(expected), set(self._suspended)
        while some := list(islice(changed, _JOBS_PER_BATCH)):
            batch = Batch(self._source, SCHEDULER, records=len(some))
            for line in some:
                listed[hash(line)] = self._read(line, now, batch, suspended)
            for job, said in batch.facts.items():
                (open_jobs.discard if _has_end(said) else open_jobs.add)(job)
            yield batch, position
        present = set(listed.values())
        is_complete = "" not in present
        absent = {job: self._absent_since.get(job, now) for job in expected - present}
        if self._log is not None:
            self._log.update(open_jobs)
        lost = {
            job: [facts.finished(since, "unknown")]
            for job, since in absent.items()
            if is_complete and job in open_jobs and self._is_log_read(since)
        }
        open_jobs -= lost.keys()
        start = now if self._covered_from is None else self._covered_from
        expected |= open_jobs
        last = Batch(self._source, SCHEDULER, lost, coverage=[Coverage(STREAM, start, now)])
        yield last, _position_of(open_jobs)
        self._open, self._listed, self._suspended = open_jobs, listed, suspended & present
        self._absent_since, self._covered_from = absent, start

    def _is_log_read(self, listed_at: int) -> bool:
        """A job that has left the queue has its end in the log, unless that has a gap."""
        return self._log is None or self._once or self._log.read_until > listed_at + 10_000

    def _read(self, line: bytes, now: int, batch: Batch, suspended: set[str]) -> str:
        """Returns the job's id, or "" if that cannot be told."""
        job = ""
        try:
            attributes = orjson.loads(line.decode(errors="replace"))
            job = "{ClusterId:d}.{ProcId:d}".format_map(attributes)
            ad = parsed(attributes)
            if isinstance(ad, str):
                raise ValueError(ad)
            ad.listed = now_ms() // 1000
            said = meaning.facts_of(ad)
        except (ValueError, KeyError, TypeError) as error:
            reason = str(error) if type(error) is ValueError else "the ad is not understood"
            batch.rejects.append(Reject(f"the queue's ad of job {job}", reason, at=now))
            return job
        if ad.status == SUSPENDED:
            suspended.add(job)
        elif job in suspended:
            suspended.remove(job)
            if ad.status in (RUNNING, TRANSFERRING) and self._log is None:
                said.append(facts.resumed(now))
        if said:
            # From here on, coverage vouches for it.
            batch.facts[job] = said if _has_end(said) else [*said, facts.watched(now)]
            batch.identity = batch.identity or meaning.access_point(ad) or None
        return job


def _position_of(open_jobs: set[str]) -> Position:
    clusters: dict[str, list[int]] = {}
    for job in sorted(open_jobs):
        cluster, _, proc = job.partition(".")
        clusters.setdefault(cluster, []).append(int(proc))
    return clusters
