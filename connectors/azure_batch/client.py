"""Requests to a Batch account: sent by the SDK's pipeline, and decoded without its models."""

import base64
import logging
import re
from collections.abc import Callable
from functools import partial
from typing import Any, Final
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from azure.batch import BatchClient
from azure.core.credentials import AzureNamedKeyCredential, TokenCredential
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.core.rest import HttpRequest
from requests import RequestException

from jobledger.connectors import remote
from jobledger.connectors.azure_batch import wire
from jobledger.connectors.azure_batch.settings import Settings
from jobledger.connectors.remote import BusyError, GoneError, Page, RefusedError
from jobledger.schemas.errors import LedgerError, UnavailableError, UsageError
from jobledger.schemas.secrets import read_secret
from jobledger.schemas.times import iso

# The version that the fields and filters were checked against, whatever the SDK's default.
API_VERSION: Final = "2025-06-01"

# It warns of a reply that was cut off, with no word of whose. Those are asked for again.
logging.getLogger("azure.core.pipeline.transport").setLevel(logging.ERROR)

_error_code = re.compile(rb'"code"\s*:\s*"(\w{1,100})"').search


def credential_of(settings: Settings) -> AzureNamedKeyCredential | TokenCredential:
    key = read_secret("key", settings.key_file, settings.key_env)
    if key is None:
        from azure.identity import DefaultAzureCredential

        return DefaultAzureCredential()
    try:
        base64.b64decode(key.strip(), validate=True)
    except ValueError:
        raise UsageError(
            f"{settings.key_file or settings.key_env} does not hold a Batch account key,"
            " which is one line of Base64"
        ) from None
    return AzureNamedKeyCredential(settings.account_name, key.strip())


class Client:
    def __init__(
        self, settings: Settings, credential: AzureNamedKeyCredential | TokenCredential
    ) -> None:
        self._settings = settings
        self._has_key = isinstance(credential, AzureNamedKeyCredential)
        self._has_worked = False
        self._sdk = BatchClient(
            settings.endpoint,
            credential,
            retry_total=0,
            permit_redirects=False,
            connection_timeout=remote.CONNECT_TIMEOUT,
            read_timeout=remote.READ_TIMEOUT,
            connection_data_block_size=1 << 20,
            raw_response_hook=_raise_for_status,
        )

    def jobs(self, since: int | None, limit: int = 1000) -> Page[wire.Job]:
        """Unfinished jobs, and those that changed since then."""
        query = {"$select": wire.selection(wire.Job), "maxresults": limit}
        if since is not None:
            query["$filter"] = f"state ne 'completed' or {_changed(since)}"
        try:
            return self._page(self._url("/jobs", query), wire.Job)
        except GoneError as error:
            raise LedgerError(f"{error}: `endpoint` does not name a Batch account") from None

    def tasks(self, job_id: str, since: int | None, or_running: bool) -> Page[wire.Task]:
        query = {"$select": wire.selection(wire.Task), "$expand": "stats", "maxresults": 1000}
        if since is not None:
            query["$filter"] = _changed(since) + (" or state eq 'running'" if or_running else "")
        return self._page(self._url(f"/jobs/{_segment(job_id)}/tasks", query), wire.Task)

    def open_tasks(self, job_id: str) -> int | None:
        """By the service's counts, which can lag."""
        found = self._one(self._url(f"/jobs/{_segment(job_id)}/taskcounts", {}), wire.TaskCounts)
        return None if found is None else found.task_counts.active + found.task_counts.running

    def pool(self, pool_id: str) -> wire.Pool | None:
        query = {"$select": "id,vmSize,taskSlotsPerNode,creationTime"}
        return self._one(self._url(f"/pools/{_segment(pool_id)}", query), wire.Pool)

    def _url(self, path: str, query: dict[str, Any]) -> str:
        encoded = urlencode({"api-version": API_VERSION, **query}, quote_via=quote, safe="$,")
        return f"{self._settings.endpoint}{path}?{encoded}"

    def _one[T](self, url: str, kind: type[T]) -> T | None:
        try:
            return self._get(url, lambda body: msgspec.json.decode(body, type=kind))[0]
        except GoneError:
            return None

    def _page[T](self, url: str, kind: type[T]) -> Page[T]:
        (items, rejects, link), at = self._get(
            url, lambda body: wire.read_listing(body, kind, _label(url))
        )
        if link and _origin(link) != _origin(self._settings.endpoint):
            raise LedgerError(
                f"the next page of {_label(url)} is not at `endpoint`, and is not asked for"
            )
        if link == url:
            raise UnavailableError(f"the next page of {_label(url)} is the same page")
        return Page(items, rejects, at, partial(self._page, link, kind) if link else None)

    def _get[T](self, url: str, decode: Callable[[bytearray], T]) -> tuple[T, int]:
        try:
            found = remote.with_retries(partial(self._try, url, decode))
        except RefusedError as error:
            if error.status in (404, 409):  # 409: it is being deleted
                raise GoneError(str(error)) from None
            if error.status in (401, 403):
                raise LedgerError(f"{error}: {self._access_advice()}") from None
            raise
        except ClientAuthenticationError:
            kind = UnavailableError if self._has_worked else LedgerError
            raise kind(
                "Entra ID gave no token: set AZURE_TENANT_ID, AZURE_CLIENT_ID and"
                " AZURE_CLIENT_SECRET, use a managed identity, or give a `key_file`"
            ) from None
        self._has_worked = True
        return found

    def _try[T](self, url: str, decode: Callable[[bytearray], T]) -> tuple[T, int]:
        request = HttpRequest("GET", url, headers={"Accept": "application/json"})
        # Settings allow plain http only on loopback.
        options = {} if self._has_key else {"enforce_https": False}
        try:
            response = self._sdk.send_request(request, stream=True, **options)
            try:
                body = remote.bounded(_label(url), response.iter_bytes())
            finally:
                response.close()
            return decode(body), remote.server_time(response.headers)
        except ClientAuthenticationError:
            raise
        except (AzureError, RequestException) as error:
            raise BusyError(f"{_label(url)} failed: {error}") from None
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise BusyError(f"the reply to {_label(url)} is not Batch's JSON: {error}") from None

    def _access_advice(self) -> str:
        if not self._has_key:
            return "give this identity the role Azure Batch Account Reader on the account"
        return (
            f"the key is not accepted for account {self._settings.account_name}. Check the key,"
            " `account`, this host's clock, and that the account allows shared keys"
        )


def _raise_for_status(exchange: Any) -> None:
    """Before the SDK does: it loses a streamed error's code, and logs a traceback."""
    response = exchange.http_response
    if response.status_code != 200:
        try:
            code = _error_code(next(response.iter_bytes(), b""))
        finally:
            response.close()
        raise remote.failure_of(
            _label(exchange.http_request.url),
            response.status_code,
            code[1].decode() if code else "",
            response.headers,
        )


def _changed(since: int) -> str:
    return f"stateTransitionTime ge DateTime'{iso(since)}'"


def _segment(text: str) -> str:
    return quote(text, safe="")


def _label(url: str) -> str:
    return f"GET {urlsplit(url).path}"


def _origin(url: str) -> str:
    """Scheme, host and port, as text: URL parsers disagree about odd addresses."""
    return "/".join(url.lower().split("/")[:3]).removesuffix(":443")
