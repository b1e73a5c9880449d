"""Reads JSON a value at a time, so that memory does not grow with the file."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, Final

from jobledger.connectors.base import InputFile
from jobledger.schemas.errors import LedgerError

MAX_VALUE_CHARACTERS: Final = 256 << 20  # one job with all its steps
_BLOCK: Final = 1 << 20
_decode = json.JSONDecoder(strict=False).raw_decode
_between_values = re.compile(r"[\s,]*").match


def values(file: InputFile, opening: re.Pattern[str]) -> Iterator[tuple[int, Any]]:
    """Each value, numbered, that comes after a match of `opening` and before the next `]`."""
    with io.TextIOWrapper(file.open(), "utf-8-sig", "replace") as stream:
        text, at, number, is_inside = "", 0, 0, False
        while True:
            if is_inside:
                at = _between_values(text, at).end()  # type: ignore[union-attr]
                if text.startswith("]", at):
                    is_inside = False
                    continue
                try:
                    value, at = _decode(text, at)
                except RecursionError:
                    raise LedgerError(f"the JSON in {file.name} is nested too deeply") from None
                except ValueError as error:
                    if _is_broken(error, text):
                        raise _damaged(file, number) from None
                else:
                    number += 1
                    yield number, value
                    continue
            elif match := opening.search(text, at):
                at, is_inside = match.end(), True
                continue
            else:
                at = max(at, len(text) - 100)
            text, at = text[at:], 0
            if len(text) > MAX_VALUE_CHARACTERS:
                raise LedgerError(
                    f"a record in {file.name} is larger than {MAX_VALUE_CHARACTERS >> 20} MB"
                )
            if not (block := stream.read(max(_BLOCK, len(text)))):
                if is_inside and (text or not opening.match("{")):
                    raise _damaged(file, number)
                return
            text += block


def _is_broken(error: ValueError, text: str) -> bool:
    """As opposed to cut off by the end of what has been read."""
    if not isinstance(error, json.JSONDecodeError):
        return True
    return error.pos < len(text) - 16 and not error.msg.startswith("Unterminated string")


def _damaged(file: InputFile, number: int) -> LedgerError:
    return LedgerError(f"the JSON in {file.name} is damaged or cut off after {number:,} records")
