"""The rule for every address in the config."""

from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_endpoint(url: str) -> None:
    """Raises ValueError, which msgspec reports with the key's place in the config."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("the address must begin with https:// and name a host")
    if parts.username or parts.password:
        raise ValueError("the address must not hold credentials")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError(f"plain http is only for loopback: use https://{parts.netloc}")
