"""The routes for monitoring. Unlike those of the `[metrics]` listener, they tell a caller
without the token nothing about the sources."""

import asyncio
from contextlib import suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from jobledger.metrics import problems
from jobledger.operations.gauges import LedgerGauges, metrics_page
from jobledger.schemas.errors import UnavailableError
from jobledger.session import Session


async def alive(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def ready(request: web.Request) -> web.Response:
    return web.Response(text="not ready\n", status=503) if problems() else await alive(request)


class Metrics:
    def __init__(self, session: Session) -> None:
        self._gauges = LedgerGauges(session.ledger, [it.name for it in session.config.sources])

    async def scrape(self, request: web.Request) -> web.Response:
        with suppress(UnavailableError):  # the process's own metrics tell of the outage
            await asyncio.to_thread(self._gauges.refresh)
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=metrics_page(self._gauges), headers=headers)
