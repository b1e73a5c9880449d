"""The routes, and what every request passes through."""

import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import Final

from aiohttp import web
from aiohttp.typedefs import Handler

from jobledger.schemas.errors import LedgerError, UnavailableError, UsageError
from jobledger.session import Session
from jobledger.web import health
from jobledger.web.access import Access
from jobledger.web.api import Api
from jobledger.web.feed import Feeds

log = logging.getLogger(__name__)

_STATIC: Final = Path(__file__).parent / "static"
_HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "jobledger",
    "X-Content-Type-Options": "nosniff",
}
_CHALLENGE: Final = {"WWW-Authenticate": 'Bearer realm="jobledger"'}


def application(session: Session, access: Access) -> web.Application:
    async def page(request: web.Request) -> web.Response:
        """It holds no data. Without the token it is the form that asks for it."""
        status, headers = (200, {}) if access.admits(request) else (401, _CHALLENGE)
        body = (_STATIC / "index.html").read_text()
        return web.Response(text=body, content_type="text/html", status=status, headers=headers)

    async def sign_in(request: web.Request) -> web.Response:
        return web.json_response({"key": access.page_key})

    @web.middleware
    def token_required(request: web.Request, handler: Handler) -> Awaitable[web.StreamResponse]:
        if request.match_info.route.resource in public or access.admits(request):
            return handler(request)
        raise web.HTTPUnauthorized(
            reason='Send the token as "Authorization: Bearer TOKEN"', headers=_CHALLENGE
        )

    app = web.Application(middlewares=[_errors_as_json, token_required])
    public = {
        app.router.add_get("/", page).resource,
        app.router.add_get("/healthz", health.alive).resource,
        app.router.add_get("/readyz", health.ready).resource,
        app.router.add_static("/static", _STATIC),
    }
    api, feeds = Api(session), Feeds(session)
    app.router.add_post("/api/sign-in", sign_in)
    app.router.add_get("/api/changes", api.changes)
    app.router.add_get("/api/report/{name}", api.report)
    app.router.add_get("/api/sources", api.sources)
    app.router.add_get("/api/job", api.job)
    app.router.add_get("/api/feed", feeds.stream, allow_head=False)
    app.router.add_get("/api/feed/{name}", feeds.stream, allow_head=False)
    app.router.add_get("/metrics", health.Metrics(session).scrape)
    app.on_response_prepare.append(_add_headers)
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        headers = {
            name: error.headers[name]
            for name in ("WWW-Authenticate", "Allow")
            if name in error.headers
        }
        return web.json_response({"error": error.reason}, status=error.status, headers=headers)
    except UsageError as error:
        status, message = 400, str(error)
    except UnavailableError as error:
        status, message = 503, str(error)
    except LedgerError as error:
        status, message = 500, str(error)
    except Exception:
        log.exception("Could not answer %s", request.path)
        status, message = 500, "an internal error: the server's log has the details"
    return web.json_response({"error": message}, status=status)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    # Figures stay off the disk; the page's own files are checked, so that an upgrade shows.
    is_file = isinstance(response, web.FileResponse)
    response.headers["Cache-Control"] = "no-cache" if is_file else "no-store"
