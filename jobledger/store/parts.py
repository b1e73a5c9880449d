"""Frees the files of parts that a merge or a deletion has replaced."""

import time
from typing import TYPE_CHECKING, Final

import orjson

if TYPE_CHECKING:
    from jobledger.store.engine import Engine

# ClickHouse keeps a replaced part for `old_parts_lifetime`: this long, unless a table says less.
LONGEST_LIFETIME: Final = 480


def sweep(
    engine: Engine, *, older_than: int, patience: float, tables: list[str] | None = None
) -> bool:
    """Wake the cleanup, which by itself runs only every few minutes. False if parts remain."""
    replaced = f"""SELECT DISTINCT table FROM system.parts WHERE database = currentDatabase()
        AND NOT active AND remove_time <= now() - {older_than:d}
        AND (empty({{tables:Array(String)}}) OR has({{tables:Array(String)}}, table))"""
    deadline = time.monotonic() + patience
    while found := orjson.loads(engine.query(replaced, {"tables": tables or []}))["data"]:
        if time.monotonic() > deadline:
            return False
        for (table,) in found:
            engine.execute(f"SYSTEM STOP CLEANUP `{table}`")
            engine.execute(f"SYSTEM START CLEANUP `{table}`")
        time.sleep(0.1)
    return True
