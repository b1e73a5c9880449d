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
from itertools import groupby
from multiprocessing.connection import Connection
from operator import itemgetter
from typing import Final

import msgspec

from jobledger.ingest.gathering import large_batches, whole_jobs
from jobledger.ingest.inputs import Reading
from jobledger.schemas.batch import Batch
from jobledger.schemas.errors import LedgerError, UsageError

_READ_AHEAD: Final = 80  # batches: enough to keep reading while a large one is derived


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
        yield (
            (readings[index], batch)
            for index, received in groupby(_receive(receiver), itemgetter(0))
            for batch in large_batches(map(itemgetter(1), received))
        )
    finally:
        reader.kill()
        reader.join()


def _receive(pipe: Connection) -> Iterator[tuple[int, Batch]]:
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
        yield message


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
                if outbox.full():  # so far ahead that the process that stores should come first
                    os.nice(1)
                outbox.put(msgspec.msgpack.encode((index, batch)))
    except LedgerError as error:
        last = _Failure(str(error), isinstance(error, UsageError))
    except OSError as error:
        last = _Failure(f"cannot read the input: {error}")
    outbox.put(msgspec.msgpack.encode(last))
    outbox.join()
