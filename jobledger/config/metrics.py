"""The `[metrics]` section."""

from msgspec import Struct


class MetricsSettings(Struct, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:9464"
