"""A `[[source]]` of kind "htcondor"."""

from pathlib import Path

from jobledger.connectors.base import SourceSettings
from jobledger.schemas.times import zone_named


class Settings(SourceSettings, tag="htcondor"):
    event_log: Path
    timezone: str | None = None

    def __post_init__(self) -> None:
        if self.timezone:
            zone_named(self.timezone)

    def paths(self) -> list[Path]:
        return [self.event_log]
