"""Tells from a ClickHouse part's files whether one of them was cut short."""

import re
from pathlib import Path
from typing import Final

# A part's `bytes_on_disk` counts all of its other files.
_DESCRIPTIONS: Final = (
    "checksums.txt", "columns.txt", "columns_substreams.txt", "default_compression_codec.txt",
    "metadata_version.txt",
)  # fmt: skip
_COLUMNS: Final = re.compile(rb"columns (format|substreams) version: 1\n(\d+) columns:\n")
_SUBSTREAMS: Final = re.compile(rb"(?m)^(\d+) substreams for column .*\n")
# Then comes one compressed block: its checksum, method and length.
_CHECKSUMS: Final = re.compile(rb"(?s)(checksums format version: 4\n.{16}).(.{4})")


def data_bytes(part: Path) -> int:
    return sum(file.stat().st_size for file in part.iterdir() if file.name not in _DESCRIPTIONS)


def is_described_whole(part: Path) -> bool:
    """The engine reads these files only at its next start, and then sets the part aside."""
    return all(_is_whole(it.read_bytes()) for it in part.iterdir() if it.name in _DESCRIPTIONS)


def _is_whole(text: bytes) -> bool:
    if block := _CHECKSUMS.match(text):
        return len(text) >= len(block[1]) + int.from_bytes(block[2], "little")
    if header := _COLUMNS.match(text):
        columns, substreams = int(header[2]), _SUBSTREAMS.findall(text)
        if header[1] == b"substreams" and len(substreams) < columns:
            return False
        return text.count(b"\n") >= 2 + columns + sum(map(int, substreams))
    return bool(text)
