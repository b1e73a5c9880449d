"""Undoes parts that the embedded engine wrote only in part.

chDB takes a failed write for a good one, so a disk that fills during an insert or a merge leaves a
part with short files. An insert can be made again, and a merge's sources stay for 30 seconds.
"""

import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

import orjson

from jobledger.schemas.errors import LedgerError
from jobledger.store import part_files

log = logging.getLogger(__name__)

_LOOK_SECONDS: Final = 3
_PARTS: Final = "system.parts WHERE database = currentDatabase()"


class _Part(NamedTuple):
    """Columns of `system.parts`."""

    table: str
    name: str
    path: str
    bytes_on_disk: int
    min_block_number: int
    max_block_number: int

    @property
    def is_inserted(self) -> bool:
        return self.name == f"all_{self.min_block_number}_{self.min_block_number}_0"


class PartGuard:
    def __init__(
        self, folder: Path, query: Callable[[str], bytes], execute: Callable[[str], None]
    ) -> None:
        """Make it before the engine starts, which itself checks the parts that it finds."""
        self._query, self._execute = query, execute
        self._found_at_start = {_identity(path) for path in folder.glob("store/*/*/*")}
        self._accepted: set[str] = set()  # paths of active parts
        self._resting: set[str] = set()  # tables whose next merge would fail as the last did
        self._looking = threading.Lock()
        self._is_stopped = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self.repairs = 0  # compare it only after `look`, which waits for one in progress
        self._watcher.start()

    def stop(self) -> None:
        self._is_stopped.set()
        self._watcher.join()

    def look(self) -> None:
        with self._looking:
            for table in dict.fromkeys(part.table for part in self._damaged()):
                self._repair(table)

    def _watch(self) -> None:
        while not self._is_stopped.wait(_LOOK_SECONDS):
            with suppress(LedgerError, OSError):
                with self._looking:
                    for table in self._resting:
                        self._execute(f"SYSTEM START MERGES `{table}`")
                    self._resting.clear()
                self.look()

    def _repair(self, table: str) -> None:
        """Attached again, a table takes back the parts that a missing one had replaced."""
        self._execute(f"SYSTEM STOP MERGES `{table}`")
        paths = [part.path for part in self._damaged() if part.table == table]
        self._execute(f"DETACH TABLE `{table}` SYNC")
        try:
            for path in paths:
                shutil.rmtree(path)
        finally:
            try:
                self._execute(f"ATTACH TABLE `{table}`")
            finally:
                self.repairs += 1
        self._resting.add(table)
        self._execute(f"SYSTEM STOP MERGES `{table}`")

    def _damaged(self) -> list[_Part]:
        rows = self._rows(f"SELECT {', '.join(_Part._fields)} FROM {_PARTS} AND active")
        parts = [_Part(*row) for row in rows]
        damaged = [
            part
            for part in parts
            if part.path not in self._accepted
            and _identity(Path(part.path)) not in self._found_at_start
            and not self._is_whole(part)
            and self._can_undo(part)
        ]
        self._accepted = {part.path for part in parts if part not in damaged}
        return damaged

    def _is_whole(self, part: _Part) -> bool:
        try:
            if not part_files.is_described_whole(Path(part.path)):
                return False
            if part_files.data_bytes(Path(part.path)) >= part.bytes_on_disk:
                return True
        except FileNotFoundError:
            return True  # it has been replaced since
        check = f"CHECK TABLE `{part.table}` PART '{part.name}'"
        return bool(self._rows(f"{check} SETTINGS check_query_single_value_result = 1")[0][0])

    def _can_undo(self, part: _Part) -> bool:
        if part.is_inserted:
            return True
        blocks = [part.min_block_number, part.max_block_number]
        sources = self._rows(f"""
            SELECT min(min_block_number), max(max_block_number) FROM {_PARTS} AND NOT active
                AND table = '{part.table}'
                AND min_block_number >= {blocks[0]} AND max_block_number <= {blocks[1]}""")
        if sources == [blocks]:
            return True
        log.error("%s is damaged, and what it was made from is gone: restore a backup", part.path)
        return False

    def _rows(self, sql: str) -> Any:
        return orjson.loads(self._query(sql))["data"]


def _identity(part: Path) -> tuple[str, ...]:
    """Its table's id and its name, however the folder above them is spelled."""
    return part.parts[-2:]
