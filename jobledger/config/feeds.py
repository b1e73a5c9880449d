"""The `[feeds]` section."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class FeedSettings(Struct, forbid_unknown_fields=True):
    usage_minutes: Literal[5, 15, 30, 60, 1440] = 60
    every_seconds: Annotated[float, Meta(ge=0.05, le=86400)] = 5
