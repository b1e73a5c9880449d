"""How to reach a Kafka cluster: the config keys, and what aiokafka needs of them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from jobledger.schemas.endpoints import is_loopback
from jobledger.schemas.errors import UsageError
from jobledger.schemas.secrets import read_secret

if TYPE_CHECKING:
    from ssl import SSLContext


class KafkaAccess(Struct, forbid_unknown_fields=True):
    bootstrap: str  # host:port, or several with commas between them
    tls: bool | None = None  # absent: on if a file below is given
    ca_file: Path | None = None  # absent: the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    user: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    sasl_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"

    def __post_init__(self) -> None:
        is_local = all(is_loopback(host) for host, _ in self.brokers)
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

    @property
    def bootstrap_servers(self) -> list[str]:
        return [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.brokers
        ]


def security_options(settings: KafkaAccess) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    protocol = "SSL" if settings.uses_tls else "PLAINTEXT"
    options = {"security_protocol": protocol, "ssl_context": _tls_context(settings)}
    if not settings.user:
        return options
    return options | {
        "security_protocol": f"SASL_{protocol}",
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.user,
        "sasl_plain_password": read_secret(
            "password", settings.password_file, settings.password_env
        ),
    }


def _tls_context(settings: KafkaAccess) -> SSLContext | None:
    if not settings.uses_tls:
        return None
    import ssl  # every command loads this module

    key = "ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            key = "cert_file` and `key_file"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UsageError(f"Kafka: cannot use `{key}`: {error.strerror}") from None
    return context
