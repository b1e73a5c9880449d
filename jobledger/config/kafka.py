"""The `[kafka]` section."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from jobledger.schemas.endpoints import is_loopback


class KafkaSettings(Struct, forbid_unknown_fields=True):
    bootstrap: str  # host:port, or several with commas between them
    prefix: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._-]{1,200}\Z")] = "jobledger"
    # These three apply when the topics are created.
    partitions: Annotated[int, Meta(ge=1, le=1024)] = 12
    replicas: Annotated[int, Meta(ge=1)] | None = None  # absent: 3, or as many as there are brokers
    retention_days: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # absent: for ever
    # Seconds until a silent worker's partitions go to the others.
    session_timeout: Annotated[float, Meta(ge=1, le=600)] = 15
    tls: bool | None = None  # absent: on if a file below is given
    ca_file: Path | None = None  # absent: the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    user: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    sasl_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"

    def __post_init__(self) -> None:
        is_local = all([is_loopback(host) for host, _ in self.brokers])
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("`ca_file` and `cert_file` cannot go with `tls = false`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if bool(self.user) != bool(self.password_file or self.password_env):
            raise ValueError("`user` goes together with `password_file` or `password_env`")
        if self.user and self.sasl_mechanism == "PLAIN" and not (self.uses_tls or is_local):
            raise ValueError("PLAIN sends the password as it is: set `tls = true`")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def brokers(self) -> list[tuple[str, int]]:
        addresses = [urlsplit(f"//{part.strip()}") for part in self.bootstrap.split(",")]
        if any(not it.hostname or it.path or it.username for it in addresses):
            raise ValueError("`bootstrap` must be host:port, or several with commas between them")
        return [(it.hostname or "", it.port or 9092) for it in addresses]
