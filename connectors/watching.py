"""Following a scheduler that shows only each task's present state, one jobset at a time.

Such a scheduler forgets earlier attempts and deleted tasks without a word. So the position holds
the tasks that are open, and how their attempts began.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Final

import msgspec
from msgspec import Struct

from jobledger.connectors.base import Position
from jobledger.connectors.remote import CONCURRENCY
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage, Gap
from jobledger.schemas.errors import LedgerError, UnavailableError
from jobledger.schemas.facts import Fact
from jobledger.schemas.times import DAY, HOUR

# A change is looked for this long after the time that it is stamped with.
OVERLAP: Final = 60_000
STREAM: Final = "tasks"
_RECORDS_PER_BATCH: Final = 25_000
# With this many jobsets failing in one poll, the service is down: the rest are not tried.
_MAX_FAILURES: Final = 4


class Attempt(Struct, array_like=True, gc=False):
    start: int
    alive: int  # when it was last seen running
    restarts: int  # by the scheduler's count, before this attempt
    is_over: bool = False
    is_lost: bool = False  # it is over, and nothing tells since when

    def interrupted(self, end: int | None, outcome: str = "requeued") -> Fact:
        """With no `end`, the run counts up to its last sign of life."""
        self.is_over, self.is_lost = True, end is None
        if end is None:
            return facts.run(self.start, executing_at=self.start, alive_at=self.alive)
        self.alive = end
        return facts.run(self.start, executing_at=self.start, ended_at=end, outcome=outcome)


class Watch(Struct, kw_only=True, omit_defaults=True):
    """What is remembered of one jobset."""

    id: str
    created: int
    since: int | None = None  # the next listing is of changes from then on; None: of all tasks
    is_read: bool = False  # whether any listing of its tasks has reached the last page
    seen_at: int = 0  # of the last whole listing that left tasks open
    open: dict[str, int] = {}  # when each open task was created, by key
    attempts: dict[str, list[Attempt]] = {}  # of tasks that are running, or have been restarted

    @property
    def key(self) -> str:
        return f"{self.id.lower()}@{self.created}"

    def running(self, key: str) -> Attempt | None:
        attempts = self.attempts.get(key)
        return attempts[-1] if attempts and not attempts[-1].is_over else None

    def listed(self, newest: int | None, now: int) -> None:
        """A listing of its tasks has reached the last page."""
        self.since, self.is_read = advanced(self.since, newest, now), True
        if self.open:
            self.seen_at = now

    def confirm_running(self) -> None:
        """No listing showed a change to them, so the running tasks were alive at the last."""
        for key in self.attempts:
            if attempt := self.running(key):
                attempt.alive = max(attempt.alive, self.seen_at)

    def lose(self, key: str, at: int) -> list[Fact]:
        """The facts of an open task that is no longer there."""
        attempt = self.running(key)
        self.attempts.pop(key, None)
        end = facts.finished(max(at, self.open.pop(key)), "unknown", final=False)
        return [attempt.interrupted(None), end] if attempt else [end]


class Memory(Struct, kw_only=True, omit_defaults=True):
    """A position. A connector adds its watches."""

    covered_from: int = 0
    polled_at: int = 0  # to the hour
    since: int | None = None  # for the listing of jobsets


type Output = Iterator[tuple[Batch, Position]]


class WatchingStream[M: Memory](ABC):
    name = STREAM

    def __init__(self, source: str, scheduler: str, interval: float, memory_kind: type[M]) -> None:
        self.interval = interval
        self._names, self._memory_kind = (source, scheduler), memory_kind

    @abstractmethod
    def read(self, memory: M, outbox: Outbox, workers: Executor) -> Output:
        """Ask the scheduler what has changed, and end with `outbox.finish`."""

    def poll(self, position: Position) -> Output:
        try:
            memory = msgspec.convert(position, self._memory_kind)
        except msgspec.ValidationError:
            raise LedgerError(
                "its saved position is damaged: delete this source's file in the data folder's"
                " positions/, and everything is read again"
            ) from None
        outbox = Outbox(*self._names, memory, position)
        yield from outbox.resend()
        workers = ThreadPoolExecutor(CONCURRENCY)
        try:
            yield from self.read(memory, outbox, workers)
        finally:
            workers.shutdown(wait=False, cancel_futures=True)


def advanced(since: int | None, newest: int | None, now: int) -> int | None:
    """Where the next listing begins, after a whole one in which `newest` was the last change."""
    return since if newest is None else max(since or 0, min(now - OVERLAP, newest + 1))


class Outbox:
    """Gathers one poll's facts, and hands them on with the memory that goes with them."""

    def __init__(self, source: str, scheduler: str, memory: Memory, position: Position) -> None:
        self._names = source, scheduler
        self._memory = memory
        self._saved = position
        self._failures: list[UnavailableError] = []
        self._empty()

    def _empty(self) -> None:
        self.jobs = Batch(*self._names)
        self.jobsets = Batch(*self._names, kind="jobset")
        self._has_open = False

    def add(self, key: str, new: list[Fact]) -> None:
        if earlier := self.jobs.facts.get(key):
            new = earlier + new
        self.jobs.facts[key] = new

    def add_open(self, key: str, new: list[Fact], changed_at: int) -> None:
        if changed_at < self._memory.covered_from:
            new.append(facts.watched(self._memory.covered_from))
        self._has_open = True
        self.add(key, new)

    def lose_jobset(self, watch: Watch, keys: Iterable[str], at: int) -> None:
        """The jobset is gone, and with it the record of how these tasks ended."""
        watch.confirm_running()
        lost = list(keys)
        for key in lost:
            self.add(key, watch.lose(key, at))
        if lost or not watch.is_read:
            reason = f"job {watch.id} was deleted before the end of all its tasks was seen"
            self.jobs.gaps.append(
                Gap(watch.key, min(watch.seen_at or watch.created, at), at, reason)
            )

    def begin(self, now: int, retention: int) -> None:
        memory = self._memory
        memory.covered_from = memory.covered_from or now
        if 0 < memory.polled_at < now - retention - HOUR:
            reason = f"no poll for more than {retention // DAY} days, after which jobs are purged"
            self.jobs.gaps.append(Gap(STREAM, memory.polled_at, now - retention, reason))
        memory.polled_at = now // HOUR * HOUR

    def is_hopeless_after(self, error: UnavailableError) -> bool:
        """One jobset could not be read. That need not keep the others out of the ledger."""
        self._failures.append(error)
        return len(self._failures) >= _MAX_FAILURES

    def finish(self, now: int) -> Output:
        if not self._failures:
            start = self._memory.covered_from
            self.jobs.coverage.append(Coverage(STREAM, start, max(start, now)))
        yield from self._flush()
        if self._failures:
            raise self._failures[0]

    def resend(self) -> Output:
        """What the last poll saved, and may not have sent."""
        if unsent := self._saved.get("unsent"):
            self.jobs, self.jobsets = msgspec.convert(unsent, tuple[Batch, Batch])
            yield from self._flush()

    def flush_if_full(self) -> Output:
        if self.jobs.records >= _RECORDS_PER_BATCH:
            yield from self._flush()

    def _flush(self) -> Output:
        position: dict[str, Any] = msgspec.to_builtins(self._memory)
        if self._has_open:
            # An open task must be in the position before it is in the ledger. Otherwise a crash
            # and a deletion would leave it running there for ever.
            self._saved = {**position, "unsent": msgspec.to_builtins([self.jobs, self.jobsets])}
            yield Batch(*self._names), self._saved
        if self.jobsets.facts:
            yield self.jobsets, self._saved
        self._saved = position
        yield self.jobs, position
        self._empty()
