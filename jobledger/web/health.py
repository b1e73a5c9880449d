"""The routes for monitoring. Unlike those of the `[metrics]` listener, they tell a caller
without the token nothing about the sources."""

import asyncio
from contextlib import suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector

from jobledger.metrics import REGISTRY, problems
from jobledger.monitoring import LedgerGauges
from jobledger.schemas.errors import UnavailableError
from jobledger.session import Session


async def alive(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def ready(request: web.Request) -> web.Response:
    return web.Response(text="not ready\n", status=503) if problems() else await alive(request)


class Metrics(Collector):
    def __init__(self, session: Session) -> None:
        self._gauges = LedgerGauges(session.ledger, [it.name for it in session.config.sources])

    async def scrape(self, request: web.Request) -> web.Response:
        with suppress(UnavailableError):  # the process's own metrics tell of the outage
            await asyncio.to_thread(self._gauges.refresh)
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(self), headers=headers)

    def collect(self) -> list[Metric]:
        """Each once: the `[metrics]` listener registers the ledger's gauges too."""
        families = (*REGISTRY.collect(), *self._gauges.collect())
        return list({family.name: family for family in families}.values())
