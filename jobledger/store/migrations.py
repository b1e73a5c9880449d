"""Brings a store's tables and views up to this release."""

import re
from hashlib import sha256
from pathlib import Path
from time import time_ns
from typing import Final

import orjson

from jobledger import schemas
from jobledger.schemas.errors import LedgerError
from jobledger.store.engine import Engine, QueryError

_SQL: Final = Path(schemas.__file__).parent
_CREATE_STATE: Final = """
CREATE TABLE IF NOT EXISTS store_state (name String, value String, written UInt64)
ENGINE = ReplacingMergeTree(written) ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
"""


def read_state(engine: Engine) -> dict[str, str]:
    try:
        return dict(orjson.loads(engine.query("SELECT name, value FROM store_state FINAL"))["data"])
    except QueryError as error:
        if "UNKNOWN_TABLE" in str(error) or "UNKNOWN_DATABASE" in str(error):
            return {}
        raise


def write_state(engine: Engine, values: dict[str, str]) -> None:
    rows = (orjson.dumps((name, value, time_ns())) for name, value in values.items())
    engine.insert("store_state", b"\n".join(rows))


def migrate(engine: Engine) -> None:
    """Each migration can run twice, so a crash or a second worker does no harm."""
    state = read_state(engine)
    migrations = {f"migration {path.stem}": path for path in _files("migrations")}
    if newer := [name for name in state if name.startswith("migration") and name not in migrations]:
        raise LedgerError(
            f"this store was written by a newer jobledger ({newer[0]}): upgrade to open it"
        )
    if not state:
        engine.execute(_CREATE_STATE)
    for name, path in migrations.items():
        if name not in state:
            _run(engine, path.read_text())
            write_state(engine, {name: "applied"})
    views = "\n".join(path.read_text() for path in _files("views"))
    digest = sha256(views.encode()).hexdigest()
    if state.get("views") != digest:
        _run(engine, views)
        write_state(engine, {"views": digest})


def _files(folder: str) -> list[Path]:
    return sorted((_SQL / folder).glob("*.sql"))


def _run(engine: Engine, script: str) -> None:
    for statement in re.sub(r"(?m)^\s*--.*\n", "", script).split(";\n"):
        if statement.strip():
            engine.execute(statement)
