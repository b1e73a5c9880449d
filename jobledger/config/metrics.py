"""The `[metrics]` section."""

from msgspec import Struct

from jobledger.config.listen import host_and_port


class MetricsSettings(Struct, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:9464"

    def __post_init__(self) -> None:
        host_and_port(self.listen)
