"""Requests to an HPC Pack head node."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Final
from urllib.parse import quote, urlencode

import msgspec
import requests
from msgspec import Struct

from jobledger.connectors import remote
from jobledger.connectors.hpc_pack.dates import US_PATTERN, DateFormat
from jobledger.connectors.hpc_pack.settings import Settings
from jobledger.connectors.remote import BusyError, GoneError, Page, RefusedError
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.schemas.secrets import read_secret

JOB_PROPERTIES: Final = (
    "Id,Name,Owner,Project,State,CreateTime,EndTime,ChangeTime,UnitType,ServiceName"
)
TASK_PROPERTIES: Final = (
    "TaskId,Name,Type,State,SubmitTime,StartTime,EndTime,ChangeTime,ExitCode,RequeueCount,"
    "MinCores,MaxCores,AllocatedNodes,AllocatedCoreIds"
)
# 2049-12-31: a server that expects day and month the other way round cannot misread it.
_PROBE_TIME: Final = 2_524_600_800_000

type Row = dict[str, str]  # without the properties that are not set


class _Property(Struct, rename="pascal", gc=False):
    name: str
    value: str | None = None


class _Object(Struct, rename="pascal", gc=False):
    properties: list[_Property]


def row_of(properties: list[_Property]) -> Row:
    return {it.name: it.value for it in properties if it.value}


class Client:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        password = read_secret("password", settings.password_file, settings.password_env) or ""
        if settings.ca_file and not settings.ca_file.is_file():
            raise UsageError(f"`ca_file`: there is no file {settings.ca_file}")
        self._session = requests.Session()
        self._session.auth = (settings.user.encode(), password.encode())  # type: ignore[assignment]
        self._session.headers["Accept"] = "application/json"

    @cached_property
    def dates(self) -> DateFormat:
        try:
            return DateFormat(self._get("/cluster/info/dateTimeFormat", {}, str)[0])
        except RefusedError as error:
            raise LedgerError(
                f"{error}: `endpoint` must be https://HEAD-NODE/hpc, on HPC Pack 2016 Update 3"
                " or later"
            ) from None

    @cached_property
    def filter_dates(self) -> DateFormat:
        """The API does not say how it reads a filter's time, so the head node is asked."""
        errors: list[LedgerError] = []
        for dates in (DateFormat(US_PATTERN), self.dates):
            query = {"$filter": f"ChangeTimeFrom eq {dates.spell(_PROBE_TIME)}", "rowsPerRead": 1}
            try:
                self._get("/jobs", query, list[_Object])
            except (RefusedError, BusyError) as error:
                errors.append(error)
            else:
                return dates
        # An outage may have hidden the spelling that works.
        raise max(errors, key=lambda error: isinstance(error, BusyError))

    def changed_jobs(self, since: int | None) -> Page[Row]:
        return self._page("/jobs", {"properties": JOB_PROPERTIES, **self._changed(since)})

    def running_jobs(self) -> Page[Row]:
        return self._page("/jobs", {"properties": JOB_PROPERTIES, "$filter": "JobState eq Running"})

    def tasks(self, job_id: str, since: int | None) -> Page[Row]:
        query = {"properties": TASK_PROPERTIES, "expandParametric": "true", **self._changed(since)}
        return self._page(f"/jobs/{job_id}/tasks", query)

    def custom_properties(self, job_id: str) -> Row:
        return row_of(self._get(f"/jobs/{job_id}/customProperties", {}, list[_Property])[0])

    def check_exists(self, job_id: str) -> None:
        """The API defines no error for a missing job, beyond that it is a 4xx."""
        try:
            self._get(f"/jobs/{job_id}", {"properties": "Id"}, list[_Property])
        except RefusedError as error:
            if error.status >= 400:
                raise GoneError(str(error)) from None
            raise

    def _changed(self, since: int | None) -> dict[str, str]:
        if since is None:
            return {}
        # Rounded up: otherwise all that changed in the last busy second would be listed for ever.
        return {"$filter": f"ChangeTimeFrom eq {self.filter_dates.spell(since + 999)}"}

    def _page(self, path: str, query: dict[str, Any]) -> Page[Row]:
        try:
            found, headers = self._get(path, {**query, "rowsPerRead": 1000}, list[_Object])
        except RefusedError as error:
            if "queryId" in query:  # it has expired: the listing must begin again
                raise BusyError(str(error)) from None
            raise
        query_id = headers.get("x-ms-continuation-queryId")
        following = partial(self._page, path, {**query, "queryId": query_id}) if query_id else None
        rows = [row_of(it.properties) for it in found]
        return Page(rows, [], remote.server_time(headers), following)

    def _get[T](
        self, path: str, query: dict[str, Any], kind: type[T]
    ) -> tuple[T, Mapping[str, str]]:
        return remote.with_retries(partial(self._try, path, query, kind))

    def _try[T](
        self, path: str, query: dict[str, Any], kind: type[T]
    ) -> tuple[T, Mapping[str, str]]:
        settings, label = self._settings, f"GET {path}"
        try:
            with self._session.get(
                settings.endpoint + path,
                params=urlencode(query, quote_via=quote, safe="$,"),
                timeout=(remote.CONNECT_TIMEOUT, remote.READ_TIMEOUT),
                verify=str(settings.ca_file) if settings.ca_file else True,
                allow_redirects=False,
                stream=True,
            ) as response:
                status = response.status_code
                # Not tried again: wrong passwords lock a domain account.
                if status in (401, 403):
                    raise LedgerError(
                        f"{label} was answered with {status}: the head node does not accept user"
                        f" {settings.user} with this password, or does not let it read all jobs"
                    )
                if status != 200:
                    raise remote.failure_of(label, status, "", response.headers)
                body = remote.bounded(label, response.iter_content(1 << 20))
            return msgspec.json.decode(body, type=kind), response.headers
        except requests.RequestException as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise LedgerError(
                    "the head node's certificate is not trusted, or is for another host name:"
                    " give the certificate, or its issuer's, as `ca_file`"
                ) from None
            raise BusyError(f"{label} failed: {error}") from None
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise BusyError(f"the reply to {label} is not HPC Pack's JSON: {error}") from None
