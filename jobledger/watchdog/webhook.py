"""Posts alerts to the configured address. That address may be a secret, so no message shows it."""

import html
import logging
import threading
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, Final

import requests

from jobledger.config.watchdog import WatchdogSettings
from jobledger.feeds.stored import relay
from jobledger.schemas.endpoints import check_endpoint
from jobledger.schemas.errors import UnavailableError, UsageError
from jobledger.schemas.secrets import read_secret
from jobledger.store.ledger import Ledger

log = logging.getLogger(__name__)

_TIMEOUT: Final = 10
# The receiver will never take this alert, which must not hold up those behind it.
_REFUSED_FOR_GOOD: Final = (400, 409, 413, 422)


class _StoppingError(Exception):
    pass


class Webhook:
    def __init__(self, settings: WatchdogSettings, stop: threading.Event) -> None:
        self._address, self._stop = _address_of(settings), stop
        self._is_failing = False

    def catch_up(self, ledger: Ledger) -> None:
        """Posts the alerts that it has not had. An outage is logged once, and they wait."""
        if self._address is None:
            return
        deliver = partial(self._deliver, self._address)
        try:
            with suppress(_StoppingError):
                relay(ledger, "alerts", "the webhook", deliver, at_a_time=1)
            self._is_failing = False
        except UnavailableError as error:
            if not self._is_failing:
                log.warning("Alerts are kept for later: %s", error)
            self._is_failing = True

    def _deliver(self, address: str, alerts: list[dict[str, Any]]) -> None:
        if self._stop.is_set():
            raise _StoppingError
        _post(address, alerts[0])


def _address_of(settings: WatchdogSettings) -> str | None:
    secret = read_secret("webhook", settings.webhook_file, settings.webhook_env)
    try:
        if secret:
            check_endpoint(secret)
    except ValueError:
        raise UsageError("the webhook must be an https:// address without credentials") from None
    return secret or settings.webhook


def _post(address: str, alert: dict[str, Any]) -> None:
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
