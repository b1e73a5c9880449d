"""Follows many small files, found as they appear: user logs, and per-job history."""

import os
import re
import time
from collections.abc import Callable, Iterator
from glob import iglob
from pathlib import Path
from stat import S_ISREG
from typing import Final

from jobledger.connectors.base import Position
from jobledger.connectors.following import Chunk, Follower, Framing
from jobledger.connectors.htcondor import log_head
from jobledger.connectors.htcondor.event_log import (
    FRAMING,
    LONGEST_SILENCE,
    EventLog,
    Zones,
    note_unfinished,
)
from jobledger.connectors.htcondor.events import SCHEDULER
from jobledger.connectors.htcondor.history import long_form, tailing
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch
from jobledger.schemas.times import now_ms

WATCH_INTERVAL: Final = 30_000
_RECORDS_PER_BATCH: Final = 20_000
_SHORTEST_INTERVAL: Final = 1.0
# The schedd writes one under another name, and renames it once it is whole.
_PER_JOB_HISTORY: Final = re.compile(r"history\.(\d+\.\d+|.*#\d+\.\d+#\d+)")
_WHOLE_FILE: Final = Framing(lambda head: long_form.file_identity(head + b"\n*** "), len)

# Given a file and its saved state: what is new in it, each batch with the state after it.
type FileReader = Callable[[Path, Position], Iterator[tuple[Batch, Position]]]


class FolderStream:
    """Its position is each file's own, by path. No file is kept open."""

    interval = _SHORTEST_INTERVAL

    def __init__(self, source: str, name: str, patterns: list[Path], read: FileReader) -> None:
        self.name = name
        self._source, self._patterns, self._read = source, patterns, read

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        started = time.monotonic()
        found = dict(_files(self._patterns))
        self.interval = max(_SHORTEST_INTERVAL, 20 * (time.monotonic() - started))
        states = {name: state for name, state in position.items() if name in found}
        joined = Batch(self._source, SCHEDULER)
        if not found:
            joined.notes.append(f"no file matches {', '.join(map(str, self._patterns))} yet")
        for name, looks in found.items():
            state = states.get(name, {})
            if state.get("looks") == looks:
                continue
            try:
                for batch, state in self._read(Path(name), state):  # noqa: B020
                    _join(joined, batch)
                    states[name] = state
                    if joined.records >= _RECORDS_PER_BATCH:
                        yield joined, dict(states)
                        joined = Batch(self._source, SCHEDULER)
            except (PermissionError, FileNotFoundError) as error:
                joined.notes.append(f"cannot read {name}: {error.strerror or error}")
                continue
            states[name] = {**state, "looks": looks}
        if joined.records or joined.notes or states != position:
            yield joined, states


def _files(patterns: list[Path]) -> Iterator[tuple[str, list[int]]]:
    for pattern in patterns:
        names = [str(pattern)] if pattern.exists() else iglob(str(pattern), recursive=True)
        for name in names:
            inner = (os.path.join(top, it) for top, _, files in os.walk(name) for it in files)
            for path in inner if os.path.isdir(name) else [name]:
                try:
                    state = os.stat(path)
                except OSError:
                    continue
                if S_ISREG(state.st_mode):
                    yield path, [state.st_ino, state.st_size, state.st_mtime_ns]


def _join(joined: Batch, batch: Batch) -> None:
    for job, said in batch.facts.items():
        joined.facts.setdefault(job, []).extend(said)
    joined.records += batch.records
    joined.identity = joined.identity or batch.identity
    joined.rejects += batch.rejects
    joined.notes += [note for note in batch.notes if note not in joined.notes]


def _chunks(path: Path, framing: Framing, state: Position) -> Iterator[tuple[Chunk, Position]]:
    follower = Follower(path, framing, lambda only: [only])
    try:
        yield from follower.read(state.get("place", {}))
    finally:
        follower.close()


def read_ads(source: str, path: Path, state: Position) -> Iterator[tuple[Batch, Position]]:
    is_whole = bool(_PER_JOB_HISTORY.fullmatch(path.name))
    for chunk, place in _chunks(path, _WHOLE_FILE if is_whole else tailing.FRAMING, state):
        if not long_form.is_long_form(chunk.head):
            return
        needs_banner = long_form.has_banners(chunk.head)
        *others, last = tailing.read_chunk(source, chunk, needs_banner=needs_banner)
        yield from ((batch, state) for batch in others)
        yield last, (state := {"place": place})


class UserLogStream(FolderStream):
    """A user log vouches only for its own jobs, so it sends no coverage."""

    def __init__(
        self,
        source: str,
        patterns: list[Path],
        zones_of: Callable[[Chunk], Zones],
        *,
        is_only_log: bool,
        once: bool,
    ) -> None:
        super().__init__(source, "user-logs", patterns, self._read_log)
        self._zones_of, self._is_only_log, self._once = zones_of, is_only_log, once
        self._next_watch = 0

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        now = now_ms() // 1000 * 1000  # before reading: all that was written until now will be read
        for batch, position in super().poll(position):  # noqa: B020
            yield batch, position
        if not self._is_only_log or now < self._next_watch:
            return
        watched = {}
        for state in position.values():
            if state.get("unfinished"):
                latest = state["log"]["latest"]
                is_live = not self._once and now - latest <= LONGEST_SILENCE
                seen = [facts.watched(max(latest, now if is_live else 0))]
                watched.update(dict.fromkeys(state["unfinished"], seen))
        if watched:
            yield Batch(self._source, SCHEDULER, watched), position
            self._next_watch = now + WATCH_INTERVAL

    def _read_log(self, path: Path, state: Position) -> Iterator[tuple[Batch, Position]]:
        log = EventLog(self._source, None, state.get("log"))
        unfinished = set(state.get("unfinished", ()))
        for chunk, place in _chunks(path, FRAMING, state):
            if not log_head.is_event_log(chunk.head):
                return
            batch = log.read(chunk, self._zones_of(chunk))
            if self._is_only_log:
                batch.identity = log_head.access_point(chunk.data)
            note_unfinished(unfinished, batch)
            yield batch, {"place": place, "log": log.saved(), "unfinished": sorted(unfinished)}
