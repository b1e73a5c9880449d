"""Turns complete lists of a cluster's open jobs into facts of what changed between them."""

from typing import Any, Final

from jobledger.connectors.base import Position
from jobledger.connectors.slurm.collector import Collector
from jobledger.connectors.slurm.reasons import phase_of
from jobledger.connectors.slurm.record import Record, sighting
from jobledger.schemas import facts
from jobledger.schemas.batch import Coverage
from jobledger.schemas.facts import Fact

_ATTRIBUTED: Final = ("resources", "throttled")


class Listing:
    """The position holds the time of the last list, and each job in it as [start, phase]."""

    def __init__(self, stream: str, interval: float) -> None:
        self._stream = stream
        self._longest_pause = max(120_000, 4000 * interval)
        self._covered_from: int | None = None
        self._last_at: int | None = None
        self._told: dict[str, tuple[Any, ...]] = {}

    def compare(
        self, collector: Collector, cluster: str, at: int, position: Position
    ) -> dict[str, Any]:
        """Add facts for `collector.open`, which is all that was open at `at`, and for the jobs
        that have gone. Returns the new position."""
        before: dict[str, list[Any]] = position.get("open", {})
        last_at: int = position.get("at", at)
        at = max(at, last_at)
        has_paused = at - last_at > self._longest_pause
        # After a restart or a failed send, stored jobs can be missing from the position. They
        # must not grow with the new coverage.
        if self._covered_from is None or has_paused or self._last_at != last_at:
            self._covered_from, self._told = at, {}
        batch = collector.batch(cluster)
        now: dict[str, list[Any]] = {}
        told = {}
        for record in collector.open:
            record.seen_at = max(at, record.submit or 0, record.start or 0)
            phase = phase_of(record, record.seen_at)
            if record.state == "COMPLETING":  # it may have ended, or be on its way back
                if record.id in before:
                    now[record.id] = before[record.id]
                continue
            news = told[record.id] = _news(record, phase)
            is_unchanged = self._told.get(record.id) == news
            if is_unchanged and "[" not in record.id:
                now[record.id] = [record.start, phase]
                continue
            for key in collector.put(record):
                now[key] = [record.start, phase]
                if not is_unchanged or key not in before:
                    earlier = None if has_paused else before.get(key)
                    batch.facts[key] += _changes(record, phase, before.get(key), earlier, last_at)
        for key, (start, _) in before.items():
            if key not in now:
                batch.facts.setdefault(key, []).extend(_gone(start, last_at, at, has_paused))
        batch.coverage.append(Coverage(self._stream, self._covered_from, at))
        self._told, self._last_at = told, at
        return {"at": at, "open": now}


def _news(record: Record, phase: str) -> tuple[Any, ...]:
    return (
        phase, record.submit, record.eligible, record.start, record.queue, record.account,
        record.allocated, record.requested,
    )  # fmt: skip


def _changes(
    record: Record, phase: str, before: list[Any] | None, unbroken: list[Any] | None, last_at: int
) -> list[Fact]:
    """`before` is the job in the last list, and `unbroken` the same unless that is long ago."""
    at = record.seen_at
    assert at
    lap = int(at in (record.submit, record.start))
    said = [sighting(record)]
    if before and not unbroken and before[1] in _ATTRIBUTED:
        said.append(facts.waiting(last_at + 1, "queued"))  # nobody saw why it waited meanwhile
    if unbroken == [record.start, phase]:
        return said
    if record.start is None:
        if record.reason:
            said.append(facts.waiting(at, phase, lap=lap))
        if record.submit and record.eligible == record.submit:
            said.append(facts.eligible(record.submit, lap=1))
    elif phase == "suspended":
        said.append(facts.suspended(at, is_free=True, lap=lap))
    elif before == [record.start, "suspended"]:
        said.append(facts.resumed(at, lap=1))
    return said


def _gone(start: int | None, last_at: int, at: int, has_paused: bool) -> list[Fact]:
    """This gives way to any record of the end. Tasks that are cancelled by index get none."""
    if start is None:
        return [facts.finished(last_at + 1 if has_paused else at, "unknown", lap=2)]
    return [facts.progress(max(last_at, start), start), facts.finished(at, "unknown", lap=2)]
