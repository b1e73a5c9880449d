"""The feeds as the store keeps them: each key's latest message, like a compacted topic."""

import re
import time
from collections.abc import Callable
from typing import Any, Final, NamedTuple

import orjson

from jobledger.schemas.errors import UsageError
from jobledger.schemas.feed import FEED_FORMAT, feed_message
from jobledger.store.ledger import Ledger
from jobledger.store.migrations import read_state, write_state
from jobledger.streams.entries import entry_of

NOW: Final = "now"
PAGE: Final = 5_000
_POLL_SECONDS: Final = 0.25


class Record(NamedTuple):
    cursor: str  # resumes after this message
    message: dict[str, Any]


class Draft(NamedTuple):
    key: str
    fields: dict[str, Any]
    columns: tuple[Any, ...] = ()  # what the feed's table has after `message`


def append(ledger: Ledger, feed: str, drafts: list[Draft]) -> None:
    """For the feed's one publisher. A message's version is also its place in the feed."""
    if not drafts:
        return
    ((last,),) = ledger.rows(f"SELECT max(sequence) FROM {feed}_feed")
    rows = []
    # Microseconds, so that versions still rise after a restore from a backup.
    for version, draft in enumerate(drafts, max(last, time.time_ns() // 1000) + 1):
        message = {"format": FEED_FORMAT, "key": draft.key, "version": version, **draft.fields}
        rows.append((draft.key, version, orjson.dumps(message).decode(), *draft.columns))
    ledger.engine.insert(f"{feed}_feed", b"\n".join(map(orjson.dumps, rows)))


def relay(
    ledger: Ledger,
    feed: str,
    destination: str,
    deliver: Callable[[list[dict[str, Any]]], None],
    *,
    at_a_time: int = PAGE,
) -> None:
    """Hands on what `destination` has not had. Only a crash in mid-delivery causes a repeat."""
    name = f"{feed} relayed to {destination}"
    reader = StoreReader(ledger, feed, read_state(ledger.engine).get(name))
    while records := reader.read():
        for start in range(0, len(records), at_a_time):
            part = records[start : start + at_a_time]
            deliver([record.message for record in part])
            write_state(ledger.engine, {name: part[-1].cursor})


class StoreReader:
    def __init__(
        self,
        ledger: Ledger,
        feed: str,
        cursor: str | None,
        refresh: Callable[[], None] | None = None,
    ) -> None:
        """`refresh` is called before each look at the feed."""
        self._ledger, self._feed, self._refresh = ledger, feed, refresh
        self._table = "ledger" if feed == "jobs" else f"{feed}_feed"
        self._prefix = f"{feed}-{read_state(ledger.engine)['identity']}-"
        self._sequence = 0
        if cursor == NOW:
            ((self._sequence,),) = ledger.rows(f"SELECT max(sequence) FROM {self._table}")
        elif cursor is not None:
            if not (match := re.fullmatch(self._prefix + r"([0-9]{1,18})", cursor)):
                raise UsageError(
                    f"{cursor[:80]!r} is not a cursor of this ledger's {feed} feed:"
                    " leave it out to read from the beginning"
                )
            self._sequence = int(match[1])

    @property
    def cursor(self) -> str:
        return f"{self._prefix}{self._sequence}"

    def read(self, wait: float = 0) -> list[Record]:
        deadline = time.monotonic() + wait
        while True:
            if self._refresh:
                self._refresh()
            # The page's end is found on one narrow column, so that wide rows are read only once.
            ((last,),) = self._ledger.rows(f"""
                SELECT max(sequence) FROM (
                    SELECT sequence FROM {self._table} WHERE sequence > {self._sequence}
                    ORDER BY sequence LIMIT {PAGE})""")
            if last:
                page = self._messages(f"sequence > {self._sequence} AND sequence <= {last}")
                self._sequence = last
                if page:
                    return [Record(f"{self._prefix}{number}", message) for number, message in page]
            elif (left := deadline - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))
            else:
                return []

    def _messages(self, where: str) -> list[tuple[int, dict[str, Any]]]:
        if self._feed == "jobs":
            return [
                (key.sequence, feed_message(entry_of(*key[:5], key.facts)))
                for key in self._ledger.keys(where, order="sequence", limit=2 * PAGE)
            ]
        columns = "sequence, message, user" if self._feed == "alerts" else "sequence, message"
        table = self._ledger.table(
            f"SELECT {columns} FROM {self._table} FINAL WHERE {where} ORDER BY sequence"
        )
        return [
            (row.pop("sequence"), orjson.loads(row.pop("message")) | row) for row in table.dicts()
        ]
