"""Reads a file in whole records, and follows one through rotation, truncation and restarts."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple
from zlib import crc32

from jobledger.connectors.base import InputFile, Position

CHUNK_BYTES: Final = 1 << 17  # with what is parsed from it, this fits the CPU's cache
MAX_RECORD_BYTES: Final = 4 << 20
HEAD_BYTES: Final = 65536
_BACKLOG_BYTES: Final = 4 << 20  # each piece of a followed file costs a whole cycle
_TAIL_BYTES: Final = 64
_REMEMBERED_FILES: Final = 200


@dataclass(frozen=True)
class Framing:
    # What tells the file from all others, given its first bytes; None while those are too few.
    # It must survive rotation.
    identity: Callable[[bytes], str | None]
    # How many of the leading bytes are whole records.
    boundary: Callable[[bytes], int]


class Chunk(NamedTuple):
    data: bytes
    offset: int
    file: InputFile
    identity: str
    head: bytes
    # The file before this one has gone, so there may have been more between them.
    may_follow_gap: bool = False


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def whole_records(
    file: BinaryIO,
    boundary: Callable[[bytes], int],
    offset: int = 0,
    *,
    to_the_end: bool = True,
    size: int = CHUNK_BYTES,
) -> Iterator[tuple[int, bytes]]:
    """(offset, bytes), cut between records. An overlong record is passed on in pieces, and so is
    an unfinished last one if `to_the_end`, for the parser to reject."""
    file.seek(offset)
    rest = b""
    while block := file.read(size):
        data = rest + block
        length = boundary(data)
        if len(data) - length > MAX_RECORD_BYTES:
            length = len(data)
        if length:
            yield offset, data[:length]
        offset, rest = offset + length, data[length:]
    if rest and to_the_end:
        yield offset, rest


def rotated_files(path: Path) -> list[Path]:
    """Oldest first, ending with `path` itself: `.N` with the highest oldest, `.old`, and dates."""
    pattern = re.compile(re.escape(path.name) + r"[.-](old|\d[\dT.-]*?)(\.gz)?")
    dated, numbered, old = [], {}, []
    for name in os.listdir(path.parent):
        if match := pattern.fullmatch(name):
            if match[1] == "old":
                old.append(path.with_name(name))
            elif match[1].isdigit() and len(match[1]) < 6:
                numbered[int(match[1])] = path.with_name(name)
            else:
                dated.append(path.with_name(name))
    files = sorted(dated) + [numbered[number] for number in sorted(numbered, reverse=True)]
    if old and files and old[0].stat().st_mtime < files[-1].stat().st_mtime:
        return [*old, *files, path]
    return [*files, *old, path]


class _Open(NamedTuple):
    stream: BinaryIO
    file: InputFile
    identity: str
    head: bytes


class Follower:
    """Keeps the current file open, so that it can finish one that rotation has deleted."""

    def __init__(
        self, path: Path, framing: Framing, family: Callable[[Path], list[Path]] = rotated_files
    ) -> None:
        self._path, self._framing, self._family = path, framing, family
        self._current: _Open | None = None
        self._idle_at: tuple[object, Position] | None = None

    def read(self, position: Position) -> Iterator[tuple[Chunk, Position]]:
        """What follows `position`, which is empty at first: then from the oldest file kept."""
        looks = self._looks()
        if self._idle_at == (looks, position):
            return
        may_follow_gap = False
        while True:
            position = self._resume(position)
            current = self._current
            following, is_adjacent = self._next(position)
            try:
                if current is not None:
                    for offset, data in whole_records(
                        current.stream,
                        self._framing.boundary,
                        position["offset"],
                        to_the_end=following is not None,
                        size=_BACKLOG_BYTES,
                    ):
                        end = offset + len(data)
                        tail = data[-_TAIL_BYTES:]
                        position = {**position, "offset": end, "tail": [len(tail), crc32(tail)]}
                        yield Chunk(data, offset, *current[1:], may_follow_gap), position
                        may_follow_gap = False
                if following is None:
                    break
            except BaseException:
                if following is not None:
                    following.stream.close()
                raise
            self.close()
            self._current = following
            may_follow_gap = bool(position) and not is_adjacent
            done = [*position["done"], position["file"]][-_REMEMBERED_FILES:] if position else []
            position = {"file": following.identity, "offset": 0, "tail": [0, 0], "done": done}
        if not position and not self._path.exists():
            raise FileNotFoundError(f"{self._path} does not exist")
        self._idle_at = (looks, position)

    def close(self) -> None:
        if self._current is not None:
            self._current.stream.close()
            self._current = None

    def _looks(self) -> object:
        """Changes whenever there can be something to read."""
        states = [os.fstat(self._current.stream.fileno())] if self._current else []
        with suppress(FileNotFoundError):
            states.append(self._path.stat())
        return [(state.st_ino, state.st_size, state.st_mtime_ns) for state in states]

    def _resume(self, position: Position) -> Position:
        """Open the position's file if it is still there, and check that it was only added to."""
        if not position:
            self.close()
            return position
        current = self._current
        if current is None or self._identify(current.stream)[0] != position["file"]:
            self.close()
            files = self._open_family()
            same = [file for file in files if file.identity == position["file"]]
            self._current = current = _keep_only(same[0] if same else None, files)
        if current is not None:
            length, checksum = position["tail"]
            current.stream.seek(position["offset"] - length)
            if crc32(current.stream.read(length)) != checksum:
                return {**position, "offset": 0, "tail": [0, 0]}
        return position

    def _next(self, position: Position) -> tuple[_Open | None, bool]:
        """The file to read after the position's, and whether that is known to come right after."""
        if self._current is not None:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._current.stream.fileno()), self._path.stat()):
                    return None, True
        files = self._open_family()
        identities = [file.identity for file in files]
        is_kept = position.get("file") in identities
        candidates = files[identities.index(position["file"]) :] if is_kept else files
        passed = {position.get("file"), *position.get("done", ())}
        unread = [file for file in candidates if file.identity not in passed]
        return _keep_only(unread[0] if unread else None, files), is_kept

    def _open_family(self) -> list[_Open]:
        """Rotation renames one file after another, so look again if it was under way."""
        while True:
            files: list[_Open] = []
            with suppress(FileNotFoundError):
                before = self._inodes()
                for path in before:
                    file = InputFile(path, str(path))
                    stream = file.open(buffering=0)  # a buffer would hide a rewrite in place
                    identity, head = self._identify(stream)
                    if identity is None:
                        stream.close()
                    else:
                        files.append(_Open(stream, file, identity, head))
                if self._inodes() == before:
                    return files
            _keep_only(None, files)

    def _inodes(self) -> dict[Path, int]:
        if not self._path.parent.is_dir():
            return {}
        return {path: path.stat().st_ino for path in self._family(self._path) if path.exists()}

    def _identify(self, stream: BinaryIO) -> tuple[str | None, bytes]:
        stream.seek(0)
        head = stream.read(HEAD_BYTES)
        return self._framing.identity(head), head


def _keep_only(kept: _Open | None, files: list[_Open]) -> _Open | None:
    for file in files:
        if file is not kept:
            file.stream.close()
    return kept
