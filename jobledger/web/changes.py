"""Notices that the ledger changed, and lets all open pages share one answer to each question.

Nothing here runs by itself: with no page waiting, the ledger is left alone.
"""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any, Final, cast

from jobledger.feeds.news import heartbeats_matter, latest_blocks
from jobledger.store.ledger import Ledger
from jobledger.web.sources import covered_to

LOOK_SECONDS: Final = 0.5
HEARTBEAT_SECONDS: Final = 10  # time passing is shown in steps of this
# A new version is announced no sooner than this many times what answering the last one took,
# which leaves most of the machine to ingestion however fast the ledger changes.
PACE: Final = 5
MAX_PAUSE_SECONDS: Final = 30
MAX_SHARED_ANSWERS: Final = 64


@dataclass
class _Version:
    name: str
    born: float
    answers: dict[Hashable, asyncio.Task[Any]] = field(default_factory=dict)
    spent: float = 0  # seconds in which an answer was being worked out
    last_answered: float = -inf

    def is_resting(self, now: float) -> bool:
        is_busy = any(not task.done() for task in self.answers.values())
        return now - self.born < min(inf if is_busy else PACE * self.spent, MAX_PAUSE_SECONDS)


class Changes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._version = _Version("", -inf)
        self._looking = asyncio.Lock()
        self._looked = self._heard = -inf
        self._written: tuple[int, ...] | None = None
        self._heartbeats = self._counted_heartbeats = 0
        self._covered: dict[str, str] = {}

    async def after(self, cursor: str | None, timeout: float) -> dict[str, Any]:
        """The state of the ledger, as soon as it is not that of `cursor`."""
        deadline = monotonic() + timeout
        while True:
            await self._look_if_due()
            current = f"{self._version.name}-{self._heartbeats}"
            if current != cursor or monotonic() >= deadline:
                return {"cursor": current, "version": self._version.name, "covered": self._covered}
            await asyncio.sleep(max(self._looked + LOOK_SECONDS - monotonic(), 0))

    async def shared[T](self, question: Hashable, work: Callable[[], T]) -> T:
        """`work()`, done once for each version of the ledger."""
        await self._look_if_due()
        version = self._version
        if question not in version.answers:
            if len(version.answers) >= MAX_SHARED_ANSWERS:
                del version.answers[next(iter(version.answers))]
            version.answers[question] = asyncio.create_task(_answer(version, question, work))
        return cast(T, await asyncio.shield(version.answers[question]))

    async def _look_if_due(self) -> None:
        async with self._looking:
            now = monotonic()
            if now - self._looked < LOOK_SECONDS:
                return
            if not self._version.is_resting(now):
                name = await asyncio.to_thread(self._look, now)
                if name != self._version.name:
                    self._version = _Version(name, monotonic())
            self._looked = monotonic()

    def _look(self, now: float) -> str:
        blocks = latest_blocks(self._ledger)
        written = tuple(blocks.get(table, 0) for table in ("ledger", "gap_rows", "reject_rows"))
        heartbeats = blocks.get("heartbeats", 0)
        is_due = written != self._written or now - self._heard >= HEARTBEAT_SECONDS
        if heartbeats != self._heartbeats and is_due:
            self._covered = covered_to(self._ledger)
            if written != self._written or heartbeats_matter(self._ledger):
                self._counted_heartbeats = heartbeats
            self._heartbeats, self._heard = heartbeats, now
        self._written = written
        return ".".join(map(str, (*written, self._counted_heartbeats)))


async def _answer[T](version: _Version, question: Hashable, work: Callable[[], T]) -> T:
    def timed() -> T:
        started = monotonic()
        try:
            return work()
        finally:
            version.spent += monotonic() - max(started, version.last_answered)
            version.last_answered = monotonic()

    try:
        return await asyncio.to_thread(timed)
    except Exception:
        version.answers.pop(question, None)  # the next to ask tries again
        raise
