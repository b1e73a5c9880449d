"""Posts alerts to the configured address. That address may be a secret, so no message shows it."""

import html
import logging
from hashlib import sha256
from typing import Any, Final

import requests

from jobledger.config.watchdog import WatchdogSettings
from jobledger.schemas.endpoints import check_endpoint
from jobledger.schemas.errors import UnavailableError, UsageError
from jobledger.schemas.secrets import read_secret

log = logging.getLogger(__name__)

_TIMEOUT: Final = 10
# The receiver will never take this alert, which must not hold up those behind it.
_REFUSED_FOR_GOOD: Final = (400, 409, 413, 422)


def webhook_address(settings: WatchdogSettings) -> str | None:
    secret = read_secret("webhook", settings.webhook_file, settings.webhook_env)
    try:
        if secret:
            check_endpoint(secret)
    except ValueError:
        raise UsageError("the webhook must be an https:// address without credentials") from None
    return secret or settings.webhook


def post(address: str, alert: dict[str, Any]) -> None:
    # Chat services show `text`, and take <...> in it for links and mentions.
    body = alert | {"text": html.escape(alert["text"], quote=False)}
    headers = {"Idempotency-Key": sha256(alert["key"].encode()).hexdigest()}
    try:
        with requests.post(
            address,
            json=body,
            headers=headers,
            timeout=_TIMEOUT,
            allow_redirects=False,
            stream=True,
        ) as response:
            status = response.status_code
    except requests.RequestException as error:
        raise UnavailableError(f"the webhook did not answer ({type(error).__name__})") from None
    if status in _REFUSED_FOR_GOOD:
        log.warning("The webhook refused alert %s with status %d", alert["key"], status)
    elif not 200 <= status < 300:
        raise UnavailableError(f"the webhook answered with status {status}")
