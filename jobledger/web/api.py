"""The questions that the command line answers, over HTTP."""

import asyncio
import io
import json
import re
from collections.abc import Callable
from typing import Final, NamedTuple

import msgspec
from aiohttp import web

from jobledger.explain.story import stories
from jobledger.reports.question import FILTERS, answer, parse_question
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.schemas.times import iso, now_ms
from jobledger.session import Session
from jobledger.store.ledger import Table
from jobledger.tables import write_csv, write_json
from jobledger.web.changes import Changes
from jobledger.web.sources import sources

WAIT_SECONDS: Final = 25  # less than proxies allow a silent connection
_JSON: Final = {"Content-Type": "application/json; charset=utf-8"}
_MAX_NOTES_HEADER: Final = 3000
_REPORT_PARAMETERS: Final = ("by", "period", "from", "to", "at", "timezone", *FILTERS, "limit")
_RENAMED: Final = {"from": "start", "to": "end"}


class Reply(NamedTuple):
    text: str
    headers: dict[str, str]
    status: int = 200


class Api:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._changes = Changes(session.ledger)

    async def changes(self, request: web.Request) -> web.Response:
        state = await self._changes.after(parameters(request, "cursor").get("cursor"), WAIT_SECONDS)
        zone = self._session.config.timezone or "UTC"
        return web.json_response({**state, "now": iso(now_ms()), "timezone": zone})

    async def report(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        given = parameters(request, *_REPORT_PARAMETERS, "format")
        render = _renderer(given.pop("format", ""), name)
        limit = _whole_number(given.pop("limit", ""), "limit")
        asked = {_RENAMED.get(key, key): value for key, value in given.items()}

        def work() -> Reply:
            try:
                question = parse_question(self._session.config, limit=limit, **asked)
                table = answer(name, self._session.ledger, question)
            except UsageError as error:
                raise UsageError(_without_dashes(str(error))) from None
            return render(table._replace(notes=tuple(map(_without_dashes, table.notes))))

        return await self._respond(request, work)

    async def sources(self, request: web.Request) -> web.Response:
        render = _renderer(parameters(request, "format").get("format", ""), "sources")
        return await self._respond(request, lambda: render(sources(self._session)))

    async def job(self, request: web.Request) -> web.Response:
        given = parameters(request, "id", "source", "timezone")
        if not given.get("id", "").strip():
            raise UsageError("name the job, as in /api/job?id=123.0")
        zone = parse_question(self._session.config, timezone=given.get("timezone")).zone

        def work() -> Reply:
            try:
                found = stories(self._session.ledger, given["id"], given.get("source"), zone)
            except LedgerError as error:
                if type(error) is not LedgerError:  # the store failed
                    raise
                return Reply(json.dumps({"error": str(error)}), _JSON, 404)
            return Reply(json.dumps({"jobs": msgspec.to_builtins(found)}), _JSON)

        return await self._respond(request, work)

    async def _respond(self, request: web.Request, work: Callable[[], Reply]) -> web.Response:
        if request.headers.get("Cache-Control") == "max-stale":
            reply = await self._changes.shared((request.path, *sorted(request.query.items())), work)
        else:
            reply = await asyncio.to_thread(work)
        return web.Response(text=reply.text, headers=reply.headers, status=reply.status)


def parameters(request: web.Request, *known: str) -> dict[str, str]:
    """A misspelt or repeated filter must not pass for an answer to what was meant."""
    for name in request.query:
        if name not in known:
            raise UsageError(f"unknown parameter {name!r}: this takes {', '.join(known)}")
        if len(request.query.getall(name)) > 1:
            raise UsageError(f"give `{name}` only once")
    return dict(request.query)


def _whole_number(text: str, name: str) -> int | None:
    if text and not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise UsageError(f"`{name}` must be a whole number, such as 100")
    return int(text) if text else None


def _without_dashes(message: str) -> str:
    """Messages name the command line's options, which are parameters here."""
    return re.sub(rf"(?<!\S)--({'|'.join(_REPORT_PARAMETERS)})\b", r"`\1`", message)


def _renderer(output_format: str, name: str) -> Callable[[Table], Reply]:
    if output_format not in ("", "json", "csv"):
        raise UsageError(f"unknown format {output_format!r}: `format` takes json or csv")
    return (lambda table: _csv(table, name)) if output_format == "csv" else _json


def _json(table: Table) -> Reply:
    rows = io.StringIO()
    write_json(table, rows)
    columns, notes = json.dumps(table.columns), json.dumps(table.notes)
    return Reply(
        f'{{"columns": {columns}, "notes": {notes}, "rows": {rows.getvalue()}}}\n',
        _JSON,
    )


def _csv(table: Table, name: str) -> Reply:
    text = io.StringIO()
    write_csv(table, text)
    notes = json.dumps(table.notes)
    if len(notes) > _MAX_NOTES_HEADER:
        notes = json.dumps([f"There are {len(table.notes)} notes: ask for JSON to read them."])
    headers = {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": f'attachment; filename="{name}.csv"',
        "Jobledger-Notes": notes,
    }
    return Reply(text.getvalue(), headers)
