"""The `[clickhouse]` section."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from jobledger.schemas.endpoints import check_endpoint


class ClickHouseSettings(Struct, forbid_unknown_fields=True):
    url: str
    database: Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")] = "jobledger"
    user: str = "default"
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None  # absent: the system's authorities
    cert_file: Path | None = None  # a client certificate, in place of a password
    key_file: Path | None = None
    timeout: Annotated[int, Meta(ge=1)] = 300  # seconds of silence

    def __post_init__(self) -> None:
        check_endpoint(self.url)
        if (self.ca_file or self.cert_file) and not self.url.lower().startswith("https:"):
            raise ValueError("`ca_file` and `cert_file` need an https:// address")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.cert_file and (self.password_file or self.password_env):
            raise ValueError("ClickHouse takes a client certificate or a password, not both")
