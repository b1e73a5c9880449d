"""Who may ask: whoever sends the token, or the key that a browser got in exchange for it."""

import os
import secrets
from pathlib import Path

from aiohttp import web

from jobledger.config.web import WebSettings
from jobledger.schemas.errors import UsageError
from jobledger.schemas.secrets import read_secret


class Access:
    def __init__(self, settings: WebSettings, data: Path) -> None:
        path = settings.token_file or (None if settings.token_env else data / "web.token")
        if path:
            _create_if_missing(path)
        self.origin = str(path or settings.token_env)
        self._token = (read_secret("token", path, settings.token_env) or "").strip()
        if not (self._token and self._token.isascii()):
            raise UsageError(f"the token in {self.origin} must be ASCII text, to fit a header")
        # Without TLS, any local user can take the port once this process ends, and open pages
        # would send them what they hold. So they hold a key that ends with the process.
        can_be_impersonated = not (settings.cert_file or settings.behind_proxy)
        self.page_key = secrets.token_urlsafe(32) if can_be_impersonated else self._token

    def admits(self, request: web.Request) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return (
            scheme.lower() == "bearer"
            and given.isascii()
            and any(
                secrets.compare_digest(given.strip(), known)
                for known in (self._token, self.page_key)
            )
        )


def _create_if_missing(path: Path) -> None:
    if path.exists():
        return
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file)
    except OSError as error:
        raise UsageError(f"`token_file`: cannot create {path}: {error.strerror}") from None
