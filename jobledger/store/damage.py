"""Undoes parts that the embedded engine wrote only in part.

chDB takes a failed write for a good one, so a disk that fills during an insert or a merge leaves a
part with short files. An insert can be made again, and a merge's sources stay for 30 seconds.
"""

import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

import orjson

from jobledger.schemas.errors import LedgerError

_LOOK_SECONDS: Final = 3
# `bytes_on_disk` counts all other files.
_UNCOUNTED: Final = (
    "checksums.txt", "columns.txt", "columns_substreams.txt", "default_compression_codec.txt",
    "metadata_version.txt",
)  # fmt: skip
_PARTS: Final = """SELECT table, name, path, bytes_on_disk FROM system.parts
    WHERE active AND database = currentDatabase()"""


class PartGuard:
    def __init__(self, query: Callable[[str], bytes], execute: Callable[[str], None]) -> None:
        self._query, self._execute = query, execute
        self._whole: set[str] = set()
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
            for table in dict.fromkeys(table for table, _ in self._damaged()):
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
        paths = [path for name, path in self._damaged() if name == table]
        self._execute(f"DETACH TABLE `{table}` SYNC")
        try:
            for path in paths:
                shutil.rmtree(path)
        finally:
            self.repairs += 1
            self._execute(f"ATTACH TABLE `{table}`")
        self._resting.add(table)
        self._execute(f"SYSTEM STOP MERGES `{table}`")

    def _damaged(self) -> list[tuple[str, str]]:
        parts = self._rows(_PARTS)
        self._whole = {part[2] for part in parts if part[2] in self._whole or self._is_whole(*part)}
        return [(table, path) for table, _, path, _ in parts if path not in self._whole]

    def _is_whole(self, table: str, name: str, path: str, expected: int) -> bool:
        try:
            sizes = {file.name: file.stat().st_size for file in os.scandir(path)}
        except FileNotFoundError:
            return True  # it has been replaced since
        if any(not size for file, size in sizes.items() if file.endswith(".txt")):
            return False
        if sum(size for file, size in sizes.items() if file not in _UNCOUNTED) >= expected:
            return True
        check = f"CHECK TABLE `{table}` PART '{name}' SETTINGS check_query_single_value_result = 1"
        return bool(self._rows(check)[0][0])

    def _rows(self, sql: str) -> Any:
        return orjson.loads(self._query(sql))["data"]
