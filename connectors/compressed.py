"""Opens .gz files so that a damaged one is named, and a bomb is refused."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any, Final

from jobledger.schemas.errors import LedgerError

# Scheduler output shrinks 10 to 100 times; gzip's own limit, on one repeated byte, is about 1,030.
MAX_EXPANSION: Final = 500
ALWAYS_ALLOWED_BYTES: Final = 256 << 20


def open_gzip(path: Path, name: str) -> io.BufferedReader:
    return io.BufferedReader(_Unpacking(path, name), 1 << 16)


class _Unpacking(io.RawIOBase):
    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        self._packed = path.open("rb")
        self._unpacked = gzip.GzipFile(fileobj=self._packed)

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._unpacked.readinto(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise LedgerError(f"{self._name} is damaged: {error}") from None
        if self._unpacked.tell() > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self._packed.tell()):
            raise LedgerError(f"{self._name} unpacks to more than {MAX_EXPANSION} times its size")
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._unpacked.seek(offset, whence)

    def fileno(self) -> int:
        return self._packed.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._packed.close()
        super().close()
