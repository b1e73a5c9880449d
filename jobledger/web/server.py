"""Listens until told to stop."""

import asyncio
import logging
import os
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Final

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
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        loop.set_default_executor(ThreadPoolExecutor(MAX_QUERIES))
        server = web.AppRunner(
            application(session, access := Access(settings, session.config.data)),
            access_log=None,
            logger=_quiet_log(),
            handler_cancellation=True,
            shutdown_timeout=0.2,  # pages and feeds would wait forever; they reconnect
        )
        runner.run(server.setup())
        try:
            url = runner.run(_bind(server, settings))
            log.info("The web page is at %s and its token is in %s", url, access.origin)
            thread = threading.Thread(target=loop.run_forever, daemon=True)
            thread.start()
            try:
                yield url
            finally:
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
        finally:
            runner.run(server.cleanup())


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
