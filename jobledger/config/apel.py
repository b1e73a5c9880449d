"""The `[apel]` section."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from jobledger.config.charging import Name


class ApelSettings(Struct, forbid_unknown_fields=True):
    site: Name
    vo: Name | None = None  # of jobs whose project names none
    outgoing: Path | None = None
    messages: Annotated[
        list[Literal["jobs", "summaries", "normalised", "sync"]], Meta(min_length=1)
    ] = []  # default: summaries and sync
    infrastructure: Literal["grid", "local"] = "grid"
    sources: list[Name] = []  # default: all
    submit_hosts: dict[str, Name] = {}  # by source; default: the source's name
