"""Follows the schedd's history or epoch history through rotation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from jobledger.connectors.base import Position
from jobledger.connectors.following import Chunk, Follower, Framing
from jobledger.connectors.htcondor.history import long_form
from jobledger.connectors.htcondor.history.reading import batches_of
from jobledger.schemas.batch import Batch, Gap

FRAMING: Final = Framing(long_form.file_identity, long_form.after_last_banner)


def read_chunk(source: str, chunk: Chunk, *, needs_banner: bool = True) -> list[Batch]:
    ads = long_form.ads(chunk.data, chunk.offset, needs_banner=needs_banner)
    return [
        replace(batch, source=source, identity=batch.source or None)
        for batch in batches_of(ads, chunk.file.name, chunk.identity)
    ]


class HistoryStream:
    interval = 0.5

    def __init__(self, source: str, name: str, path: Path) -> None:
        self.name = name
        self._source, self._path = source, path
        self._follower = Follower(path, FRAMING)

    def poll(self, position: Position) -> Iterator[tuple[Batch, Position]]:
        if not position and not self._path.exists() and self._path.parent.is_dir():
            yield Batch(self._source, "", notes=[f"{self._path} does not exist yet"]), position
            return
        latest: int | None = position.get("latest")
        for chunk, place in self._follower.read(position.get("place", {})):
            batches = read_chunk(self._source, chunk)
            times = [said[-1][0] for batch in batches for said in batch.facts.values()]
            if chunk.may_follow_gap and latest is not None:
                reason = f"rotation removed part of {self._path.name}, and jobs may be missing"
                batches[0].gaps.append(Gap(self.name, latest, max([latest, *times[:1]]), reason))
            latest = max([latest or 0, *times]) or None
            for batch in batches[:-1]:
                yield batch, position
            position = {"place": place, "latest": latest}
            yield batches[-1], position
