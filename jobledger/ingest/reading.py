"""Reads the input in a second process, so that parsing overlaps with storing."""

import fcntl
import gc
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Final

import msgspec
from msgspec.structs import replace

from jobledger.ingest.inputs import Reading
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.schemas.facts import FINISHED, Fact

KEYS_PER_BATCH: Final = 20_000
MAX_WAITING_KEYS: Final = 100_000
_READ_AHEAD: Final = 3


class _Failure(msgspec.Struct):
    text: str
    is_usage: bool = False


@contextmanager
def read_ahead(readings: list[Reading]) -> Iterator[Iterator[tuple[Reading, Batch]]]:
    """Enter this before opening the store: its threads would not survive the fork."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with suppress(OSError):  # the default takes a hundred turns for one batch
        fcntl.fcntl(sender, fcntl.F_SETPIPE_SZ, 1 << 20)
    reader = multiprocessing.get_context("fork").Process(
        target=_read, args=(readings, receiver, sender), daemon=True
    )
    reader.start()
    sender.close()
    try:
        yield _receive(readings, receiver)
    finally:
        reader.kill()
        reader.join()


def _receive(readings: list[Reading], pipe: Connection) -> Iterator[tuple[Reading, Batch]]:
    decode = msgspec.msgpack.Decoder(tuple[int, Batch] | _Failure | None).decode
    while True:
        try:
            message = decode(pipe.recv_bytes())
        except EOFError:
            raise LedgerError("the process that reads the input ended unexpectedly") from None
        if message is None:
            return
        if isinstance(message, _Failure):
            raise (UsageError if message.is_usage else LedgerError)(message.text)
        yield readings[message[0]], message[1]


def _read(readings: list[Reading], receiver: Connection, pipe: Connection) -> None:
    receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # facts form no cycles, and there are millions
    outbox: queue.Queue[bytes] = queue.Queue(_READ_AHEAD)

    def pass_on() -> None:
        try:
            while True:
                pipe.send_bytes(outbox.get())
                outbox.task_done()
        except OSError:
            os._exit(1)

    threading.Thread(target=pass_on, daemon=True).start()
    last: _Failure | None = None
    try:
        for index, reading in enumerate(readings):
            module = import_module(f"jobledger.connectors.{reading.connector}.files")
            for batch in whole_jobs(module.read(reading.files, reading.options)):
                outbox.put(msgspec.msgpack.encode((index, batch)))
    except LedgerError as error:
        last = _Failure(str(error), isinstance(error, UsageError))
    except OSError as error:
        last = _Failure(f"cannot read the input: {error}")
    outbox.put(msgspec.msgpack.encode(last))
    outbox.join()


def whole_jobs(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Holds a job's facts back until it ends, so that most jobs are derived and stored once."""
    ready: Batch | None = None
    waiting: dict[str, list[Fact]] = {}
    for batch in batches:
        if ready and (ready.source, ready.kind) != (batch.source, batch.kind):
            yield replace(ready, facts=_joined(ready.facts, waiting))
            ready, waiting = None, {}
        if ready is None:
            ready = Batch(batch.source, batch.scheduler, kind=batch.kind)
        ended = ready.facts
        for key_id, facts in batch.facts.items():
            if key_id in ended:
                ended[key_id] += facts
                continue
            if key_id in waiting:
                facts = waiting.pop(key_id) + facts
            # The end is among the last facts that a record or event gives.
            for fact in facts[-4:]:
                if fact[2] == FINISHED:
                    ended[key_id] = facts
                    break
            else:
                waiting[key_id] = facts
        ready.records += batch.records
        ready.identity = ready.identity or batch.identity
        for field in ("coverage", "gaps", "rejects", "notes", "failures"):
            getattr(ready, field).extend(getattr(batch, field))
        # Coverage vouches for all facts before it.
        if len(waiting) > MAX_WAITING_KEYS or batch.coverage:
            ready.facts, waiting = _joined(ended, waiting), {}
        if len(ready.facts) + len(ready.rejects) >= KEYS_PER_BATCH:
            yield ready
            ready = Batch(batch.source, batch.scheduler, kind=batch.kind, identity=ready.identity)
    if ready:
        yield replace(ready, facts=_joined(ready.facts, waiting))


def _joined(ended: dict[str, list[Fact]], waiting: dict[str, list[Fact]]) -> dict[str, list[Fact]]:
    ended.update(waiting)
    return ended
