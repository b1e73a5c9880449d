"""Reads a feed from a cursor on, from Kafka or from the store."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Final, NamedTuple, Protocol

import orjson

from jobledger.feeds import FEEDS
from jobledger.schemas.errors import UsageError
from jobledger.schemas.feed import feed_message
from jobledger.session import Session
from jobledger.store.ledger import Ledger
from jobledger.store.migrations import read_state
from jobledger.streams.step import entry_of

NOW: Final = "now"
PAGE: Final = 5_000
_POLL_SECONDS: Final = 0.25


class Record(NamedTuple):
    cursor: str  # resumes after this message
    message: dict[str, Any]


class Reader(Protocol):
    @property
    def cursor(self) -> str:
        """Resumes after all that was read."""

    def read(self, wait: float = 0) -> list[Record]:
        """The next page. Empty if the feed is read to its end, and stays so for `wait` seconds."""

    def close(self) -> None: ...


@contextmanager
def open_feed(session: Session, feed: str, cursor: str | None = None) -> Iterator[Reader]:
    """From after `cursor`; from the beginning without one; from the end if it is `NOW`."""
    if feed not in FEEDS:
        raise UsageError(f"unknown feed {feed!r}: choose from {', '.join(FEEDS)}")
    with closing(StoreReader(session.ledger, feed, cursor)) as reader:
        yield reader


class StoreReader:
    """The store keeps each key's latest message, like a compacted topic."""

    def __init__(self, ledger: Ledger, feed: str, cursor: str | None) -> None:
        self._ledger, self._feed = ledger, feed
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

    def close(self) -> None:
        pass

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
