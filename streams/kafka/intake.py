"""The messages between Faust and the cycle: in order, none left out, and bounded in size.

Faust can skip and repeat messages around a rebalance, and its own commits can pass unfinished
work. So the offsets are counted here, and only the message that is next in its partition gets in.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Final, NamedTuple

MAX_WAITING_BYTES: Final = 8 << 20


class Message(NamedTuple):
    partition: int
    offset: int
    value: bytes


class Hole(NamedTuple):
    """Offsets, up to and including `offset`, at which Kafka has nothing to deliver."""

    partition: int
    offset: int
    loss: str  # what became of the messages; empty if there never were any
    until: int  # they were written before this time


class Intake:
    def __init__(self) -> None:
        self.assignment = 0  # rises whenever the partitions may have had another owner
        self.expected: dict[int, int] = {}  # the next offset to let in, by owned partition
        self.stored: dict[int, int] = {}  # the next offset to store
        self._waiting: list[Message | Hole] = []
        self._bytes = 0
        self._is_in_cycle = False
        self._changed = threading.Condition()

    @property
    def is_full(self) -> bool:
        return self._bytes >= MAX_WAITING_BYTES

    def assign(self, offsets: Mapping[int, int]) -> None:
        with self._changed:
            self.close()
            self.assignment += 1
            self.expected, self.stored = dict(offsets), dict(offsets)

    def close(self, *, keep_waiting: bool = False) -> None:
        """Let nothing in until the next assignment."""
        with self._changed:
            self.expected = {}
            if not keep_waiting:
                self._waiting, self._bytes = [], 0

    def offer(self, item: Message | Hole, first_offset: int) -> None:
        with self._changed:
            if self.expected.get(item.partition) == first_offset:
                self.expected[item.partition] = item.offset + 1
                self._waiting.append(item)
                self._bytes += 200 + (len(item.value) if isinstance(item, Message) else 0)
                self._changed.notify_all()

    @contextmanager
    def cycle(self, timeout: float) -> Iterator[tuple[int, list[Message | Hole]]]:
        """Takes all that is waiting, with the assignment under which it came."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, timeout)
            taken = self.assignment, self._waiting
            self._waiting, self._bytes, self._is_in_cycle = [], 0, bool(self._waiting)
        try:
            yield taken
        finally:
            with self._changed:
                self._is_in_cycle = False
                self._changed.notify_all()

    def acknowledge(self, assignment: int, items: list[Message | Hole]) -> None:
        with self._changed:
            if assignment == self.assignment:
                self.stored = self.stored | {item.partition: item.offset + 1 for item in items}

    def wait_for_cycle(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_in_cycle, timeout)
