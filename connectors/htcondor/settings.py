"""A `[[source]]` of kind "htcondor"."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from jobledger.connectors.base import SourceSettings
from jobledger.schemas.times import zone_named


class Settings(SourceSettings, tag="htcondor"):
    event_log: Path | None = None
    user_logs: list[Path] = []  # files, folders and globs
    history: Path | None = None
    epoch_history: Path | None = None
    history_folders: list[Path] = []  # of per-job history or epoch files
    # If `event_log` is that of this host's schedd, ask it for its queue and follow its histories.
    schedd: bool = True
    schedd_address_file: Path | None = None  # names a schedd without this host's HTCondor config
    schedd_interval: Annotated[float, Meta(ge=0.1)] = 15
    timezone: str | None = None

    def __post_init__(self) -> None:
        if self.timezone:
            zone_named(self.timezone)
        if self.schedd_address_file and not self.schedd:
            raise ValueError("schedd_address_file has no use with schedd = false")
        if not self.paths():
            raise ValueError("give an event_log, user_logs, history or history_folders to read")

    def paths(self) -> list[Path]:
        files = (self.event_log, self.history, self.epoch_history)
        return [*filter(None, files), *self.user_logs, *self.history_folders]
