"""A batch: what a connector hands on, and the value of one message on the facts topic."""

from typing import Final, Literal
from zlib import crc32

from msgspec import Struct

from jobledger.schemas.facts import Fact

FORMAT_VERSION: Final = 1

type KeyKind = Literal["job", "jobset"]


class Coverage(Struct, frozen=True):
    """A heartbeat: from `start` to `end`, `stream` would have shown any change to any job.

    It extends the source's open jobs that were last seen within it. Keep `start` while the
    stream is unbroken; after a gap, begin a new one, and send `watched` for jobs still open.
    """

    stream: str
    start: int
    end: int


class Gap(Struct, frozen=True):
    """A stretch of time for which input is known to be missing."""

    stream: str
    start: int
    end: int
    reason: str


class Reject(Struct, frozen=True):
    """A record that was not understood."""

    origin: str  # file and offset, or request
    reason: str
    excerpt: str = ""  # only from formats that cannot carry secrets
    at: int | None = None  # roughly when, so that reports on that time can name it
    key: str = ""  # what makes it the same record when read again; `origin` if empty


class Batch(Struct, omit_defaults=True):
    source: str
    scheduler: str
    facts: dict[str, list[Fact]] = {}  # by the id in the key
    kind: KeyKind = "job"
    coverage: list[Coverage] = []
    gaps: list[Gap] = []
    rejects: list[Reject] = []
    # Drops the source's coverage, gaps and rejects in this range. Set wherever a fact is FORGET.
    forget: tuple[int, int] | None = None
    # Coverage counts as far as all of a source's shards have stored it.
    shard: int = 0
    shards: int = 1
    # The rest is for the command that reads the batch, and is not sent on.
    identity: str | None = None  # the source's name as the input itself gives it
    records: int = 0  # input records read, rejects included
    notes: list[str] = []  # what was assumed, for the summary
    failures: list[str] = []  # files that could not be used; the command ends with an error


def shard_of(key_id: str, shards: int) -> int:
    """The partition that owns a key. A stored format: CRC-32 of the id."""
    return crc32(key_id.encode()) % shards
