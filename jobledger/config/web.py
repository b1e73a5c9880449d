"""The `[web]` section."""

from pathlib import Path

from msgspec import Struct

from jobledger.config.listen import host_and_port
from jobledger.schemas.endpoints import is_loopback


class WebSettings(Struct, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:8080"
    token_file: Path | None = None  # default: web.token in the data folder
    token_env: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    behind_proxy: bool = False  # something else provides TLS, or keeps the port private

    def __post_init__(self) -> None:
        host, _ = host_and_port(self.listen)
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs a `cert_file`")
        if not (is_loopback(host) or self.cert_file or self.behind_proxy):
            raise ValueError(
                f"on {host} the token would cross the network in clear: listen on 127.0.0.1, give"
                " `cert_file` and `key_file`, or set `behind_proxy = true` if a proxy adds TLS"
            )
