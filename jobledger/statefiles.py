"""Small state files in the data folder."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from jobledger.schemas.errors import LedgerError

FORMAT = 1


def position_file(data: Path, source: str, stream: str) -> Path:
    return data / "positions" / f"{quote(source, safe='')}+{quote(stream, safe='')}.json"


def position_files(data: Path, source: str) -> list[Path]:
    return sorted((data / "positions").glob(f"{quote(source, safe='')}+*.json"))


def read_state(path: Path) -> dict[str, Any]:
    try:
        saved = orjson.loads(path.read_bytes())
        if saved["format"] > FORMAT:
            raise LedgerError(f"{path} was written by a newer jobledger: upgrade to use it")
        return dict(saved["state"])
    except FileNotFoundError:
        return {}
    except ValueError, KeyError, TypeError:
        raise LedgerError(f"{path} is damaged: delete it, and input is read again") from None


def write_state(path: Path, state: dict[str, Any]) -> None:
    """All or nothing, even across a power cut."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    with draft.open("wb") as file:
        file.write(orjson.dumps({"format": FORMAT, "state": state}))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
