"""The `listen` key of a section."""

from urllib.parse import urlsplit


def host_and_port(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.hostname and parts.port is not None and parts.netloc == listen:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError("`listen` must be a host and a port, such as 127.0.0.1:8080 or [::1]:8080")
