"""The `[clickhouse]` section."""

from msgspec import Struct

from jobledger.schemas.endpoints import check_endpoint


class ClickHouseSettings(Struct, forbid_unknown_fields=True):
    url: str
    database: str = "jobledger"

    def __post_init__(self) -> None:
        check_endpoint(self.url)
