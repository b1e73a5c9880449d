"""The `[kafka]` section."""

from msgspec import Struct


class KafkaSettings(Struct, forbid_unknown_fields=True):
    bootstrap: str
    prefix: str = "jobledger"
