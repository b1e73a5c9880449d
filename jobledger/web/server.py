"""The listener."""

import asyncio
import logging
import os
import ssl
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Final

from aiohttp import web

from jobledger.config.listen import host_and_port
from jobledger.config.web import WebSettings
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.session import Session
from jobledger.web.access import Access
from jobledger.web.app import application

log = logging.getLogger(__name__)

MAX_QUERIES: Final = 4  # at once; the rest wait


@contextmanager
def listening(session: Session, settings: WebSettings) -> Iterator[str]:
    """Serves from a thread of its own, and gives the page's address."""
    url: Future[str] = Future()
    stop: Future[None] = Future()
    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(asyncio.run, _serve(session, settings, url, stop))
        try:
            either: list[Future[Any]] = [url, serving]
            wait(either, return_when=FIRST_COMPLETED)
            if url.done():
                yield url.result()
        finally:
            stop.set_result(None)
        serving.result()


async def _serve(
    session: Session, settings: WebSettings, url: Future[str], stop: Future[None]
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MAX_QUERIES))
    access = Access(settings, session.config.data)
    server = web.AppRunner(
        application(session, access),
        access_log=None,
        logger=_quiet_log(),
        handler_cancellation=True,
        shutdown_timeout=0.2,  # pages and feeds would wait forever; they reconnect
    )
    await server.setup()
    try:
        address = await _bind(server, settings)
        log.info("The web page is at %s and its token is in %s", address, access.origin)
        url.set_result(address)
        await asyncio.wrap_future(stop)
    finally:
        await server.cleanup()


async def _bind(server: web.AppRunner, settings: WebSettings) -> str:
    host, port = host_and_port(settings.listen)
    tls = _tls(settings)
    try:
        await web.TCPSite(server, host, port, ssl_context=tls).start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise LedgerError(
            f"cannot listen on {settings.listen} ({reason}): choose another `listen` in [web]"
        ) from None
    name = f"[{host}]" if ":" in host else host
    return f"{'https' if tls else 'http'}://{name}:{server.addresses[0][1]}/"


def _tls(settings: WebSettings) -> ssl.SSLContext | None:
    if settings.cert_file is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UsageError(
            f"cannot use {settings.cert_file} for TLS ({error}): `cert_file` and `key_file` take"
            " a certificate and its unencrypted key, in PEM"
        ) from None
    return context


def _quiet_log() -> logging.Logger:
    """aiohttp logs a malformed request by quoting it, token and all."""
    quiet = logging.getLogger(f"{__name__}.protocol")
    quiet.disabled = True
    return quiet
