"""What a connector provides. Each folder here is one, found by its name.

`<folder>/settings.py` has `Settings`, the `[[source]]` table, tagged with its `kind`.
`<folder>/live.py` has `streams(settings, context) -> list[Stream]`, for `run` and `connect`.
`<folder>/files.py`, if the scheduler has files to `ingest`, has
`recognises(head: bytes, options: ReadOptions) -> bool` and
`read(files: list[InputFile], options: ReadOptions) -> Iterator[Batch]`.

`read` names each batch's source as the input does, or "" if it does not; `ingest` then applies
`--source` and the config.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, Protocol

from msgspec import Struct

from jobledger.connectors.compressed import open_gzip
from jobledger.schemas.batch import Batch

type Position = dict[str, Any]  # anything that JSON can hold


class SourceSettings(Struct, tag_field="kind", forbid_unknown_fields=True, kw_only=True):
    """A `[[source]]` table. A field typed `Path` is taken relative to the config file."""

    name: str

    def paths(self) -> list[Path]:
        """Files or folders that belong to this source, so that `ingest` gives them its name."""
        return []


@dataclass(frozen=True)
class Context:
    once: bool  # catch up and return; claim nothing that needs the source to be live
    zone: tzinfo | None  # the config's own, for sources that name none


class Stream(Protocol):
    """One thing to poll. Each runs in a thread of its own."""

    name: str  # unique within the source; its position is saved under it
    interval: float  # seconds between polls

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        """Yield what is new since `position` (empty at first), each batch with the position
        after it. The generator is resumed only once the batch is durable and that is saved.
        Yield a new position each time: one that is changed in place is not seen to differ.

        `UnavailableError` and `OSError` are retried from the saved position. Any other
        `LedgerError` stops this stream, and leaves the others running.
        """


@dataclass(frozen=True)
class ReadOptions:
    zone: tzinfo | None = None  # None: not stated
    year: int | None = None
    columns: tuple[str, ...] | None = None
    source_is_named: bool = False
    usual_zone: tzinfo | None = (
        None  # the config's: a guess, to which the input's evidence is preferred
    )


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str  # for messages and rejects

    def open(self, buffering: int = -1) -> BinaryIO:
        with self.path.open("rb") as file:
            is_compressed = file.read(2) == b"\x1f\x8b"
        if is_compressed:
            return open_gzip(self.path, self.name)
        return self.path.open("rb", buffering)

    def head(self, size: int = 65536) -> bytes:
        with self.open() as file:
            return file.read(size)


def connector_modules(module: str) -> dict[str, ModuleType]:
    """`module` of each connector that has it, by folder name."""
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob(f"*/{module}.py"))
    return {name: import_module(f"jobledger.connectors.{name}.{module}") for name in folders}


def sibling_module(settings: SourceSettings, module: str) -> ModuleType:
    """`module` of the connector that `settings` configure."""
    return import_module(f"{type(settings).__module__.rpartition('.')[0]}.{module}")
