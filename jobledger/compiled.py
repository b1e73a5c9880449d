"""Chooses between the modules that the build has compiled, and their source."""

import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from zlib import crc32

_PACKAGE = os.path.dirname(__file__)
STAMP = os.path.join(_PACKAGE, "compiled.stamp")  # only in a checkout, whose source can change


def source_checksum() -> str:
    checksum = 0
    for folder, _, names in sorted(os.walk(_PACKAGE, followlinks=True)):
        for name in sorted(it for it in names if it.endswith(".py")):
            with open(os.path.join(folder, name), "rb") as file:
                checksum = crc32(file.read(), checksum)
    return str(checksum)


def prefer_source_if_needed() -> None:
    """Python would take a compiled module even where its source has been edited since."""
    if os.environ.get("JOBLEDGER_UNCOMPILED") or _is_outdated():
        sys.path_hooks.insert(0, _source_finder)


def is_in_use() -> bool:
    from jobledger.streams import factset

    return not factset.__file__.endswith(".py")


def _is_outdated() -> bool:
    if not os.path.exists(STAMP):
        return False
    with open(STAMP) as stamp:
        return stamp.read() != source_checksum()


def _source_finder(folder: str) -> FileFinder:
    if not folder.startswith(_PACKAGE + os.sep):
        raise ImportError
    return FileFinder(folder, (SourceFileLoader, [".py"]))
